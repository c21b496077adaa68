"""Whether the commands that were advised would reach the fleet that was meant."""

import os
import re
import shlex
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.fleet.inventory.locate import find_inventory

TAKE_AN_INVENTORY = (
    *("admit", "adopt", "audit", "bench", "build", "cron", "diff", "drain", "history", "logs", "promote"),
    *("provision", "record", "restart", "rollback", "rollout", "status", "trace", "unlock", "verify"),
)
_WITHOUT_ONE = re.compile(rf"\bdsv4ops ({'|'.join(TAKE_AN_INVENTORY)}|bisect --gate|bisect start)\b(?!.* -i )")


def omits_the_inventory(text: str) -> bool:
    return bool(_WITHOUT_ONE.search(text))


def reminder(inventory: str) -> str | None:
    """Typed as it was printed, a `rollback` would go to the workspace's own fleet, or to DSV4OPS_INVENTORY's."""
    meant = _located(inventory)
    if meant is None or meant == _located(os.environ.get("DSV4OPS_INVENTORY") or None):
        return None
    return f"note: for this fleet, add -i {shlex.quote(inventory)} to each dsv4ops command above that lacks it"


def _located(name: str | None) -> Path | None:
    try:
        return find_inventory(Path.cwd(), name).resolve()
    except BadInput:
        return None
