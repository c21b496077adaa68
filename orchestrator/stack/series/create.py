"""Starting a stack, and naming its patches."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from orchestrator.errors import BadInput
from orchestrator.stack.config import FORMAT, Config, ImageSource, PypiSource, Source, WheelSource
from orchestrator.stack.locks import locked
from orchestrator.stack.series.listfile import Series
from orchestrator.stack.series.model import CONFIG, Stack, load_stack
from orchestrator.userfiles import read_text, shown

_NAME = re.compile(r"\w[\w.+@=-]{0,199}")


def check_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(f'"{name}" cannot name a {what}', "use letters, digits and . _ + -")
    return name


def free_name(text: str, taken: Collection[str] = ()) -> str:
    """A name that a series can hold, as close to `text` as may be."""
    stem = text if _NAME.fullmatch(text) else re.sub(r"[^\w.+-]+", "-", text)[:80].strip(".+-") or "patch"
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    return name


@contextmanager
def editing_or_creating(workspace: Path, name: str, source: Source | None) -> Iterator[Stack]:
    """The stack under its lock. A new one has no files until the block commits some."""
    folder = workspace.absolute() / "patches" / check_name(name, "stack")
    made = [path for path in (folder, folder.parent) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            if (folder / CONFIG).exists():
                stack = load_stack(folder)
                if source and str(source) != str(stack.config.base):
                    hint = "choose another stack, or move this one with `dsv4ops patch rebase`"
                    raise BadInput(f"{shown(folder)} is based on {stack.config.base}, not on {source}", hint)
                yield stack
            elif source:
                yield Stack(folder, Config(source), Series(), ())
            else:
                raise BadInput(f'"{name}" is a new stack, so it needs a base', "pass --base sglang==VERSION or a wheel")
    finally:
        for path in made:
            with suppress(OSError):  # it is not empty: the stack was created
                path.rmdir()


def config_file(stack: Stack) -> dict[str, bytes]:
    """The `stack.yaml` to commit, if the stack has none yet."""
    text = f"format: {FORMAT}\n{_base_setting(stack.config.base, stack.folder)}\n"
    return {} if (stack.folder / CONFIG).exists() else {CONFIG: text.encode()}


def with_base_setting(folder: Path, source: Source) -> bytes:
    """`stack.yaml` with another base, and all else as it was written."""
    text = read_text(folder / CONFIG)
    top = yaml.compose(text, yaml.SafeLoader)
    assert top is not None  # the stack was loaded from it
    key, value = next(pair for pair in top.value if pair[0].value == "base")
    # A block mapping ends only where the next key begins, past any comments.
    end = (value if value.flow_style else value.value[-1][1]).end_mark.index
    setting = _base_setting(source, folder, flow=bool(value.flow_style))
    return (text[: key.start_mark.index] + setting + text[end:]).encode()


def _base_setting(source: Source, folder: Path, flow: bool = False) -> str:
    if isinstance(source, PypiSource):
        values = {"pypi": str(source)}
    elif isinstance(source, WheelSource):
        # A wheel within the workspace moves with it.
        path = source.path.resolve()
        within = path.is_relative_to(folder.parent.parent.resolve())
        values = {"wheel": os.path.relpath(path, folder.resolve()) if within else str(path)}
    elif isinstance(source, ImageSource):
        values = {"image": source.reference}
    else:
        values = {"git": source.url, "ref": source.ref}
    pairs = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return f"base: {{{', '.join(pairs)}}}" if flow else "\n  ".join(["base:", *pairs])
