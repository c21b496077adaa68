"""What Ansible reads without a word, and not as it was meant."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.errors import did_you_mean
from orchestrator.fleet.settings import KNOWN_VARIABLES
from orchestrator.userfiles import shown
from orchestrator.wording import some

_ENDINGS = ("", ".yml", ".yaml", ".json")
"""In the order in which Ansible tries them. It reads the first that it finds."""
_SET_ASIDE = re.compile(r"^\.|(~|\.(bak|orig|old|md|example|sample))$")
_COMMENTED = re.compile(r"""(?m)^\s*((?:dsv4|ansible)_\w+)\s*=\s*[^\s"'].*?(\s[#;].*?)\s*$""")


def doubts_about(path: Path, resolved: Mapping[str, Any]) -> list[str]:
    """`resolved` is the resolver's answer. No value is quoted, since it may be a key."""
    groups, folder = resolved["groups"], path if path.is_dir() else path.parent
    found = [
        *_unread_files(folder / "group_vars", "group", [*groups], _is_shared(path, "group_vars")),
        *_unread_files(folder / "host_vars", "host", groups["all"], _is_shared(path, "host_vars")),
        *_misspelled(resolved["misspelled"]),
        *_replaced(resolved["replaced"]),
        *_kept_comments(path, resolved["hosts"]),
        *_line_ends(resolved["hosts"]),
    ]
    return list(dict.fromkeys(found))


def _is_shared(path: Path, name: str) -> bool:
    """Its files may then be for the hosts of another inventory."""
    if path.is_dir():
        return (path / name).is_symlink()
    return sum(each.is_file() and not _SET_ASIDE.search(each.name) for each in path.parent.iterdir()) > 1


def _unread_files(folder: Path, kind: str, names: list[str], is_shared: bool) -> Iterator[str]:
    unread = {each.name for each in folder.glob("*") if not _SET_ASIDE.search(each.name)}
    for name in names:
        first, *others = [name + ending for ending in _ENDINGS if name + ending in unread] or [""]
        unread -= {first, *others}
        yield from (
            f"{shown(folder / other)} is never read, since {first} is beside it; merge them" for other in others
        )
    for entry in (folder / name for name in sorted(unread)):
        near = did_you_mean(entry.stem, names)
        if _has_settings(entry) and (near or not is_shared):
            yield f"{shown(entry)} is never read, since it has the name of no {kind}" + (f"; {near}" if near else "")


def _has_settings(entry: Path) -> bool:
    return any(b"dsv4_" in file.read_bytes() for file in [entry, *entry.rglob("*")] if file.is_file())


def _misspelled(names: list[str]) -> Iterator[str]:
    for name in names:
        meant = re.sub(r"^dsv4(ops)?_?", "dsv4_", name.lower().replace("-", "_"))
        if meant in KNOWN_VARIABLES:
            yield f"the inventory variable {name} does nothing; write {meant}"


def _replaced(replacements: list[list[Any]]) -> Iterator[str]:
    hosts_by_loss: dict[tuple[str, str, str], list[str]] = {}
    for host, variable, group, lost in replacements:
        hosts_by_loss.setdefault((variable, group, some(lost)), []).append(host)
    for (variable, group, lost), hosts in hosts_by_loss.items():
        layer = variable.rpartition("_")[2]
        way = f"Ansible merges no mappings: add to it with dsv4_ROLE_{layer} or dsv4_host_{layer}, or set those to null"
        yield f"{some(hosts)}: another {variable} replaces that of the group {group}, so {lost} is not set; {way}"


def _kept_comments(path: Path, hosts: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        for name, comment in _COMMENTED.findall(file.read_text(errors="replace") if file.is_file() else ""):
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
