"""Small bases, patches and workspaces for the tests of stacks."""

import difflib
import hashlib
import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typer.testing import CliRunner, Result

from orchestrator.cli.main import make_app

CLI = [sys.executable, "-c", "from orchestrator.cli.main import main; main()"]
PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def numbered(prefix: str, count: int = 40) -> str:
    return "".join(f"{prefix}_{number} = {number}\n" for number in range(1, count + 1))


A, B = numbered("a"), numbered("b")
BASE = {"sglang/__init__.py": "", "sglang/srt/a.py": A, "sglang/srt/b.py": B, "sglang/logo.bin": "\0\1\2logo"}


def edited(text: str, *numbers: int, to: str = "None") -> str:
    lines = text.splitlines(keepends=True)
    for number in numbers:
        lines[number - 1] = f"{lines[number - 1].split(' = ')[0]} = {to}\n"
    return "".join(lines)


def diff(old: str, new: str, path: str = "python/sglang/srt/a.py", prefixes: tuple[str, str] = ("a/", "b/")) -> str:
    names = (prefix + path if text else "/dev/null" for prefix, text in zip(prefixes, (old, new), strict=True))
    return "".join(difflib.unified_diff(old.splitlines(keepends=True), new.splitlines(keepends=True), *names))


FIRST = diff(A, edited(A, 10))
ON_FIRST = diff(edited(A, 10), edited(A, 10, 12))
FAR = diff(A, edited(A, 30))
OTHER = diff(B, edited(B, 20), "python/sglang/srt/b.py")
MISFIT = diff(edited(A, 9, to="'elsewhere'"), edited(edited(A, 9, to="'elsewhere'"), 10))


def make_wheel(folder: Path, files: Mapping[str, str], version: str = "1.0", tag: str = "py3-none-any") -> Path:
    info = f"sglang-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\n"
    metadata += 'Requires-Dist: numpy\nRequires-Dist: x; extra == "y"\n'
    wheel = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"sglang-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {**files, f"{info}/METADATA": metadata, f"{info}/WHEEL": wheel, f"{info}/RECORD": ""}.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return path


def write_files(folder: Path, files: Mapping[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    return folder


def snapshot(folder: Path) -> dict[str, bytes]:
    """Without the lock, which any first use of a base writes."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "stack.lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def git(folder: Path, *arguments: str, stdin: bytes | None = None) -> str:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(
        command, env=os.environ | PLAIN_GIT, input=stdin, check=True, capture_output=True
    ).stdout.decode(errors="surrogateescape")


def commit(folder: Path, message: str, files: Mapping[str, str] | None = None) -> None:
    git(write_files(folder, files or {}), "add", "--all")
    git(folder, "commit", "--quiet", "--message", message)


def make_repository(folder: Path, files: Mapping[str, str] = BASE, extra: Mapping[str, str] | None = None) -> Path:
    folder.mkdir(parents=True)
    git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
    commit(folder, "Base", {**{f"python/{name}": text for name, text in files.items()}, **(extra or {})})
    git(folder, "tag", "v1.0")
    return folder


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Workspace:
    """The current directory, with one stack."""

    root: Path
    wheel: Path

    @property
    def stack(self) -> Path:
        return self.root / "patches" / "s"

    @property
    def series(self) -> str:
        return (self.stack / "series").read_text()

    def put(self, **patches: str) -> None:
        """Replace the series with these patches, in order."""
        files = {f"{name}.patch": text for name, text in patches.items()}
        write_files(self.stack, {**files, "series": "".join(f"{name}\n" for name in files)})

    def rebased_by_hand(self, base: str) -> None:
        write_files(self.stack, {"stack.yaml": base})
        (self.stack / "stack.lock").unlink(missing_ok=True)

    def run(self, *arguments: str | Path, code: int = 0) -> Result:
        result = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "unexpected" not in result.stderr
        return result

    def json(self, *arguments: str | Path, code: int = 0) -> dict[str, Any]:
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def statuses(self, *arguments: str, code: int = 0) -> dict[str, str]:
        return {row["name"]: row["status"] for row in self.json("patch", "check", *arguments, code=code)["patches"]}

    def files(self, *arguments: str) -> dict[str, str | None]:
        return self.json("patch", "check", *arguments)["files"]

    def refuses(self, *arguments: str | Path, code: int = 2) -> str:
        """The error, once it is certain that no stack changed."""
        before = snapshot(self.root / "patches")
        result = self.run(*arguments, code=code)
        assert snapshot(self.root / "patches") == before
        return result.stderr
