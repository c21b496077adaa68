"""Whole files that people copy or mount over SGLang's, as one patch."""

import codecs
from collections.abc import Mapping
from pathlib import Path

from orchestrator.stack.applying.differ import diff_files
from orchestrator.stack.imports.sources import Incoming, IncomingPatches
from orchestrator.stack.layout import PACKAGE, installed_path
from orchestrator.stack.series.create import free_name
from orchestrator.stack.series.patchfile import render_patch
from orchestrator.stack.tree import File, Tree

_LITTER = (".pyc", ".orig", ".rej", ".bak", "~")


def as_patch(top: Path, files: Mapping[str, Path], tree: Tree) -> IncomingPatches:
    """`files` are by their paths from `top`. `tree` is what they would be laid over."""
    found, paths = IncomingPatches(), tree.paths
    changes: dict[str, File | None] = {}
    for name, file in sorted(files.items()):
        places = [] if name.endswith(_LITTER) else _places(f"{top.parent.name}/{top.name}/{name}", name, paths)
        if len(places) != 1 or places[0] in changes:
            rivals = " or ".join(map(installed_path, places[:3]))
            why = f"it could replace {rivals}: put it in the folders of one" if places else "no file of SGLang's"
            found.left_out.append(f"{name} ({why})")
        elif (new := _as_saved_there(file, tree.read(places[0]))) == tree.read(places[0]):
            found.left_out.append(f"{name} (the stack has the same file)")
        else:
            changes[places[0]] = new
    if changes:
        text = render_patch(f"Subject: Whole files from {free_name(top.name)}", diff_files(tree, changes))
        found.lines.append(Incoming(free_name(top.name), top, text))
    return found


def _places(longer_name: str, name: str, paths: set[str]) -> list[str]:
    """Where a file may belong. One that is new needs a path that starts within the package."""
    parts = longer_name.split("/")
    folders = {path.removeprefix(PACKAGE).partition("/")[0] for path in paths if path.startswith(PACKAGE)}
    for at, part in enumerate(parts[:-1]):
        if part == "sglang" and parts[at + 1] in folders:
            return [PACKAGE + "/".join(parts[at + 1 :])]
    if "srt" in parts[:-1]:
        return [PACKAGE + "/".join(parts[parts.index("srt") :])]
    if name.startswith(("sglang/", PACKAGE)):
        return [PACKAGE + name.partition("sglang/")[2]]
    return sorted(path for path in paths if path.endswith(f"/{name}") and name.endswith((".py", ".cu", ".cuh")))


def _as_saved_there(file: Path, old: File | None) -> File:
    """An editor's line ends and a copy's mode are no change."""
    data = file.read_bytes()
    if b"\0" not in data and not (old and (b"\r" in old.data or old.data.startswith(codecs.BOM_UTF8))):
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return File(data, bool(old and old.executable))
