"""Writing the overlay that `remote.releases.staging` reads."""

import json
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.remote.releases import staging
from orchestrator.stack.tree import File

_RUN = 3  # lines that must match before copying is shorter than quoting


def describe_change(old: File | None, new: File | None, patches: Sequence[str]) -> dict[str, Any]:
    if new is None:
        return {"patches": patches, "pieces": None}
    return {"patches": patches, "pieces": _pieces(old.data if old else b"", new.data), "executable": new.executable}


def recipe_text(head: Mapping[str, Any], changes: Mapping[str, Mapping[str, Any]]) -> str:
    return json.dumps({"manifest": head, "changes": changes}, separators=(",", ":"))


def write_overlay(path: Path, recipe: str, wheels: Sequence[Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(staging.RECIPE), recipe, zipfile.ZIP_DEFLATED)
        for wheel in wheels:
            entry = zipfile.ZipInfo(staging.WHEELS + wheel.name)
            with wheel.open("rb") as source, archive.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)


def _pieces(old_data: bytes, new_data: bytes) -> list[list[int] | str]:
    """A greedy delta. SGLang's most patched files are so large that a few, sent whole, would outweigh all else."""
    old, new = old_data.splitlines(keepends=True), new_data.splitlines(keepends=True)
    first = dict(zip(reversed(old), range(len(old) - 1, -1, -1), strict=True))
    pieces: list[list[int] | str] = []
    at = quoted_from = resume = 0
    while at < len(new):
        start = resume if old[resume : resume + _RUN] == new[at : at + _RUN] else first.get(new[at], len(old))
        count = 0
        for stride in (64, 1):
            while (run := new[at + count : at + count + stride]) and run == old[start + count : start + count + stride]:
                count += len(run)
        if count < _RUN:
            at += 1
            continue
        pieces += [b"".join(new[quoted_from:at]).decode("latin-1"), [start, count]]
        at = quoted_from = at + count
        resume = start + count
    pieces.append(b"".join(new[quoted_from:]).decode("latin-1"))
    return [piece for piece in pieces if piece]
