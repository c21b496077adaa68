"""`stack.yaml`: the base, and on a git base the components to compile."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.remote.containers.image import IMAGE_REFERENCE
from orchestrator.stack.layout import is_under
from orchestrator.userfiles import read_yaml, shown

FORMAT = 1
_PYPI = re.compile(r"sglang\s*==\s*v?(\d[0-9A-Za-z.+!_-]*)", re.IGNORECASE)


@dataclass(frozen=True)
class PypiSource:
    version: str

    def __str__(self) -> str:
        return f"sglang=={self.version}"


@dataclass(frozen=True)
class WheelSource:
    path: Path

    def __str__(self) -> str:
        return shown(self.path)


@dataclass(frozen=True)
class GitSource:
    url: str
    ref: str

    @property
    def pin_name(self) -> str:
        return f"git {self.ref}"

    def __str__(self) -> str:
        return f"{re.sub(r'//[^/]*@', '//', self.url)}@{self.ref}"  # a URL may hold a token


@dataclass(frozen=True)
class ImageSource:
    reference: str

    @property
    def pin_name(self) -> str:
        return f"image {self.reference}"

    def __str__(self) -> str:
        return f"image:{self.reference}"


Source = PypiSource | WheelSource | GitSource | ImageSource


@dataclass(frozen=True)
class Component:
    """What is left out is filled in from SGLang's own layout."""

    name: str
    source: str = ""
    build: str = ""
    inputs: tuple[str, ...] = ()  # what the build reads outside its own folder
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: int = 4 * 3600

    def reads(self, path: str) -> bool:
        return any(is_under(path, folder) for folder in (self.source, *self.inputs))


@dataclass(frozen=True)
class Config:
    base: Source
    components: tuple[Component, ...] | None = None

    @property
    def compiles(self) -> bool:
        """Whether a build needs a builder, and the GPUs to compile for."""
        return isinstance(self.base, GitSource)


def read_config(path: Path) -> Config:
    document = read_yaml(path)
    try:
        top = _mapping(document, "the file", ("format", "base", "components"))
        if top.get("format", FORMAT) not in (FORMAT, str(FORMAT)):
            raise ValueError(f"has format {top['format']}, and this dsv4ops reads format {FORMAT}")
        base = _source(top.get("base"), path.parent)
        if top.get("components") is None:
            return Config(base)
        if not isinstance(base, GitSource):
            raise ValueError("components need a git base: base: {git: URL, ref: REF}")
        listed = _mapping(top["components"], "components")
        return Config(base, tuple(_component(name, value or {}) for name, value in listed.items()))
    except ValueError as error:
        raise BadInput(f"{shown(path)}: {error}") from error


def parse_source(text: str) -> Source:
    """A base as typed on the command line."""
    if match := _PYPI.fullmatch(text.strip()) or re.fullmatch(r"v?(\d+\.\d[0-9a-z.]*)", text):
        return PypiSource(match[1])
    if text.startswith("image:") and re.fullmatch(IMAGE_REFERENCE, text[6:]):
        return ImageSource(text[6:])
    if text.endswith(".whl"):
        return WheelSource(Path(text).expanduser().absolute())
    url, _, ref = text.removeprefix("git+").rpartition("@")
    if url and ref and ":" not in ref:
        return GitSource(str(Path(url).absolute()) if Path(url).is_dir() else url, ref)
    raise BadInput(f'"{text}" is not a base', "give sglang==VERSION, the path of a wheel, GIT_URL@REF or image:NAME")


def _mapping(value: Any, what: str, keys: Sequence[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping" + (f" with keys from: {', '.join(keys)}" if keys else ""))
    for key in value:
        if keys and key not in keys:
            suggestion = did_you_mean(str(key).lower(), keys) or f"the keys are {', '.join(keys)}"
            raise ValueError(f'unknown key "{key}" in {what}; {suggestion}')
    return {str(key): item for key, item in value.items()}


def _text(value: Any, what: str) -> str:
    # YAML reads 1.10 as 1.1 and 0123 as 83, so a number cannot be trusted to be what was typed.
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{what} is missing" if value in (None, "") else f"{what} must be text: put it in quotes")
    return value.strip()


def _source(value: Any, folder: Path) -> Source:
    base = _mapping(value, "base", ("pypi", "wheel", "git", "ref", "image"))
    if base.keys() == {"pypi"}:
        if not (match := _PYPI.fullmatch(str(base["pypi"]).strip())):
            raise ValueError(f'base.pypi must name one version, as "sglang==0.5.13.post1", not "{base["pypi"]}"')
        return PypiSource(match[1])
    if base.keys() == {"wheel"}:
        return WheelSource(_beside(folder, _text(base["wheel"], "base.wheel")))
    if base.keys() == {"image"}:
        if not re.fullmatch(IMAGE_REFERENCE, reference := _text(base["image"], "base.image")):
            raise ValueError(f'base.image must name an image, as "lmsysorg/sglang:TAG", not "{reference}"')
        return ImageSource(reference)
    if base.keys() - {"ref"} == {"git"}:
        url = _text(base["git"], "base.git")
        local = _beside(folder, url)
        return GitSource(str(local) if local.exists() else url, _text(base.get("ref"), "base.ref"))
    raise ValueError("base must have exactly one of: pypi, wheel, image, or git with ref")


def _beside(folder: Path, name: str) -> Path:
    """Relative to the stack's folder or, failing that, to the workspace."""
    choices = [(parent / Path(name).expanduser()).resolve() for parent in (folder, folder.parent.parent)]
    return next((path for path in choices if path.exists()), choices[0])


def _component(name: str, value: Any) -> Component:
    what = f"components.{name}"
    given = _mapping(value, what, ("source", "build", "inputs", "env", "timeout"))
    inputs, timeout = given.get("inputs"), given.get("timeout", Component.timeout)
    if not isinstance(inputs, list | None):
        raise ValueError(f"{what}.inputs must be a list of paths")
    if type(timeout) is not int or timeout <= 0:
        raise ValueError(f"{what}.timeout must be a number of seconds")
    env = _mapping(given.get("env") or {}, f"{what}.env")
    return Component(
        name,
        _inner_path(given["source"], f"{what}.source") if "source" in given else "",
        _text(given["build"], f"{what}.build") if "build" in given else "",
        tuple(_inner_path(path, f"{what}.inputs") for path in inputs or ()),
        {key: str(item) if type(item) is int else _text(item, f"{what}.env.{key}") for key, item in env.items()},
        timeout,
    )


def _inner_path(value: Any, what: str) -> str:
    path = Path(_text(value, what))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f'{what}: "{value}" must lie within the repository')
    return str(path)
