"""What a command opens: the inventory, the fleet, the stack, its build, and the cases.

Every command imports this, `--help` included, so what is slow to import is imported where it is used.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput, CannotTell, Doubt, Dsv4Error, HostError, did_you_mean

if TYPE_CHECKING:
    from orchestrator.audit.checks.code import Target
    from orchestrator.audit.waivers import Waiver
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.encoding import Case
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
    if stack or (not inventory and _stack_count() < 2):
        return stack
    from orchestrator.fleet.inventory.outline import OutlineCache

    path = _optional_path(inventory)
    outline = OutlineCache(path).recall() if path else None
    if outline and outline.is_certain:
        return outline.stack
    return open_inventory(inventory).stack if path else None


def _stack_count() -> int:
    return len(list(Path("patches").glob("*/stack.yaml")))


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


def audit_target(inventory: "Inventory", stack: str | None) -> "Target | str | None":
    """A stack that does not build must not stop the night's audit of everything else, so that gives a reason."""
    from orchestrator.audit.checks.code import Target
    from orchestrator.stack import open_stack
    from orchestrator.stack.release.identity import identify

    if not (stack or inventory.stack or _stack_count() == 1):
        return None
    try:
        read_base_of(stack or inventory.stack, inventory, lambda message: None)
        return Target(identify(open_stack(Path.cwd(), stack or inventory.stack)).release)
    except Dsv4Error as error:
        if stack and isinstance(error, BadInput):
            raise
        return error.message.splitlines()[0]


def remedies(declared_stack: Callable[[], str | None], stack: str | None, inventory: str | None) -> "Remedies":
    """Advice that fits the fleet's stack, which is looked for only if some advice is needed."""
    from orchestrator.stack.imports.remedies import Remedies

    def opened() -> "Stack | None":
        from orchestrator.stack import open_stack

        name = stack or declared_stack()
        return open_stack(Path.cwd(), name) if name or _stack_count() == 1 else None

    return Remedies(opened, [*(["-i", inventory] if inventory else []), *(["--stack", stack] if stack else [])])


def trial_releases(
    inventory: "Inventory | None",
    stack: str | None,
    good: str | None,
    announce: Callable[[str], None],
    with_settings: bool = True,
) -> "TrialReleases":
    """For a bisect. With no inventory it is local, and `good` must have been built on this machine."""
    from orchestrator.bisect.launches import GoodLaunches, good_launches, rollouts_named
    from orchestrator.bisect.scope import make_scope
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.stack import open_stack
    from orchestrator.stack.bases.base import open_base

    if inventory is None:
        opened = open_stack(Path.cwd(), stack)
        return TrialReleases(opened, make_scope(opened, good), announce)

    def on_hosts(release: str) -> list[str]:
        with connect(inventory) as fleet:
            for worker in inventory.chosen:
                if manifest := fleet.hosts.manifest(worker, release):
                    return [manifest]
        return []

    opened = open_stack(Path.cwd(), stack or inventory.stack)
    read_base_of(opened.name, inventory, announce)
    release, launches = good, GoodLaunches()
    if good:
        with connect(inventory) as fleet:
            rollouts = rollouts_named(fleet.store.runs(), good)
            release = rollouts[0].release if rollouts else good
            if with_settings:
                launches = good_launches(fleet, rollouts, open_base(opened).version)
    scope = make_scope(opened, release, on_hosts, launches)
    scope.good_rollout = good if good != release else None
    return TrialReleases(opened, scope, announce, remote_builder(inventory), inventory.gpus, launches)


# Cases and waivers


def encoding_cases(extra: Sequence[Path] = ()) -> list["Case"]:
    from orchestrator.encoding import load_cases

    for path in extra:
        if not path.exists():
            raise BadInput(f"--cases: {path} does not exist")
    own = Path("cases")
    has_own = own.is_dir() and any(own.iterdir()) and own not in extra
    return load_cases([own, *extra] if has_own else list(extra))


def saved_requests() -> list["Case"]:
    """Those in cases/."""
    from orchestrator.encoding.cases import own_cases

    return own_cases(encoding_cases())


def encoding_case(name: str) -> "Case":
    known = {case.name: case for case in encoding_cases()}
    if name not in known:
        hint = did_you_mean(name, known) or "dsv4ops audit --only encoding names the cases that fail"
        raise BadInput(f'--case: there is no case "{name}"', hint)
    return known[name]


def waivers(path: Path | None) -> list["Waiver"]:
    from orchestrator.audit.waivers import load_waivers

    usual = (Path(name) for name in ("waivers.yaml", "waivers.yml"))
    path = path or next(filter(Path.exists, usual), None)
    return load_waivers(path) if path else []
