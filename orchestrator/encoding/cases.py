"""Conformance cases: the shipped ones, and users' files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orchestrator.encoding.apis import Api, api_of, as_chat, prompt_fields
from orchestrator.encoding.chat import TOO_DEEP, Chat, describe, parse, require_shallow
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
    api: Api = "chat"
    native: dict[str, Any] | None = None
    """On the other APIs, the request as the client wrote it."""
    by_id: bool = False
    """Whether its turns are sent one at a time, each with the previous_response_id of the one before."""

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
    api: Api | None = None
    by_id: bool = False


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
    """The one request in a file, as a chat request."""
    return load_case(path).request


def load_case(path: Path) -> Case:
    """From a saved request, or a case file with a single case."""
    cases = _read(path)
    if len(cases) > 1:
        raise BadInput(f"{shown(path)}: holds {len(cases)} cases, not one request")
    return cases[0]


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
    except RecursionError:
        raise BadInput(f"{shown(path)}: {TOO_DEEP}") from None


def _read(path: Path) -> list[Case]:
    document = _document(path)
    try:
        if isinstance(document, dict) and {"messages", "input"} & document.keys():
            return [_case(_Entry(name=path.stem, request=document), synthetic=False)]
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
            yield _case(entry, file.synthetic if entry.synthetic is None else entry.synthetic)
        except BadInput as error:
            raise BadInput(f'case "{entry.name}": {error.message}', error.hint) from error


def _case(entry: _Entry, synthetic: bool) -> Case:
    if entry.rule not in RULES:
        raise BadInput(f'unknown rule "{entry.rule}"', did_you_mean(entry.rule, RULES) or "leave it out")
    require_shallow(entry.request)
    api = entry.api or api_of(entry.request)
    if entry.by_id and not (api == "responses" and isinstance(entry.request.get("input"), list)):
        raise BadInput('by_id needs a Responses request whose "input" is a list of turns')
    sent = _plain({key: entry.request[key] for key in prompt_fields(api) if entry.request.get(key) is not None})
    if entry.mode:
        sent = _in_mode(sent, api, entry.mode == "think")
    request = as_chat(sent, api)
    parse(request)
    native = None if api == "chat" else sent
    return Case(entry.name, request, entry.rule, entry.oracle, entry.why, synthetic, api, native, entry.by_id)


def _plain(request: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(request, ensure_ascii=False, allow_nan=False).encode()))
    except UnicodeEncodeError as error:
        raise BadInput("a string holds half of a surrogate pair, which is not text") from error
    except (TypeError, ValueError) as error:
        raise BadInput(f"not expressible as JSON: {error}", "in YAML, put dates and the like in quotes") from error


def _in_mode(request: dict[str, Any], api: Api, thinking: bool) -> dict[str, Any]:
    """Pin the mode and the effort in the words that every SGLang understands, so that no default applies."""
    asked = parse(as_chat(request, api))
    needs_effort = thinking and asked.effort is None
    if api == "responses":
        is_pinned = thinking and asked.thinking and not needs_effort
        return request if is_pinned else {**request, "reasoning": {"effort": "low" if thinking else "none"}}
    if api == "messages":
        effort = {"output_config": {"effort": "low"}} if needs_effort else {}
        return {**request, "thinking": {"type": "adaptive" if thinking else "disabled"}, **effort}
    pinned = {**request, "chat_template_kwargs": {**request.get("chat_template_kwargs", {}), "thinking": thinking}}
    return {**pinned, "reasoning_effort": "low"} if needs_effort else pinned
