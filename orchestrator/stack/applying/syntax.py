"""A patch can apply and still leave a file that Python cannot compile."""

import warnings
from collections.abc import Iterator

from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.layout import installed_path
from orchestrator.stack.tree import File


def syntax_warnings(applied: Applied) -> Iterator[str]:
    """Warnings only: the workers' Python may be newer than this one. A rollout compiles the release on each host."""
    for path, file in applied.changes.items():
        fault = _fault(file) if path.endswith(".py") else None
        if fault and not _fault(applied.tree.base.read(path)):
            yield f"{installed_path(path)} does not compile after {', '.join(applied.authors[path])}: {fault}"


def _fault(file: File | None) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(file.data if file else b"", "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"line {error.lineno or 1}: {error.msg}"
    except ValueError as error:
        return str(error)
    return None
