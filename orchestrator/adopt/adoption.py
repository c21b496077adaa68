"""From a hand-run fleet to the inventory's variables, and to a patch for its hand edits of SGLang."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.adopt import varsfiles
from orchestrator.adopt.describe import MAPPINGS, describe
from orchestrator.adopt.handedits import HandEdits, find_edits
from orchestrator.fleet.fleet import Fleet
from orchestrator.observe.gather import gather
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.stack import add_edits, open_stack
from orchestrator.stack.series.model import stack_names


@dataclass(frozen=True)
class Adoption:
    """What would be written. Nothing has been yet."""

    workspace: Path
    stack: str
    """The one to create for the hand edits."""
    files: list[varsfiles.Edit]
    edits: HandEdits
    notes: list[str]

    def save(self, confirm: Callable[[Sequence[str]], None]) -> tuple[Path | None, dict[Path, Path | None]]:
        """`confirm` gets the variables that would be replaced. Returns the patch, and each file with its backup."""
        if replaced := [name for file in self.files for name in file.replaced]:
            confirm(replaced)
        # The patch comes first, so that the inventory never names a stack that could not be made.
        patch = self._save_edits() if self.edits.files else None
        return patch, {file.path: file.save() for file in self.files}

    def _save_edits(self) -> Path:
        edits = self.edits
        subject = f"Hand edits found on {', '.join(edits.hosts)}"
        return add_edits(self.workspace, self.stack, edits.base_version, None, "hand-edits", subject, edits.files)


def plan_adoption(fleet: Fleet, workspace: Path, stack: str) -> Adoption:
    inventory = fleet.inventory
    observation = gather(fleet, inventory.chosen, ["env", "code"], inventory.routers).require_all()
    found = describe(observation, fleet.topology.roles)
    edits = find_edits(observation, fleet)

    shared = {name: value for name, value in found.shared.items() if name not in found.kept}
    if edits.files:
        shared = {"dsv4_stack": stack, **shared}
    elif not inventory.stack and (existing := _stack_on(workspace, edits.base_version)):
        shared = {"dsv4_stack": existing, **shared}
    files = [varsfiles.edit(inventory.path, "group_vars", "all", shared, MAPPINGS)]
    files += [varsfiles.edit(inventory.path, "host_vars", host, own) for host, own in found.by_host.items()]

    notes = [*found.notes, *edits.notes]
    if any(PLACEHOLDER in file.added for file in files):
        fix = f"replace each {PLACEHOLDER} with its value, in Ansible Vault, before a rollout"
        notes.append(f"secrets stayed on the hosts: {fix}")
    return Adoption(workspace, stack, files, edits, notes)


def _stack_on(workspace: Path, version: str) -> str | None:
    """A stack whose base is what the fleet runs."""
    for name in stack_names(workspace):
        if str(open_stack(workspace, name).config.base) == f"sglang=={version}":
            return name
    return None
