"""The order of a folder's patches, where no series gives it."""

import fnmatch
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
_APPLYING = re.compile(r"\bgit\b.*\b(apply|am)\b|\bpatch +[-<]")
_ONLY_LOOKS = re.compile(r" --(check|dry-run|stat|numstat|summary)\b")
_FUNCTION = re.compile(r"(\w+) *\(\) *\{(.*?)[;\n] *\}", re.DOTALL)
_WORD = re.compile(r"[\w.+@-]+")
_NAMING = re.compile(r"\$\{?(?P<variable>\w+)(?:\[[@*]\])?|(?P<word>[\w.+@*?\[\]!-]+)(?!\S*/)")
_STATEMENT = re.compile(r"""(?:=\([^)]*\)|="[^"]*"|[^;&|\n]|\|(?!\|))+""")
_LOOP = re.compile(r"\bfor +(\w+) +in\b(.*)", re.DOTALL)
_ASSIGNMENT = re.compile(r"""(\w+)(\+?)=(\([^)]*\)|"[^"]*"|'[^']*'|\S*)""")


def in_given_order(patches: Sequence[Incoming], order: str, notes: list[str]) -> list[Incoming]:
    """`order` is names with commas, or a file that mentions them, such as a Dockerfile. The others go last, off."""
    known = {key: patch for patch in patches for key in (patch.name, patch.origin.name)}
    if len(order) < 256 and Path(order).is_file():
        text = read_text(Path(order))
        words = _mentions(text, known)
        if _APPLYING.search(text):
            notes.append(
                f"{order} was read and not run, so its conditions and folders were not followed: check the series"
            )
        absent = sorted(set(re.findall(r"(?m)^[^#\n]*?[\s/<\"']([\w.+@-]+\.(?:patch|diff))\b", text)) - known.keys())
        notes += (f"{order} names {name}, which is not among the patches" for name in absent if _APPLYING.search(text))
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
    script = re.sub(r"\\[ \t]*\n", " ", "\n".join(lines))
    listed = [line.strip() for line in lines if re.fullmatch(r"\s*[\w.+@-]+\.(patch|diff)\s*", line)]
    # A Dockerfile may copy the files in one order and apply them in another.
    return _applied_by(script, known) or [*(word for word in _WORD.findall(script) if word in known), *listed]


def _applied_by(script: str, known: dict[str, Incoming]) -> list[str]:
    """The patches that its commands apply: by name, by a glob, or through a variable, an array or a loop."""
    files = sorted({patch.origin.name for patch in known.values()})
    variables: dict[str, list[str]] = {}

    def names_in(text: str) -> list[str]:
        names = []
        for match in _NAMING.finditer(text):
            word = match["word"]
            if word is None:
                names += variables.get(match["variable"], [])
            elif re.search(r"[*?\[]", word):
                names += fnmatch.filter(files, word)
            elif word in known:
                names.append(word)
        return names

    functions = {name for name, body in _FUNCTION.findall(script) if _APPLYING.search(body)}
    applied: list[str] = []
    for statement in _STATEMENT.findall(script):
        if loop := _LOOP.search(statement):
            variables[loop[1]] = names_in(loop[2])
        elif _APPLYING.search(statement) and re.search(r" (-R|--reverse)\b", statement):
            undone = {known[name].name for name in names_in(statement) if not _ONLY_LOOKS.search(statement)}
            applied = [name for name in applied if known[name].name not in undone]
        elif _APPLYING.search(statement) or functions.intersection(statement.split()[:2]):
            applied += [] if _ONLY_LOOKS.search(statement) else names_in(statement)
        else:
            for name, appends, value in _ASSIGNMENT.findall(statement):
                variables[name] = [*(variables.get(name, []) if appends else []), *names_in(value)]
    return applied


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
