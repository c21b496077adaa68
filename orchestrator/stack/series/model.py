"""A stack as it lies in a workspace."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.stack.config import Config, read_config
from orchestrator.stack.series.listfile import Series, SeriesEntry, read_series
from orchestrator.stack.series.patchfile import Patch, read_patch
from orchestrator.userfiles import shown

CONFIG = "stack.yaml"
SERIES = "series"


@dataclass(frozen=True)
class Stack:
    folder: Path
    config: Config
    series: Series
    patches: tuple[Patch, ...]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def workspace(self) -> Path:
        return self.folder.parent.parent

    def patch(self, name: str) -> Patch:
        return self.patches[self.series.entries.index(self.series.entry(name))]

    def selection(self, with_: Iterable[str] = (), without: Iterable[str] = ()) -> frozenset[str]:
        """The names that are on, after one command's toggles."""
        added, dropped = ({self.series.entry(name).name for name in names} for names in (with_, without))
        if both := added & dropped:
            raise BadInput(f'"{min(both)}" is given to both --with and --without')
        return frozenset({patch.name for patch in self.patches if patch.enabled} - dropped | added)

    def edited(self, series: Series, patches: Iterable[Patch] = ()) -> "Stack":
        """This stack as it would be with another series and some new or changed patches. Nothing is written."""
        known = {patch.name: patch for patch in (*self.patches, *patches)}
        listed = (replace(known[entry.name], enabled=entry.enabled) for entry in series.entries)
        return replace(self, series=series, patches=tuple(listed))

    def refuse_corrupt(self, names: Collection[str]) -> None:
        for patch in self.patches:
            if patch.fault and patch.name in names:
                raise BadInput(f"{patch.name} is corrupt: {patch.fault}")

    def unlisted(self) -> list[str]:
        listed = {entry.file for entry in self.series.entries}
        return sorted(path.name for path in self.folder.glob("*.patch") if path.name not in listed)


def stack_names(workspace: Path) -> list[str]:
    return sorted(path.parent.name for path in workspace.glob(f"patches/*/{CONFIG}") if path.parent.name[0] != ".")


def stack_folder(workspace: Path, name: str | None) -> Path:
    names = stack_names(workspace)
    if not names:
        hint = "run this in a workspace, or make one with `dsv4ops init DIR`"
        raise BadInput(f"no stack here: nothing matches {shown(workspace / 'patches')}/*/{CONFIG}", hint)
    if name is None and len(names) > 1:
        raise BadInput(f"there are several stacks: {', '.join(names)}", "choose one with --stack NAME")
    chosen = names[0] if name is None else name.removeprefix("patches/").rstrip("/")
    if chosen not in names:
        raise BadInput(f'no stack "{name}"; there are: {", ".join(names)}', did_you_mean(chosen, names))
    return workspace.absolute() / "patches" / chosen


def load_stack(folder: Path) -> Stack:
    """Without the checks of `open_stack`, for the edits that fix what those refuse."""
    config, series = read_config(folder / CONFIG), read_series(folder / SERIES)
    patches = (read_patch(entry.name, folder / entry.file, entry.enabled, entry.strip) for entry in series.entries)
    return Stack(folder, config, series, tuple(patches))


def open_stack(workspace: Path, name: str | None) -> Stack:
    """The named stack, or the only one."""
    stack = load_stack(stack_folder(workspace, name))
    for number, line in enumerate(stack.series.lines, 1):
        if isinstance(line, SeriesEntry) and not (stack.folder / line.file).is_file():
            hint = did_you_mean(line.file, stack.unlisted()) or f"restore it, or `dsv4ops patch remove {line.name}`"
            raise BadInput(f'{shown(stack.folder / SERIES)}:{number}: "{line.file}" does not exist', hint)
    check_requirements(stack.patches)
    return stack


def check_requirements(patches: Sequence[Patch]) -> None:
    declared = {patch.name: patch.header.requires for patch in patches}
    for patch in patches:
        for name in patch.header.requires:
            if name not in declared:
                message = f'{shown(patch.path)}: requires "{name}", which is not in the series'
                raise BadInput(message, did_you_mean(name, declared))
    refuse_cycles(declared)


def refuse_cycles(needs: Mapping[str, Sequence[str]]) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise BadInput(f"a dependency cycle: {cycle}", "remove one of those `Requires:` lines") from error
