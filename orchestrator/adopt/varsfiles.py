"""Setting variables in an inventory's group_vars and host_vars, and leaving the rest of each file as it is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestrator.adopt.describe import Template
from orchestrator.errors import BadInput
from orchestrator.userfiles import read_text, shown, write_atomic


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    is_inert = type(text) is str and any(mark in text for mark in ("{{", "{%", "{#"))
    return dumper.represent_scalar("!unsafe" if is_inert else "tag:yaml.org,2002:str", str(text))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Template, _text)


@dataclass(frozen=True)
class Edit:
    path: Path
    before: str
    after: str
    added: str
    replaced: list[str]

    def save(self) -> Path | None:
        """Returns where the earlier text is kept, if any of it went. Ansible reads no file that ends in ~."""
        backups = (self.path.with_name(f"{self.path.name}.{number}~") for number in range(1, 1000))
        backup = next(path for path in backups if not path.exists()) if self.replaced else None
        if backup:
            write_atomic(backup, self.before, self.path.stat().st_mode & 0o777)
        write_atomic(self.path, self.after)
        return backup


def edit(inventory: Path, kind: str, owner: str, variables: Mapping[str, Any], dropped: Collection[str] = ()) -> Edit:
    stem = (inventory if inventory.is_dir() else inventory.parent) / kind / owner
    # Ansible reads only the first of these that exists.
    named = [stem, *(stem.with_name(stem.name + suffix) for suffix in (".yml", ".yaml", ".json"))]
    path = stem / "zz-dsv4-adopted.yml" if stem.is_dir() else next(filter(Path.exists, named), named[1])
    before = read_text(path) if path.exists() else ""
    root = yaml.compose(before, yaml.SafeLoader)
    if root is not None and (not isinstance(root, yaml.MappingNode) or (root.flow_style and root.value)):
        hint = f"move it into the folder {shown(stem)}/, where adopt can write a file beside it"
        raise BadInput(f"{shown(path)} is encrypted, or is not a plain YAML mapping", hint)
    lines = before.splitlines() if root is None or root.value else []
    replaced: list[str] = []
    for key, value in reversed(root.value if root else []):
        if key.value in variables or key.value in dropped:
            end = value.end_mark.line + (value.end_mark.column > 0)
            # A block ends where the next key starts, so the comments above that key would go with it.
            while end - 1 > key.start_mark.line and (lines[end - 1].startswith("#") or not lines[end - 1].strip()):
                end -= 1
            del lines[key.start_mark.line : end]
            replaced.insert(0, key.value)
    added = yaml.dump(dict(variables), Dumper=_Dumper, sort_keys=False, width=1 << 20, allow_unicode=True)
    after = "".join(f"{line}\n" for line in lines) + added
    return Edit(path, before, after, added, replaced if after != before else [])
