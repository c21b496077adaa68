"""Whole files that people copy or mount over SGLang's, as one patch."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.differ import diff_files
from orchestrator.stack.imports.sources import Incoming, IncomingPatches
from orchestrator.stack.layout import PACKAGE, installed_path, is_development_only
from orchestrator.stack.series.create import free_name
from orchestrator.stack.series.patchfile import render_patch
from orchestrator.stack.tree import File, Tree

_LITTER = re.compile(r"(~|\.pyc|\.(orig|rej|bak|old)[\w.-]*)$")


def as_patch(top: Path, files: Mapping[str, Path], tree: Tree) -> IncomingPatches:
    """`files` are by their paths from `top`. `tree` is what they would be laid over."""
    found, paths = IncomingPatches(), {path for path in tree.paths if path.startswith(PACKAGE)}
    sources: dict[str, str] = {}
    for name in sorted(files):
        places = [] if _LITTER.search(name) else _places(top, name, paths)
        if len(places) != 1:
            rivals = " or ".join(map(installed_path, places[:3]))
            why = f"it could replace {rivals}: put it in the folders of one" if places else "no file of SGLang's"
            found.left_out.append(f"{name} ({why})")
        elif sources.setdefault(places[0], name) != name:
            message = f"{sources[places[0]]} and {name} would both be {installed_path(places[0])}"
            raise BadInput(message, "move one of them out of that folder; nothing was imported")
    changes: dict[str, File | None] = {}
    for path, name in sources.items():
        old = tree.read(path)
        if (new := _as_saved_there(files[name], old)) == old:
            found.left_out.append(f"{name} (the stack has the same file)")
        else:
            changes[path] = new
            found.notes.append(f"{name} {'replaces' if old else 'is new, as'} {installed_path(path)}")
    if changes:
        text = render_patch(f"Subject: Whole files from {free_name(top.name)}", diff_files(tree, changes))
        found.lines.append(Incoming(free_name(top.name), top, text))
    return found


def _places(top: Path, name: str, paths: set[str]) -> list[str]:
    """Where a file may belong. One that is new needs a path that starts within the package."""
    parts = [top.name, *name.split("/")]
    entries = {path.removeprefix(PACKAGE).partition("/")[0] for path in paths}
    for at, part in enumerate(parts[:-1]):
        if part == "sglang" and (parts[at + 1] in entries or (at and at + 2 == len(parts))):
            return [PACKAGE + "/".join(parts[at + 1 :])]
    if "srt" in parts[:-1]:
        return [PACKAGE + "/".join(parts[parts.index("srt") :])]
    if not name.endswith((".py", ".cu", ".cuh")):
        return []
    alike = sorted(path for path in paths if path.endswith(f"/{name}"))
    if not alike and len(parts) > 2 and parts[1] in entries and not is_development_only(name):
        return [PACKAGE + name]
    return [path for path in alike if path.endswith(f"/{top.name}/{name}")] or alike


def _as_saved_there(file: Path, old: File | None) -> File:
    """An editor's line ends and a copy's mode are no change."""
    data = file.read_bytes()
    if b"\0" not in data and not (old and (b"\r" in old.data or old.data.startswith(codecs.BOM_UTF8))):
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return File(data, bool(old and old.executable))
