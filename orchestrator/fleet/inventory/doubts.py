"""What Ansible reads without a word, and not as it was meant."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.errors import did_you_mean
from orchestrator.fleet.settings import KNOWN_VARIABLES, ROLES
from orchestrator.userfiles import shown
from orchestrator.wording import some

_ENDINGS = ("", ".yml", ".yaml", ".json")
"""In the order in which Ansible tries them. It reads the first that it finds."""
_SET_ASIDE = re.compile(r"^\.|^README|(~|\.(bak|orig|old|md|example|sample))$")
_COMMENTED = re.compile(r"""(?m)^\s*((?:dsv4|ansible)_\w+)\s*=\s*\S.*?(\s[#;].*?)\s*$""")


def doubts_about(path: Path, resolved: Mapping[str, Any]) -> list[str]:
    """`resolved` is the resolver's answer. No value is quoted, since it may be a key."""
    groups, folder = resolved["groups"], path if path.is_dir() else path.parent
    found = [
        *_misnamed_folders(folder),
        *_unread_files(
            folder / "group_vars", "group", [*{*groups, *ROLES, "canary", "builder"}], _is_shared(path, "group_vars")
        ),
        *_unread_files(folder / "host_vars", "host", groups["all"], _is_shared(path, "host_vars")),
        *_misspelled(resolved["misspelled"], [path, *folder.glob("*_vars")]),
        *_replaced(resolved["replaced"]),
        *_kept_comments(path, resolved["hosts"]),
        *_line_ends(resolved["hosts"]),
    ]
    return list(dict.fromkeys(found))


def _is_shared(path: Path, name: str) -> bool:
    """Its files may then be for the hosts of another inventory."""
    if path.is_dir():
        return (path / name).is_symlink()
    beside = (each for each in path.parent.glob("*") if each.suffix in (*_ENDINGS, ".ini") and each != path)
    return any(each.is_file() and _holds(each, rb"(?m)^\W*(decode|unified)\b\W") for each in beside)


def _misnamed_folders(folder: Path) -> Iterator[str]:
    for entry in sorted(folder.glob("*")):
        if re.fullmatch(r"(?i)(group|host)s?[-_]?vars?", entry.name) and entry.name not in ("group_vars", "host_vars"):
            yield f"{shown(entry)} is never read; Ansible knows only group_vars and host_vars"


def _unread_files(folder: Path, kind: str, names: list[str], is_shared: bool) -> Iterator[str]:
    unread = {each.name for each in folder.glob("*") if not _SET_ASIDE.search(each.name)}
    for name in names:
        first, *others = [name + ending for ending in _ENDINGS if name + ending in unread] or [""]
        unread -= {first, *others}
        yield from _within(folder / first) if first else ()
        yield from (
            f"{shown(folder / other)} is never read, since {first} is beside it; merge them" for other in others
        )
    for entry in (folder / name for name in sorted(unread)):
        near = did_you_mean(entry.stem, names)
        if _holds(entry, b"dsv4_|ansible_") if near else not is_shared and _holds(entry, b"dsv4_"):
            yield f"{shown(entry)} is never read, since it has the name of no {kind}" + (f"; {near}" if near else "")


def _within(entry: Path) -> Iterator[str]:
    """Of a group's or a host's folder."""
    first_in: dict[bytes, Path] = {}
    for file in sorted(each for each in entry.rglob("*") if each.is_file() and not _SET_ASIDE.search(each.name)):
        if file.suffix not in _ENDINGS:
            if _holds(file, b"dsv4_"):
                yield f"{shown(file)} is never read; Ansible takes only the endings .yml, .yaml and .json"
            continue
        for name in re.findall(rb"(?m)^(dsv4_\w*(?:env|flags|service)):", _content(file)):
            if first_in.setdefault(name, file) != file:
                yield f"{name.decode()} in {shown(file)} replaces that in {first_in[name].name}; merge them"


def _holds(entry: Path, pattern: bytes) -> bool:
    return any(re.search(pattern, _content(file)) for file in [entry, *entry.rglob("*")])


def _content(file: Path) -> bytes:
    """A file that Ansible does not need may be one that this user cannot read."""
    return file.read_bytes() if file.is_file() and os.access(file, os.R_OK) else b""


def _misspelled(names: list[str], sources: list[Path]) -> Iterator[str]:
    for name in names:
        meant = re.sub(r"^dsv4(ops)?_?", "dsv4_", name.lower().replace("-", "_"))
        is_used = any(_holds(source, rb"\{[{%][^}]*" + re.escape(name.encode())) for source in sources)
        if meant in KNOWN_VARIABLES and not is_used:
            yield f"the inventory variable {name} does nothing; write {meant}"


def _replaced(replacements: list[list[Any]]) -> Iterator[str]:
    hosts_by_loss: dict[tuple[str, str, str], list[str]] = {}
    for host, variable, group, lost in replacements:
        hosts_by_loss.setdefault((variable, group, some(lost)), []).append(host)
    for (variable, group, lost), hosts in hosts_by_loss.items():
        layer = variable.rpartition("_")[2]
        adding = (
            "repeat those there" if "_router_" in variable else f"add to it with dsv4_ROLE_{layer} or dsv4_host_{layer}"
        )
        way = f"Ansible merges no mappings: {adding}, or set those to null"
        yield f"{some(hosts)}: another {variable} replaces that of the group {group}, so {lost} is not set; {way}"


def _kept_comments(path: Path, hosts: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        for name, comment in _COMMENTED.findall(_content(file).decode(errors="replace")):
            if any(str(variables.get(name)).endswith(comment) for variables in hosts.values()):
                yield f"{shown(file)}: the comment after {name} is part of its value; give it a line of its own"


def _line_ends(hosts: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for name, value in (each for variables in hosts.values() for each in variables.items()):
        if name.endswith("_env") and isinstance(value, dict):
            texts = {f"{key} in {name}": text for key, text in value.items()}
        else:
            texts = {name: value} if name.endswith(("_key", "_path", "_name")) else {}
        for what, text in texts.items():
            if isinstance(text, str) and re.fullmatch(r".+\n", text):
                yield f"{what} ends in a newline, as `echo` and YAML's | leave one; use `echo -n`, |- or | trim"
