"""Dependencies for `patch list`, which must be instant and must work offline."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from orchestrator.paths import cache_dir
from orchestrator.stack.bases.pins import LOCK
from orchestrator.stack.series.model import Stack
from orchestrator.userfiles import write_atomic


def list_needs(stack: Stack) -> tuple[Mapping[str, Sequence[str]], list[str]]:
    """Each patch's needs, and notes on why some may be missing."""
    notes = []
    needs = _known_needs(stack)
    if needs is None:
        needs = {patch.name: patch.header.requires for patch in stack.patches}
        notes.append("only declared dependencies are shown until `dsv4ops patch check` has fetched the base")
    notes += [patch.fault for patch in stack.patches if patch.fault]
    return needs, notes


def _known_needs(stack: Stack) -> Mapping[str, Sequence[str]] | None:
    """None if inferring them would take a download."""
    lock = stack.folder / LOCK
    inputs = hashlib.sha256(repr((stack.config, stack.series.entries)).encode())
    for data in (lock.read_bytes() if lock.exists() else b"", *(patch.data for patch in stack.patches)):
        inputs.update(hashlib.sha256(data).digest())
    memo = cache_dir() / "needs" / f"{inputs.hexdigest()[:32]}.v1.json"
    try:
        return dict(json.loads(memo.read_bytes()))
    except (OSError, ValueError):
        from orchestrator.stack.applying.dependencies import infer_needs
        from orchestrator.stack.bases.base import is_at_hand, pinned_base

        if not is_at_hand(stack):
            return None
        needs = infer_needs(stack.patches, pinned_base(stack))
        if lock.exists():  # else nothing in the key says what the base holds
            write_atomic(memo, json.dumps(needs))
        return needs
