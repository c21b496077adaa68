"""From a hand-run fleet to an inventory, a lock of its runtime, and a stack that builds its code."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestrator.adopt import varsfiles
from orchestrator.adopt.describe import REPLACED, REPLACED_FOR_A_HOST, describe
from orchestrator.adopt.live_settings import require_adoptable
from orchestrator.adopt.running_code import read_code
from orchestrator.adopt.runtime import is_operators_lock, runtime_lock
from orchestrator.adopt.stacks import StackChoice, choose_stack
from orchestrator.errors import BadInput
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.inventory.found import FoundFleet
from orchestrator.fleet.inventory.load import load_inventory, refuse_clashes
from orchestrator.fleet.inventory.locate import all_inventories
from orchestrator.fleet.model import Inventory, nodes_of
from orchestrator.observe.gather import gather
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.stack.series.create import check_name, free_name
from orchestrator.userfiles import read_text, shown, write_atomic

_HOSTS_FILE = "hosts.yml"


@dataclass(frozen=True)
class Adoption:
    """What would be written. Nothing has been yet."""

    stack: StackChoice
    files: list[varsfiles.Edit]
    new_files: Mapping[Path, str]
    notes: list[str]

    def save(self, confirm: Callable[[Sequence[str]], None]) -> tuple[list[Path], dict[Path, Path | None]]:
        """`confirm` gets the variables that would be replaced. Returns the patches, and each file with its backup."""
        if replaced := [name for file in self.files for name in file.replaced]:
            confirm(replaced)
        # The stack comes first, so that the inventory never names one that could not be made.
        patches = self.stack.save()
        for path, text in self.new_files.items():
            write_atomic(path, text)
        return patches, {**dict.fromkeys(self.new_files), **{file.path: file.save() for file in self.files}}


def inventory_for(found: FoundFleet, workspace: Path, name: str) -> Inventory:
    """Where it is to be written. One that this very command wrote earlier is used again."""
    path = workspace.absolute() / "inventories" / check_name(name, "inventory") / _HOSTS_FILE
    if name in all_inventories(workspace) and not (path.exists() and read_text(path) == _hosts_text(found)):
        hint = f"choose another name with -i NAME; or, to keep its hosts: dsv4ops adopt -i {name}"
        raise BadInput(f"{shown(all_inventories(workspace)[name])} exists, and describes other servers", hint)
    if found.kind == "pairs" and (missing := {"prefill", "decode", "router"} - found.groups.keys()):
        raise BadInput(f"no {min(missing)} was found for the other workers", "name every host of the fleet")
    for host, what in found.incomplete:
        raise BadInput(f"{host}: {what}", "name every host of the fleet")
    inventory = found.inventory(name, path)
    try:
        refuse_clashes(inventory.workers)
    except BadInput as clash:
        raise BadInput(clash.message, "if these are separate fleets, adopt each with its own -i NAME") from clash
    if path.exists():
        # It may hold secrets by now, which must not become placeholders again.
        earlier = load_inventory(path.parent)
        if [worker.url for worker in earlier.workers] == [worker.url for worker in inventory.workers]:
            return earlier
    return inventory


def _hosts_text(found: FoundFleet) -> str:
    return yaml.safe_dump(found.document(), sort_keys=False).replace(": null\n", ":\n")


def plan_adoption(fleet: Fleet, workspace: Path, stack: str, found: FoundFleet | None = None) -> Adoption:
    """With `found`, the inventory's own file is yet to be written."""
    inventory = fleet.inventory
    observation = gather(fleet, inventory.chosen, ["env", "code"], inventory.routers).require_all()
    own_names = fleet.clock.each(nodes_of(inventory.chosen), fleet.hosts.own_names)
    require_adoptable(observation)
    code = read_code(observation, fleet)
    choice = choose_stack(fleet, workspace, code, stack)
    described = describe(observation, fleet.topology.roles, own_names, choice.image_names)
    notes = [*(found.notes if found else ()), *described.notes, *code.notes, *choice.notes]

    shared = {name: value for name, value in described.shared.items() if name not in described.kept}
    if choice.name != inventory.stack:
        shared = {"dsv4_stack": choice.name, **shared}
    new_files = {inventory.path: _hosts_text(found)} if found and not inventory.path.exists() else {}
    bare = [observed.worker for observed in observation.nodes if not observed.facts.container]
    if not all(is_operators_lock(worker.settings.runtime_lock) for worker in bare):
        text, remarks = runtime_lock(observation, fleet)
        path = _lock_path(workspace, inventory.name, text)
        new_files[path], shared["dsv4_runtime_lock"] = text, str(path.relative_to(workspace))
        notes += remarks
    files = [varsfiles.edit(inventory.path, "group_vars", "all", shared, REPLACED)]
    files += _host_files(inventory, described.by_host)

    if any(PLACEHOLDER in file.added for file in files):
        fix = f"replace each {PLACEHOLDER} with its value, in Ansible Vault, before a rollout"
        notes.append(f"secrets stayed on the hosts: {fix}")
    return Adoption(choice, files, new_files, notes)


def _host_files(inventory: Inventory, by_host: Mapping[str, Mapping[str, Any]]) -> list[varsfiles.Edit]:
    def edit(host: str) -> varsfiles.Edit:
        return varsfiles.edit(inventory.path, "host_vars", host, by_host.get(host, {}), REPLACED_FOR_A_HOST)

    files = [edit(host) for host in by_host]
    for host in dict.fromkeys(node.host for node in nodes_of(inventory.chosen) if node.host not in by_host):
        with suppress(BadInput):  # an encrypted file is none that adopt wrote
            if (outdated := edit(host)).replaced:
                files.append(outdated)
    return files


def _lock_path(workspace: Path, inventory: str, text: str) -> Path:
    folder = workspace / "runtimes"
    others = [path.stem for path in folder.glob("*.txt") if read_text(path) != text]
    return folder / f"{free_name(inventory, others)}.txt"
