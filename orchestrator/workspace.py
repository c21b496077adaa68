"""What a command opens: the inventory, the fleet, the stack, and its build.

Every command imports this, `--help` included, so what is slow to import is imported where it is used.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput, CannotTell, Doubt, HostError

if TYPE_CHECKING:
    from orchestrator.fleet.fleet import Fleet
    from orchestrator.fleet.inventory.found import FoundFleet
    from orchestrator.fleet.model import Inventory
    from orchestrator.probes.verification import StoredReadings
    from orchestrator.rollout.survey import ReleaseSource
    from orchestrator.stack import Platform, Release, Stack
    from orchestrator.stack.config import Source
    from orchestrator.stack.imports.remedies import Remedies
    from orchestrator.stack.release.builder import Builder

# The inventory and the fleet


def open_inventory(
    name: str | None, limit: str | None = None, stack: str | None = None, needed_next: Sequence[str] = ()
) -> "Inventory":
    """The modules in `needed_next` are imported while Ansible reads the inventory."""
    from orchestrator.fleet.inventory.locate import find_inventory
    from orchestrator.fleet.inventory.reading import InventoryReader

    reader = InventoryReader(find_inventory(Path.cwd(), name), limit, stack)
    for module in needed_next:
        import_module(module)
    from orchestrator.fleet.inventory.load import inventory_from

    inventory = inventory_from(reader)
    for doubt in inventory.doubts:
        warnings.warn(doubt, Doubt, stacklevel=1)
    return inventory


def optional_inventory(name: str | None, stack: str | None = None) -> "Inventory | None":
    """For commands that work without a fleet: the one named, else the only one, else none."""
    return open_inventory(name, None, stack) if _optional_path(name) else None


def _optional_path(name: str | None) -> Path | None:
    from orchestrator.fleet.inventory.locate import find_inventory, own_inventories

    return find_inventory(Path.cwd(), name) if name or len(own_inventories(Path.cwd())) == 1 else None


def found_fleets(
    hosts: Sequence[str], ssh_config: Path | None, announce: Callable[[str], None]
) -> "tuple[list[FoundFleet], list[tuple[str, str]]]":
    """What runs on hosts that no inventory describes, and what was passed over there."""
    from orchestrator.fleet.connect import look_around
    from orchestrator.fleet.inventory.found import fleets_of, without_strays
    from orchestrator.fleet.inventory.logins import logins

    seen, passed_over = look_around(logins(hosts, ssh_config))
    for sighting in seen:
        announce(f"found {sighting}")
    seen, strays = without_strays(seen)
    passed_over += strays
    if not (fleets := fleets_of(seen)):
        why = "\n".join(f"{host}: {what}" for host, what in passed_over)
        raise CannotTell("no SGLang server was found", why or "name the workers' hosts too")
    return fleets, [*passed_over, *(each for fleet in fleets for each in fleet.incomplete)]


def connect(inventory: "Inventory") -> "AbstractContextManager[Fleet]":
    from orchestrator.fleet.connect import connected

    return connected(inventory)


def as_recorded(inventory: "Inventory") -> "Inventory":
    """The inventory as the unfinished run saw it: its variables may depend on --stack."""
    with connect(inventory) as fleet:
        run = fleet.store.unfinished()
    if run and (run.stack != inventory.stack or run.options.limit):
        return open_inventory(str(inventory.path), run.options.limit, run.stack)
    return inventory


def stored_readings(fleet: "Fleet", release: str) -> "StoredReadings":
    """What the probes read when a canary last measured this release. A store that cannot be read has none."""
    from orchestrator.gates import measurements
    from orchestrator.gates.builtin.parity import Decodings, Parity

    with suppress(HostError):
        measured = measurements.of_release(fleet.store, release)
        if parity := measured and measured.of(Parity.name, Decodings):
            return parity.probes
    return {}


def declared_settings(inventory: str | None) -> tuple[set[str], set[str]]:
    """The names of the environment variables that any worker is given; and its flags, alone and with their values."""
    opened = optional_inventory(inventory)
    settings = [worker.settings for worker in opened.workers] if opened else []
    variables = {name for each in settings for name in each.env}
    given = [(flag, values) for each in settings for flag, values in each.flags.items()]
    return variables, {text for flag, values in given for text in (flag, " ".join([flag, *values]))}


# The stack and its releases


def stack_name(stack: str | None, inventory: str | None) -> str | None:
    """--stack, else the inventory's dsv4_stack. None leaves the choice to `open_stack`."""
    if stack or (not inventory and len(own_stacks()) < 2):
        return stack
    from orchestrator.fleet.inventory.outline import OutlineCache

    path = _optional_path(inventory)
    outline = OutlineCache(path).recall() if path else None
    if outline and outline.is_certain:
        return outline.stack
    return open_inventory(inventory).stack if path else None


def own_stacks() -> list[str]:
    from orchestrator.stack.series.model import stack_names

    return stack_names(Path.cwd())


def read_base_of(stack: str | None, inventory: "str | Inventory | None", announce: Callable[[str], None]) -> None:
    from orchestrator.stack.bases.pins import read_pins
    from orchestrator.stack.config import read_config
    from orchestrator.stack.series.model import CONFIG, stack_folder

    folder = stack_folder(Path.cwd(), stack)
    read_base(read_config(folder / CONFIG).base, read_pins(folder), inventory, announce)


def read_base(
    source: "Source", pins: Mapping[str, str], inventory: "str | Inventory | None", announce: Callable[[str], None]
) -> None:
    """If it is an image that this machine has not seen, from a host that has it."""
    from orchestrator.stack.config import ImageSource

    if not isinstance(source, ImageSource):
        return
    from orchestrator.stack.bases.imagebase import cached_base, pin_of

    pin = pin_of(source, pins)
    if pin and cached_base(source, pin):
        return
    from orchestrator.fleet.images import read_image_base
    from orchestrator.fleet.model import Inventory, nodes_of

    try:
        opened = inventory if isinstance(inventory, Inventory) else open_inventory(inventory)
    except BadInput as error:
        why = f"the base image {source.reference} must be read on a worker's host"
        raise BadInput(f"{why}, and {error.message}", error.hint) from error
    announce(f"reading the image {source.reference} on a host")
    with connect(opened) as fleet:
        read_image_base(nodes_of([*opened.chosen, *opened.workers]), fleet.hosts, source, pin)


def pinned_images(stack: str | None) -> dict[str, str]:
    from orchestrator.stack.bases.imagebase import image_pins
    from orchestrator.stack.series.model import stack_folder

    return image_pins(stack_folder(Path.cwd(), stack))


def remote_builder(inventory: "Inventory") -> "Builder | None":
    """None, which builds on this machine, unless the inventory has a builder group."""
    from orchestrator.fleet.hosts.builder import RemoteBuilder

    return RemoteBuilder(inventory.builders) if inventory.builders else None


def release_source(
    inventory: "Inventory",
    stack: str | None,
    with_: Sequence[str] = (),
    without: Sequence[str] = (),
    announce: Callable[[str], None] = lambda message: None,
) -> "ReleaseSource":
    """What this fleet should run. Raises at once if the series does not apply."""
    from orchestrator.rollout.survey import ReleaseSource
    from orchestrator.stack import build_release, open_stack
    from orchestrator.stack.release.identity import identify
    from orchestrator.stack.release.lineage import Lineage

    opened = open_stack(Path.cwd(), stack or inventory.stack)
    read_base_of(opened.name, inventory, announce)

    def build(platform: "Platform", gpus: Sequence[str]) -> "Release":
        return build_release(
            opened,
            with_=with_,
            without=without,
            platform=platform,
            builder=remote_builder(inventory),
            gpus=inventory.gpus or gpus,
            announce=announce,
        )

    lineage = Lineage(opened, opened.selection(with_, without))
    base_version = identify(opened, with_, without).base_version
    return ReleaseSource(opened.name, base_version, build, lineage, pinned_images(opened.name))


def remedies(declared_stack: Callable[[], str | None], stack: str | None, inventory: str | None) -> "Remedies":
    """Advice that fits the fleet's stack, which is looked for only if some advice is needed."""
    from orchestrator.stack.imports.remedies import Remedies

    def opened() -> "Stack | None":
        from orchestrator.stack import open_stack

        name = stack or declared_stack()
        return open_stack(Path.cwd(), name) if name or len(own_stacks()) == 1 else None

    return Remedies(opened, choosing(inventory, stack))


def choosing(inventory: str | None, stack: str | None = None) -> list[str]:
    """The options with which an advised command opens what this one has opened."""
    return [*(["-i", inventory] if inventory else []), *(["--stack", stack] if stack else [])]
