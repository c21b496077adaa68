"""What an audit takes from the workspace, besides the inventory."""

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput, Dsv4Error
from orchestrator.workspace import own_stacks, read_base_of

if TYPE_CHECKING:
    from orchestrator.audit.checks.code import Target
    from orchestrator.audit.waivers import Waiver
    from orchestrator.fleet.model import Inventory


def audit_target(inventory: "Inventory", stack: str | None) -> "Target | str | None":
    """A stack that does not build must not stop the night's audit of everything else, so that gives a reason."""
    from orchestrator.audit.checks.code import Target
    from orchestrator.stack import open_stack
    from orchestrator.stack.release.identity import identify

    if not (stack or inventory.stack or len(own_stacks()) == 1):
        return None
    try:
        read_base_of(stack or inventory.stack, inventory, lambda message: None)
        return Target(identify(open_stack(Path.cwd(), stack or inventory.stack)).release)
    except Dsv4Error as error:
        if stack and isinstance(error, BadInput):
            raise
        return error.message.splitlines()[0]


def open_waivers(path: Path | None) -> list["Waiver"]:
    from orchestrator.audit.waivers import load_waivers

    usual = (Path(name) for name in ("waivers.yaml", "waivers.yml"))
    path = path or next(filter(Path.exists, usual), None)
    return load_waivers(path) if path else []
