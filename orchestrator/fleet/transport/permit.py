"""What a playbook needs from the lease. `remote/permits.py` is its other half."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Machine


@dataclass(frozen=True)
class Permit:
    """Good until someone else takes the lease or breaks it."""

    token: str
    refusals: Mapping[Machine, Dsv4Error]
    """Of the machines that it was asked for, those on which it could not be had."""
    confirm: Callable[[], None]
    """Raises if the lease is lost. Each playbook after the first under one permit needs it."""
