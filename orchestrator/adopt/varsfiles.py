"""Setting variables in an inventory's group_vars and host_vars, and leaving the rest of each file as it is.

ruamel.yaml finds the entries and writes the new ones. The rest is copied, because dumping a whole document, even
round-trip, drops comments (above `---`, within `[...]`, between a key and its value) and respells values.
"""

import io
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter

from orchestrator.adopt.describe import Template
from orchestrator.errors import BadInput
from orchestrator.userfiles import check_yaml, read_text, shown, write_atomic

_JINJA_MARKS = ("{{", "{%", "{#")
# An empty value has no text, so the `:` or `-` before it lies past the last part of its entry that has some.
_EMPTY_VALUES = re.compile(r"(?:(?:\s|#.*)*+[:-](?!\S))*")


@dataclass(frozen=True)
class Edit:
    path: Path
    before: str
    after: str
    added: str
    replaced: list[str]

    def save(self) -> Path | None:
        """Returns where the earlier text is kept, if any of it went. Ansible reads no file that ends in ~."""
        backup = None
        if self.replaced:
            names = (self.path.with_name(f"{self.path.name}.{number}~") for number in range(1, 1000))
            backup = next(path for path in names if not path.exists())
            write_atomic(backup, self.before, self.path.stat().st_mode & 0o777)
        write_atomic(self.path, self.after)
        return backup


def edit(inventory: Path, kind: str, owner: str, variables: Mapping[str, Any], dropped: Collection[str] = ()) -> Edit:
    """A variable that the file has is set where it stands, and the others go to the end."""
    stem = (inventory if inventory.is_dir() else inventory.parent) / kind / owner
    path = _file_for(stem)
    before = read_text(path) if path.exists() else ""
    document = _parse(before, path, stem)
    going = [entry for entry in document.entries if entry.name in variables or entry.name in dropped]
    _refuse_lost_anchors(path, document, going)

    present = {entry.name for entry in going}
    new = {name: value for name, value in variables.items() if name not in present}
    after = _with_appended(before, document, new)
    for entry in reversed(going):
        after = _with_changed(after, entry, variables, document.indent)
    replaced = [entry.name for entry in going] if after != before else []
    return Edit(path, before, after, _dump(variables) if variables else "", replaced)


def _file_for(stem: Path) -> Path:
    if stem.is_dir():
        return stem / "zz-dsv4-adopted.yml"
    # Ansible reads only the first of these that exists.
    named = [stem.with_name(stem.name + suffix) for suffix in ("", ".yml", ".yaml", ".json")]
    return next(filter(Path.exists, named), stem.with_name(f"{stem.name}.yml"))


@dataclass(frozen=True)
class _Entry:
    """A top-level key with its value."""

    name: str
    events: Sequence[Any]

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where its parts lie in the text. The end of a block has no text, and is marked past any comments."""
        marks = ((event.start_mark.index, event.end_mark.index) for event in self.events)
        return [(start, end) for start, end in marks if start < end]


@dataclass(frozen=True)
class _Document:
    entries: list[_Entry]
    indent: str
    free: slice
    """Where new entries go: the end, or in place of a `{}`."""


def _parse(text: str, path: Path, stem: Path) -> _Document:
    try:
        stream = list(YAML().parse(text))
    except YAMLError as error:
        check_yaml(path)  # names the line without quoting the file, which may hold keys
        raise BadInput(f"{shown(path)}: not valid YAML") from error
    body = stream[2:-2]  # within the starts and ends of the stream and of its document
    end = stream[-2].start_mark.index if body else len(text)
    match body:
        case [] | [events.ScalarEvent(value="", style=None)]:
            return _Document([], "", slice(end, end))
        case [events.MappingStartEvent() as opening, events.MappingEndEvent() as closing]:
            return _Document([], "", slice(opening.start_mark.index, closing.end_mark.index))
        case [events.MappingStartEvent(flow_style=False), *inner, _] if not _has_several_documents(body):
            nodes = list(_nodes(inner))
            pairs = zip(nodes[::2], nodes[1::2], strict=True)
            entries = [_Entry(getattr(key[0], "value", ""), [*key, *value]) for key, value in pairs]
            return _Document(entries, " " * inner[0].start_mark.column, slice(end, end))
    hint = f"move it into the folder {shown(stem)}/, where adopt can write a file beside it"
    raise BadInput(f"{shown(path)} is encrypted, or is not a plain YAML mapping", hint)


def _has_several_documents(body: Sequence[Any]) -> bool:
    return any(isinstance(event, events.DocumentStartEvent) for event in body)


def _nodes(stream: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """The events of each key and of each value, in turn."""
    start = depth = 0
    for end, event in enumerate(stream, 1):
        if isinstance(event, events.CollectionStartEvent):
            depth += 1
        elif isinstance(event, events.CollectionEndEvent):
            depth -= 1
        if depth == 0:
            yield stream[start:end]
            start = end


def _refuse_lost_anchors(path: Path, document: _Document, going: Sequence[_Entry]) -> None:
    """An alias without its anchor would make Ansible refuse the whole inventory."""
    owners: dict[str, _Entry] = {}
    for entry in document.entries:
        for event in entry.events:
            anchor = getattr(event, "anchor", None)
            if anchor and not isinstance(event, events.AliasEvent):
                owners[anchor] = entry
            elif anchor in owners and owners[anchor] in going and entry not in going:
                where = f"{shown(path)}:{event.start_mark.line + 1}"
                message = f"{where}: *{anchor} refers to {owners[anchor].name}, which adopt replaces"
                raise BadInput(message, f"write the value in place of *{anchor}, then run this again")


def _with_appended(text: str, document: _Document, variables: Mapping[str, Any]) -> str:
    if not variables:
        return text
    head, tail = text[: document.free.start], text[document.free.stop :]
    if head and not head.endswith("\n"):
        head += "\n"
    return head + textwrap.indent(_dump(variables), document.indent) + tail.removeprefix("\n")


def _with_changed(text: str, entry: _Entry, variables: Mapping[str, Any], indent: str) -> str:
    """Sets the entry, or drops it. Comments from within its old value stay, above it."""
    spans = entry.spans
    start = text.rfind("\n", 0, spans[0][0]) + 1
    end = len(text[: spans[-1][1]].rstrip("\n"))
    if empty_values := _EMPTY_VALUES.match(text, end):
        end = empty_values.end()
    rest_of_line, _, tail = text[end:].partition("\n")

    gaps = (text[left[1] : right[0]] for left, right in pairwise([*spans, (end, end)]))
    lines = [comment for gap in gaps for comment in re.findall("#.*", gap)]
    if entry.name in variables:
        written = _dump({entry.name: variables[entry.name]}).removesuffix("\n")
        lines.append(written + rest_of_line)
    elif rest_of_line.strip():
        lines.append(rest_of_line.strip())
    return text[:start] + "".join(textwrap.indent(f"{line}\n", indent) for line in lines) + tail


class _Representer(RoundTripRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        """Ansible would evaluate text that came from a host, and so run what it says on the controller."""
        is_inert = not isinstance(text, Template) and any(mark in text for mark in _JINJA_MARKS)
        tag, style = ("!unsafe", "'") if is_inert else ("tag:yaml.org,2002:str", None)
        if not text.isprintable():
            style = '"'  # with escapes, which keeps it on one line
        return self.represent_scalar(tag, str(text), style)

    def represent_null(self, _: None) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:null", "null")


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(Template, _Representer.represent_text)
_Representer.add_representer(type(None), _Representer.represent_null)


def _dump(variables: Mapping[str, Any]) -> str:
    writer = YAML()
    writer.Representer = _Representer
    writer.width = 1 << 20
    # Ansible reads YAML 1.1. By the rules of 1.2, `on` and `1:30` would go unquoted and come back as True and 90.
    writer.version = (1, 1)
    text = io.StringIO()
    writer.dump(dict(variables), text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
