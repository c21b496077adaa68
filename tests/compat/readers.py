"""Every use that these tests make of dsv4ops's internals. When the code moves, only this file follows it.

A reader returns plain data, under the names that the stored file or the docs use.
"""

from types import SimpleNamespace
from typing import NamedTuple

import typer
from pydantic_core import to_jsonable_python as plain

from orchestrator.audit import history
from orchestrator.audit.waivers import load_waivers
from orchestrator.bisect import journal
from orchestrator.cli import command, main
from orchestrator.errors import NeedsPerson
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.settings import KNOWN_VARIABLES, read_settings
from orchestrator.fleet.store.on_hosts import HostStore
from orchestrator.fleet.supervisors.systemd.rendering import deployment_for
from orchestrator.gates import measurements
from orchestrator.gates.registry import GATES
from orchestrator.remote import store
from orchestrator.remote.releases import code, deploy, snapshots
from orchestrator.remote.systemd import unitsyntax
from orchestrator.stack.bases.pins import read_pins
from orchestrator.stack.config import GitSource, PypiSource

# The command line


def app():
    return main.make_app()


def app_that_needs_a_person():
    """A command that ends as one does when the fleet is in no known good state."""

    def stuck() -> None:
        raise NeedsPerson("decode1 could not be restored")

    one_command = typer.Typer()
    one_command.command()(command.command(stuck))
    return one_command


# The inventory


def variable_names():
    return sorted(KNOWN_VARIABLES)


def variable_defaults():
    settings = read_settings("decode1", {}, "decode")
    return {f"dsv4_{name}": value for name, value in plain(settings).items()}


def inventory(path):
    return load_inventory(path)


def groups(fleet):
    return {
        "prefill": [worker.host for worker in fleet.workers if worker.role == "prefill"],
        "decode": [worker.host for worker in fleet.workers if worker.role == "decode"],
        "router": [router.host for router in fleet.routers],
        "canary": sorted(fleet.canaries),
        "builder": [host for host, _ in fleet.builders],
    }


def planned_deployment(fleet, host, release):
    """The id and the files that a rollout accepts as right for this host's worker."""
    worker = next(worker for worker in fleet.workers if worker.host == host)
    deployment = deployment_for(worker, release, worker.settings.python)
    return deployment.id, {**deployment.files, "unit": deployment.earlier_form}


# The workspace


def stack_config(stack):
    base = stack.config.base
    if isinstance(base, GitSource):
        source = {"git": base.url, "ref": base.ref}
    elif isinstance(base, PypiSource):
        source = {"pypi": f"sglang=={base.version}"}
    else:
        source = {"wheel": base.path.name}
    return {"base": source, "components": {each.name: plain(each) for each in stack.config.components or ()}}


def series_lines(stack):
    return [str(line) for line in stack.series.lines]


def patch_header(patch):
    return plain(patch.header)


def stack_lock(folder):
    return {"pins": read_pins(folder)}


def waivers(path):
    return {"waivers": plain(load_waivers(path))}


# Workers


def manifest(release_folder):
    return code.read_manifest(release_folder)


def deployment_patches(root, unit, identifier):
    return plain(deploy.WorkerFolder(str(root), unit).patches(identifier))


def deployment_env(text):
    return unitsyntax.env_file(text)


def restore_snapshot(root, unit, run):
    """Calls systemctl, and writes to the paths that the snapshot names."""
    snapshots.put_back(deploy.WorkerFolder(str(root), unit), run)


# Routers


class _ThisMachine:
    def within(self, seconds, function, *arguments):
        return function(*arguments)


class _Router(NamedTuple):
    folder: str
    host: str = "router1"
    machine: str = "this one"


def runs(fleet_folder):
    router = _Router(str(fleet_folder))
    fleet = SimpleNamespace(routers=[router], workers=[])
    return plain(HostStore(fleet, Clock(), {router.machine: _ThisMachine()}).runs())


def lock_holder(fleet_folder):
    return plain(store.holder(str(fleet_folder)))


def baseline(text):
    """Each gate's part as that gate reads it."""
    measured = measurements.parse(text)

    def part(name, field, otherwise):
        gate = next(gate for gate in GATES if gate.name == name)
        found = measured.of(name, gate.measurement)
        return plain(getattr(found, field)) if found else otherwise

    return {
        "release": measured.release,
        "model": measured.model,
        "limit": measured.limit,
        "wire": measured.wire,
        "encoding": part("encoding", "statuses", {}),
        "traces": part("parity", "traces", []),
        "noise": part("parity", "noise", 0),
        "recalled": part("recall", "right", {}),
        "seconds": part("latency", "seconds", {}),
        "problems": measured.problems,
    }


# The controller's state


def audit_history(fleet):
    with history.opened(history.history_path(fleet)) as past:
        return plain(past)


def latest_bisect(workspace):
    """With the baseline that it embeds opened too."""
    state = journal.latest(workspace).state
    return {**plain(state), "baseline": state.baseline and baseline(state.baseline)}
