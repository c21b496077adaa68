"""A patch can apply and still leave a file that Python cannot compile."""

import hashlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from orchestrator.paths import cache_dir
from orchestrator.stack.applying.outcome import Applied, PatchOutcome, PatchStatus
from orchestrator.stack.layout import installed_path
from orchestrator.stack.tree import File
from orchestrator.userfiles import write_atomic

_WAY_OUT = (
    "fix it with `dsv4ops patch edit {name}`; if it is right for the workers' Python, "
    "run dsv4ops with that version, and not with {python}"
)


def with_syntax_judged(applied: Applied) -> Applied:
    """Only the end of the series counts, since a patch may complete an earlier one."""
    outcomes = list(applied.outcomes)
    for path, fault in _faults(applied):
        if applied.tree.base.read(path):
            at = _breaker(applied.outcomes, path)
            cause = f"{installed_path(path)} does not compile: {fault}"
            way_out = _WAY_OUT.format(name=outcomes[at].patch.name, python="{}.{}".format(*sys.version_info))
            outcomes[at] = replace(outcomes[at], status=PatchStatus.BROKEN, cause=cause, detail=way_out)
    return replace(applied, outcomes=tuple(outcomes))


def syntax_warnings(applied: Applied) -> Iterator[str]:
    """Of new files, which may be templates. A rollout compiles the release on each host."""
    for path, fault in _faults(applied):
        if not applied.tree.base.read(path):
            yield f"{installed_path(path)} does not compile after {', '.join(applied.authors[path])}: {fault}"


def _breaker(outcomes: tuple[PatchOutcome, ...], path: str) -> int:
    """The patch after which the file never compiled again."""
    writers = [at for at, outcome in enumerate(outcomes) if path in outcome.written]
    while len(writers) > 1 and _fault(outcomes[writers[-2]].written[path]):
        writers.pop()
    return writers[-1]


def _faults(applied: Applied) -> Iterator[tuple[str, str]]:
    for path, file in applied.changes.items():
        fault = _fault(file) if path.endswith(".py") else None
        if fault and not _fault(applied.tree.base.read(path)):
            yield path, fault


def _fault(file: File | None) -> str | None:
    """To compile SGLang's large files takes longer than the rest of a build, so a good one is remembered."""
    source = file.data if file else b""
    known = cache_dir() / "compiles" / f"{sys.implementation.cache_tag}-{hashlib.sha256(source).hexdigest()[:32]}"
    if known.exists():
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"line {error.lineno or 1}: {error.msg}"
    except ValueError as error:
        return str(error)
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_atomic(known, b"")
    return None
