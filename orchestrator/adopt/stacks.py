"""Which stack stands for the code that a fleet runs: one that the workspace has, or a new one."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.adopt.running_code import RunningCode
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.images import read_image_base
from orchestrator.fleet.model import Worker, names
from orchestrator.stack import add_edits, build_release, open_stack
from orchestrator.stack.bases.base import find_base
from orchestrator.stack.bases.imagebase import image_pins
from orchestrator.stack.bases.wheelbase import WheelBase
from orchestrator.stack.config import Config, ImageSource, PypiSource, Source, WheelSource
from orchestrator.stack.imports.running import HostBase, create_stack, mismatches, package_digests
from orchestrator.stack.layout import installed_path
from orchestrator.stack.release.lineage import Lineage
from orchestrator.stack.series.create import check_name, free_name
from orchestrator.stack.series.model import Stack, load_stack, stack_names
from orchestrator.wording import some

_HAND_EDITS, _UNCOMMITTED = "hand-edits", "uncommitted"


@dataclass
class StackChoice:
    workspace: Path
    code: RunningCode
    name: str
    new_base: Source | HostBase | None = None
    """Set if the stack is to be made."""
    takes_edits: bool = False
    """Whether the hand edits are to be appended to a stack that exists."""
    notes: list[str] = field(default_factory=list)

    image_names: dict[str, str] = field(default_factory=dict)
    """By pin, the image that the stack has as its base."""

    def save(self) -> list[Path]:
        """Returns the patches that were written."""
        code, hosts = self.code, some(list(dict.fromkeys(worker.host for worker in self.code.running)))
        edits = (_HAND_EDITS, f"Hand edits found on {hosts}")
        if code.checkout:
            edits = (_UNCOMMITTED, f"Uncommitted and untracked changes found on {hosts}")
        elif code.container:
            edits = (_HAND_EDITS, f"Changes to the image, found in the container on {hosts}")
        if self.new_base:
            return create_stack(self.workspace, self.name, self.new_base, code.revisions, edits)
        if self.takes_edits:
            files = {path: file.contents if file else None for path, file in code.revisions[0].files.items()}
            return [add_edits(self.workspace, self.name, code.version, None, *edits, files)]
        return []

    def compare(self) -> tuple[str, dict[str, list[str]]]:
        """Once it is saved: the release that it builds, and by workers the files in which they differ from that."""
        release = build_release(open_stack(self.workspace, self.name))
        listed = release.files()
        built = {path: file["sha256"] for path, file in listed.items() if path.startswith("sglang/")}
        alike: dict[tuple[str, ...], list[Worker]] = {}
        for worker, files in self.code.running.items():
            alike.setdefault(tuple(mismatches(files, built)), []).append(worker)
        return release.id, {names(workers): list(paths) for paths, workers in alike.items() if paths}


def choose_stack(fleet: Fleet, workspace: Path, code: RunningCode, wanted: str) -> StackChoice:
    if code.container is None:
        return _choose(fleet, workspace, code, wanted, None)
    container = code.container
    is_a_name = container.reference not in container.other_images and not re.fullmatch("[0-9a-f]+", container.reference)
    image = ImageSource(container.reference if is_a_name else container.pin)
    read_image_base([code.source[0]], fleet.hosts, image, container.pin, container.engine)
    choice = _choose(fleet, workspace, code, wanted, image)
    pinned = (
        {image.reference: container.pin}
        if choice.new_base == image
        else image_pins(workspace / "patches" / choice.name)
    )
    choice.image_names = {pin: reference for reference, pin in pinned.items()}
    return choice


def _choose(fleet: Fleet, workspace: Path, code: RunningCode, wanted: str, image: ImageSource | None) -> StackChoice:
    declared, existing = fleet.inventory.stack, stack_names(workspace)
    in_order = dict.fromkeys(name for name in (declared, check_name(wanted, "stack"), *existing) if name in existing)
    stacks = [load_stack(workspace.absolute() / "patches" / str(name)) for name in in_order]
    on_its_base = [stack for stack in stacks if _is_on_its_base(stack, code)]
    if declared in existing and not (code.revisions or code.checkout or code.source[1].copy_digest or image):
        return StackChoice(workspace, code, str(declared))
    for stack in on_its_base:
        if _has_the_changes(stack, code):
            return StackChoice(workspace, code, stack.name)
        are_edits = [revision.commit for revision in code.revisions] == [None] and not (code.checkout or image)
        if stack.name == wanted and are_edits and _HAND_EDITS not in stack.selection():
            return StackChoice(workspace, code, stack.name, takes_edits=True)

    choice = StackChoice(workspace, code, free_name(wanted, existing))
    if declared in existing:
        choice.notes.append(f"patches/{declared} stays as it is, and its patches are not in {choice.name}")
    if image:
        choice.new_base = image
        return choice
    published = PypiSource(code.version)
    why = _mismatch(published, code)
    choice.new_base = published if why is None else next((stack.config.base for stack in on_its_base), None)
    if choice.new_base is None:
        choice.notes.append(f"the base is taken from {code.source[0].host}: {why}")
        if code.checkout is None:
            # pip keeps no copy of a file as it was before an edit.
            code.base, code.revisions = code.running[code.source[0]], []
        choice.new_base = HostBase(code.version, fleet.hosts.base_archive(*code.source), code.base)
    return choice


def _is_on_its_base(stack: Stack, code: RunningCode) -> bool:
    if isinstance(stack.config.base, ImageSource):
        return bool(code.container and code.container.pin in image_pins(stack.folder).values())
    return _mismatch(stack.config.base, code) is None


def _mismatch(source: Source, code: RunningCode) -> str | None:
    """Why this is not the base of that code."""
    if not (isinstance(source, WheelSource) or source == PypiSource(code.version)):
        return "it is another base"
    if isinstance(source, PypiSource) and ("+" in code.version or ".dev" in code.version):
        return f"{code.version} is no published version"
    try:
        base = find_base(Config(source), None, {})
    except Dsv4Error as error:
        return error.message
    assert isinstance(base, WheelBase)
    differing = mismatches(code.base, package_digests(base))
    return f"it differs from the wheel of {source} in {some(differing)}" if differing else None


def _has_the_changes(stack: Stack, code: RunningCode) -> bool:
    """In patches that are on, or that someone has turned off."""
    lineage = Lineage(stack, stack.selection())
    # What was adopted once and has since been reverted on the host must not come back with the next rollout.
    commits = {revision.commit for revision in code.revisions if revision.commit}
    edited = {path for revision in code.revisions if not revision.commit for path in revision.files}
    earlier = {path for patch in stack.patches if patch.name in (_HAND_EDITS, _UNCOMMITTED) for path in patch.paths}
    if (code.checkout and lineage.commits not in (set(), commits)) or set(map(installed_path, earlier)) - edited:
        return False
    for path in code.changed_files:
        # Hosts may have a file in several forms, of which a stack can hold only one.
        forms = {files.get(path) for files in code.running.values()} - {code.base.get(path)}
        if forms and all(lineage.left_out(path, digest) is None for digest in forms):
            return False
    return True
