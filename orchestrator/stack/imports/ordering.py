"""The order of a folder's patches, where no series gives it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.stack.applying.apply import apply_patch, scratch_git
from orchestrator.stack.applying.outcome import Applied, DoesNotApply
from orchestrator.stack.bases.base import Base
from orchestrator.stack.imports.sources import Incoming
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.tree import Tree
from orchestrator.userfiles import read_text

_MAX_ROUNDS = 100
_APPLYING = re.compile(r"\bgit\b.*\b(apply|am)\b|\bpatch +-")


def in_given_order(patches: Sequence[Incoming], order: str) -> list[Incoming]:
    """`order` is names with commas, or a file that mentions them, such as a Dockerfile. The others go last, off."""
    known = {key: patch for patch in patches for key in (patch.name, patch.origin.name)}
    if len(order) < 256 and Path(order).is_file():
        words = _mentions(read_text(Path(order)), known)
    else:
        words = [word.strip() for word in order.split(",") if word.strip()]
    for word in words:
        if word not in known:
            raise BadInput(f'--order names "{word}", which is not among the patches', did_you_mean(word, known))
    if not words:
        raise BadInput(f"--order {order} names none of the patches")
    listed = {known[word].name: known[word] for word in words}
    unlisted = (replace(patch, enabled=False) for patch in patches if patch.name not in listed)
    return [*listed.values(), *unlisted]


def _mentions(text: str, known: dict[str, Incoming]) -> list[str]:
    lines = [re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines()]
    found = [[word for word in re.findall(r"[\w.+@-]+", line) if word in known] for line in lines]
    # A Dockerfile may copy the files in one order and apply them in another.
    applying = [word for line, words in zip(lines, found, strict=True) if _APPLYING.search(line) for word in words]
    listed = [line.strip() for line in lines if re.fullmatch(r"\s*[\w.+@-]+\.(patch|diff)\s*", line)]
    return applying or [*(word for words in found for word in words), *listed]


def order_that_applies(patches: Sequence[Patch], applied: Applied, base: Base) -> list[Patch] | None:
    """Put each patch that fails off until it fits. None if no more of `patches` apply that way."""
    tree = Tree(base)
    placed: list[Patch] = []
    waiting: list[Patch] = []

    def fits(patch: Patch) -> bool:
        try:
            tree.update(apply_patch(patch, tree, base, scratch).written)
        except DoesNotApply:
            return False
        return True

    rounds = 0
    with scratch_git() as scratch:
        for patch in patches:
            if patch.enabled and not fits(patch):
                waiting.append(patch)
                continue
            placed.append(patch)
            changed = patch.paths
            while rounds < _MAX_ROUNDS:
                affected = (other for other in waiting if other.paths & changed)
                woken = next(filter(fits, affected), None)
                if woken is None:
                    break
                waiting.remove(woken)
                placed.append(woken)
                changed |= woken.paths
                rounds += 1
    return [*placed, *waiting] if len(waiting) < len(applied.failures) else None
