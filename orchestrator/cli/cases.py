"""Opening the shipped cases, and the workspace's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from orchestrator.encoding import Case


def encoding_cases(extra: Sequence[Path] = ()) -> list["Case"]:
    from orchestrator.encoding import load_cases

    for path in extra:
        if not path.exists():
            raise BadInput(f"--cases: {path} does not exist")
    own = Path("cases")
    has_own = own.is_dir() and any(own.iterdir()) and own not in extra
    return load_cases([own, *extra] if has_own else list(extra))


def saved_requests() -> list["Case"]:
    """Those in cases/."""
    from orchestrator.encoding.cases import own_cases

    return own_cases(encoding_cases())


def encoding_case(name: str) -> "Case":
    known = {case.name: case for case in encoding_cases()}
    if name not in known:
        hint = did_you_mean(name, known) or "dsv4ops audit --only encoding names the cases that fail"
        raise BadInput(f'--case: there is no case "{name}"', hint)
    return known[name]
