"""The settings that one worker or router runs with, under their names in an inventory."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.settings import OWN_FLAGS, OWN_ROUTER_FLAGS, SPAN_FLAGS, Settings
from orchestrator.observe.observation import FleetObservation, RouterObservation, WorkerObservation
from orchestrator.observe.values import plain
from orchestrator.remote.masking import MASKED, PLACEHOLDER
from orchestrator.remote.sglang.launch import LaunchContext

Key = tuple[str, str | None]
"""A setting, and a name within it if it is a mapping."""

ADDRESS = "\0address"
"""Stands for the address at which the worker's own host is logged in to."""
_CARRIED_DIRECTIVES = (
    "Limit",
    "CPU",
    "NUMA",
    "Memory",
    "Tasks",
    "OOM",
    "Nice",
    "Group",
    "Supplementary",
    "LogRate",
    "UMask",
)


def require_adoptable(observation: FleetObservation) -> None:
    for observed in observation.nodes:
        name = observed.worker.name
        if observed.facts.launch is None:
            reason = observed.why_missing("location", "launch")
            raise CannotTell(f"{name}: {reason}", "set dsv4_unit if its unit has another name, or use --limit")
        if observed.release:
            raise BadInput(f"{name} already runs a dsv4ops release", "adopt is for hand-run workers; use --limit")


def of_worker(observed: WorkerObservation, image_names: Mapping[str, str]) -> dict[Key, Any]:
    facts, worker = observed.facts, observed.worker
    launch, process, container = facts.launch, facts.process, facts.container
    assert launch and process

    def value(text: str) -> str:
        if text == worker.address == worker.machine.address:
            return ADDRESS
        return PLACEHOLDER if MASKED.search(text) else text

    found: dict[Key, Any] = {
        ("python", None): process.python,
        ("user", None): process.user,
        ("bind", None): "127.0.0.1",
    }
    for name, text in observed.given_env.items():
        found["env", name] = value(text)
    for dest, flag in launch.flags.items():
        texts = [value(text) for text in flag.values]
        if (setting := OWN_FLAGS.get(flag.name[2:])) and texts:
            found[setting, None] = int(texts[0]) if setting.endswith("port") else texts[0]
        elif dest not in ("disaggregation_mode", "config") and not (worker.span and flag.name in SPAN_FLAGS):
            found["flags", flag.name[2:]] = _as_declared(texts)
    if facts.unit and not container:
        for key, directive in facts.unit.service.items():
            if key.startswith(_CARRIED_DIRECTIVES):
                found["service", key] = directive.value
    around = launch.surroundings
    found |= {("service", key): text for key, text in around.directives.items()}
    for name, words in (("launch_prefix", around.prefix), ("before_start", around.before_start)):
        if words:
            found[name, None] = [PLACEHOLDER if MASKED.search(word) else word for word in words]
    if around.folder != "/" and not around.folder_holds_sglang:
        found["working_folder", None] = around.folder
    if facts.gpus:
        gpu = facts.gpus[0]
        found.update(
            {
                ("gpu_model", None): gpu.name,
                ("gpu_compute_cap", None): gpu.compute_cap,
                ("gpu_driver", None): gpu.driver,
            }
        )
    found.update({("sampling", name): number for name, number in (facts.model.sampling if facts.model else {}).items()})
    if facts.location and facts.location.plugins:
        found["plugins", None] = sorted(facts.location.plugins)
    if container:
        del found["user", None]
        found["port", None] = worker.settings.port
        found["image", None] = image_names.get(container.pin, container.pin)
        found["container_args", None] = [PLACEHOLDER if MASKED.search(each) else each for each in container.options]
        if container.engine != Settings.model_fields["container_engine"].default:
            found["container_engine", None] = container.engine
    if found["bind", None] in (ADDRESS, worker.address):
        del found["bind", None]
    for name in ("port", "bootstrap_port"):
        if found.get((name, None)) == Settings.model_fields[name].default:
            del found[name, None]
    return found


def _as_declared(values: list[Any]) -> Any:
    """A flag's values, as dsv4_flags spells them."""
    if not values:
        return True
    return values[0] if len(values) == 1 else values


def of_router(observed: RouterObservation) -> Mapping[str, Any]:
    facts, settings = observed.facts, observed.router.settings
    flags = {
        name[2:]: _as_declared(list(map(plain, values)))
        for name, values in facts.flags.items()
        if name not in OWN_ROUTER_FLAGS and (name, values) != ("--host", [observed.router.address])
    }
    # With no unit to read, where it listens is all that is known.
    flags = flags if facts.flags else {name[2:]: values[0] for name, values in settings.router_flags.items() if values}
    port = facts.flags.get("--port", [""])[0]
    variables = {
        "dsv4_router_flags": flags,
        "dsv4_router_env": {name: plain(value) for name, value in facts.env.items() if not settings.ignores(name)},
        "dsv4_router_python": facts.python if facts.python and facts.python.startswith("/") else None,
        "dsv4_router_port": int(port) if port.isdigit() and int(port) != settings.router_port else None,
        "dsv4_router_api_key": PLACEHOLDER if "--api-key" in facts.flags and not settings.router_api_key else None,
    }
    return {name: value for name, value in variables.items() if value}


def uncarried(observed: WorkerObservation) -> Iterator[str]:
    host, around = (
        observed.worker.host,
        observed.facts.launch.surroundings if observed.facts.launch else LaunchContext(),
    )
    container = observed.facts.container
    for line in (*around.uncarried, *(container.uncarried if container else ())):
        yield f"{host}: not carried over: {line}"
    if around.folder_holds_sglang:
        yield f"{host}: not carried over: the working folder {around.folder}, whose sglang/ would hide a release"
