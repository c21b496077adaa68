"""Conformance cases: the shipped ones, and users' files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orchestrator.encoding.apis import as_chat
from orchestrator.encoding.chat import PROMPT_FIELDS, Chat, describe, parse
from orchestrator.encoding.rules import RULES
from orchestrator.errors import BadInput, did_you_mean
from orchestrator.userfiles import read_text, read_yaml, shown

FORMAT_VERSION = 1
_SHIPPED = Path(__file__).with_name("conformance")
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Case:
    name: str
    request: dict[str, Any]
    """As a chat request, with only the fields that decide the prompt."""
    rule: str = "custom"
    oracle: Literal["bundled", "recipe", "either"] = "either"
    why: str = ""
    synthetic: bool = False
    """Whether findings may quote its text."""

    @cached_property
    def chat(self) -> Chat:
        return parse(self.request)


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: Annotated[str, Field(min_length=1)]
    request: dict[str, Any]
    rule: str = "custom"
    oracle: Literal["bundled", "recipe", "either"] = "either"
    why: str = ""
    mode: Literal["non-think", "think"] | None = None
    synthetic: bool | None = None


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    cases: Annotated[list[_Entry], Field(min_length=1)]
    synthetic: bool = False
    define: Any = None
    """A place for YAML anchors."""


def load_cases(extra: Sequence[Path] = ()) -> list[Case]:
    cases = list(_shipped())
    homes = {case.name: "the shipped cases" for case in cases}
    for path in {file.resolve(): file for given in extra for file in _files(given)}.values():
        for case in _read(path):
            if case.name in homes:
                raise BadInput(f'{shown(path)}: the name "{case.name}" is already in {homes[case.name]}', "rename one")
            homes[case.name] = shown(path)
            cases.append(case)
    return cases


def own_cases(cases: Sequence[Case]) -> list[Case]:
    """Those that are not shipped."""
    return [case for case in cases if not any(case is shipped for shipped in _shipped())]


def load_request(path: Path) -> dict[str, Any]:
    """The one request in a file: a saved chat request, or a case file with a single case."""
    cases = _read(path)
    if len(cases) > 1:
        raise BadInput(f"{shown(path)}: holds {len(cases)} cases, not one request")
    return cases[0].request


@cache
def _shipped() -> tuple[Case, ...]:
    return tuple(case for path in _files(_SHIPPED) for case in _read(path))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not files:
        raise BadInput(f"{shown(path)}: no case files in this folder", f"their names end in {', '.join(_SUFFIXES)}")
    return files


def _document(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        return read_yaml(path)
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BadInput(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}") from error


def _read(path: Path) -> list[Case]:
    document = _document(path)
    try:
        if isinstance(document, dict) and {"messages", "input"} & document.keys():
            return [Case(path.stem, _checked(document))]
        if isinstance(document, dict) and {"cases", "version"} & document.keys():
            return list(_entries(document))
        raise BadInput('neither a request (it has no "messages" or "input") nor a case file (it has no "cases")')
    except BadInput as error:
        raise BadInput(f"{shown(path)}: {error.message}", error.hint) from error


def _entries(document: dict[str, Any]) -> Iterator[Case]:
    if str(document.get("version")) not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
        found = f"is {document['version']}" if "version" in document else "is missing"
        raise BadInput(f"version {found}", f'this dsv4ops reads case files with "version: {FORMAT_VERSION}"')
    try:
        file = _File.model_validate(document)
    except ValidationError as error:
        raise BadInput(describe(error)) from error
    for entry in file.cases:
        try:
            if entry.rule not in RULES:
                raise BadInput(f'unknown rule "{entry.rule}"', did_you_mean(entry.rule, RULES) or "leave it out")
            request = _in_mode(_checked(entry.request), entry.mode)
        except BadInput as error:
            raise BadInput(f'case "{entry.name}": {error.message}', error.hint) from error
        synthetic = file.synthetic if entry.synthetic is None else entry.synthetic
        yield Case(entry.name, request, entry.rule, entry.oracle, entry.why, synthetic)


def _checked(request: dict[str, Any]) -> dict[str, Any]:
    chat = as_chat(request)
    kept = {key: chat[key] for key in PROMPT_FIELDS if chat.get(key) is not None}
    try:
        plain: dict[str, Any] = json.loads(json.dumps(kept, ensure_ascii=False, allow_nan=False).encode())
    except UnicodeEncodeError as error:
        raise BadInput("a string holds half of a surrogate pair, which is not text") from error
    except (TypeError, ValueError) as error:
        raise BadInput(f"not expressible as JSON: {error}", "in YAML, put dates and the like in quotes") from error
    parse(plain)
    return plain


def _in_mode(request: dict[str, Any], mode: str | None) -> dict[str, Any]:
    """Pin the mode and the effort in the words that every SGLang understands, so that no default applies."""
    if mode is None:
        return request
    thinking = mode == "think"
    pinned = {**request, "chat_template_kwargs": {**request.get("chat_template_kwargs", {}), "thinking": thinking}}
    if thinking and parse(request).effort is None:
        pinned["reasoning_effort"] = "low"
    return pinned
