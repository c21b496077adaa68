"""Turning -i, --stack and --limit into the things that they name."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.encoding import Case
    from orchestrator.fleet.model import Inventory
    from orchestrator.stack.release.builder import Builder


def open_inventory(
    name: str | None, limit: str | None = None, stack: str | None = None, for_module: str | None = None
) -> "Inventory":
    """`for_module` is what the command will import next, and is imported while Ansible reads the inventory."""
    from orchestrator.fleet.inventory.locate import find_inventory
    from orchestrator.fleet.inventory.reading import InventoryReader

    reading = InventoryReader(find_inventory(Path.cwd(), name), limit, stack)
    if for_module:
        import_module(for_module)
    from orchestrator.fleet.inventory.load import inventory_from

    return inventory_from(reading)


def optional_inventory(name: str | None, stack: str | None = None) -> "Inventory | None":
    """For commands that work without a fleet: the one named, else the only one, else none."""
    return open_inventory(name, None, stack) if _optional_path(name) else None


def _optional_path(name: str | None) -> Path | None:
    from orchestrator.fleet.inventory.locate import find_inventory, own_inventories

    return find_inventory(Path.cwd(), name) if name or len(own_inventories(Path.cwd())) == 1 else None


def stack_name(stack: str | None, inventory: str | None) -> str | None:
    """--stack, else the inventory's dsv4_stack. None leaves the choice to `open_stack`."""
    if stack or (not inventory and len(list(Path("patches").glob("*/stack.yaml"))) < 2):
        return stack
    from orchestrator.fleet.inventory.outline import OutlineCache

    path = _optional_path(inventory)
    outline = OutlineCache(path).recall() if path else None
    if outline and outline.is_certain:
        return outline.stack
    return open_inventory(inventory).stack if path else None


def remote_builder(inventory: "Inventory") -> "Builder | None":
    """None, which builds on this machine, unless the inventory has a builder group."""
    from orchestrator.fleet.hosts.builder import RemoteBuilder

    return RemoteBuilder(inventory.builders) if inventory.builders else None


def declared_settings(inventory: str | None) -> tuple[set[str], set[str]]:
    """The names of the variables and of the flags that any worker is given."""
    fleet = optional_inventory(inventory)
    settings = [worker.settings for worker in fleet.workers] if fleet else []
    return {name for each in settings for name in each.env}, {flag for each in settings for flag in each.flags}


def encoding_cases(extra: Sequence[Path] = ()) -> list["Case"]:
    from orchestrator.encoding import load_cases

    for path in extra:
        if not path.exists():
            raise BadInput(f"--cases: {path} does not exist")
    own = Path("cases")
    return load_cases([*([own] if own.is_dir() and any(own.iterdir()) and own not in extra else []), *extra])
