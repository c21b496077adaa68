"""Reading and writing the files that people edit."""

import codecs
import os
import tempfile
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from orchestrator.errors import BadInput


def shown(path: Path) -> str:
    """The path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_text(path: Path) -> str:
    """The file's text with plain newlines, whichever editor saved it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{shown(path)}: {error.strerror}") from error
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{shown(path)}:{line}: not UTF-8 text", "save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets a repeated key replace the first one without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _AnyTagLoader(_UniqueKeyLoader):
    """Lets Ansible's !vault and !unsafe pass."""


_AnyTagLoader.add_multi_constructor("!", lambda *_: None)


def read_yaml(path: Path) -> Any:
    return _load(path, _UniqueKeyLoader)


def check_yaml(path: Path) -> None:
    """For files that Ansible will read: its own errors quote the file, keys and all."""
    _load(path, _AnyTagLoader)


def _load(path: Path, loader: type[yaml.SafeLoader]) -> Any:
    try:
        return yaml.load(read_text(path), loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{shown(path)}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{shown(path)}: not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError:
        raise BadInput(f"{shown(path)}: its mappings and lists are nested hundreds deep, too deep to read") from None


def write_atomic(path: Path, data: str | bytes, mode: int | None = None) -> None:
    """Readers see the old file or the new one, never a part. An existing file keeps its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode is None:
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
