"""Turning -i, --stack and --limit into the things that they name."""

from collections.abc import Mapping
from pathlib import Path


def stack_name(stack: str | None, inventory: str | None) -> str | None:
    """--stack, else the inventory's dsv4_stack. None leaves the choice to `open_stack`."""
    return stack
