"""What an audit takes from the workspace, besides the inventory."""

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import workspace
from orchestrator.errors import BadInput, Dsv4Error

if TYPE_CHECKING:
    from orchestrator.audit.checks.code import Target, UnknownTarget
    from orchestrator.audit.waivers import Waiver
    from orchestrator.fleet.model import Inventory


def audit_target(inventory: "Inventory", stack: str | None) -> "Target | UnknownTarget | None":
    """A stack that does not build must not stop the night's audit of everything else."""
    from orchestrator.audit.checks.code import Target, UnknownTarget
    from orchestrator.stack import open_stack
    from orchestrator.stack.release.identity import identify

    if not (stack or inventory.stack or len(workspace.own_stacks()) == 1):
        return None
    try:
        workspace.read_base_of(stack or inventory.stack, inventory, lambda message: None)
        return Target(identify(open_stack(Path.cwd(), stack or inventory.stack)).release)
    except Dsv4Error as error:
        if stack and isinstance(error, BadInput):
            raise
        return UnknownTarget(error.message.splitlines()[0])


def open_waivers(path: Path | None) -> list["Waiver"]:
    from orchestrator.audit.waivers import load_waivers

    usual = (Path(name) for name in ("waivers.yaml", "waivers.yml"))
    path = path or next(filter(Path.exists, usual), None)
    return load_waivers(path) if path else []
