"""The pinned data, and a copy of the sample workspace to run commands in."""

import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

from typer.testing import CliRunner

from tests.compat import readers

SAMPLES = Path(__file__).with_name("samples")
PINNED = Path(__file__).with_name("pinned")
CLI = (sys.executable, "-P", "-m", "orchestrator")
BASE_VERSION = "0.5.13.post1"
NEEDS_NO_LIMITS = 'test ! -e "$DSV4OPS_RELEASE_DIR/sglang/srt/limits.py"'
"""A test for `bisect --local` that the patch `limits` fails."""


def pinned(name):
    return json.loads((PINNED / f"{name}.json").read_text())


def base_files():
    top = SAMPLES / "base"
    return {str(path.relative_to(top)): path.read_text() for path in sorted(top.rglob("*.py"))}


def write_wheel(folder, files, version=BASE_VERSION):
    """The same bytes every time: the samples' stack.lock, manifest and bisects hold their hash."""
    info = f"sglang-{version}.dist-info"
    metadata = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    path = folder / f"sglang-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {**files, **metadata}.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return path


def make_workspace(folder):
    shutil.copytree(SAMPLES / "workspace", folder)
    write_wheel(folder / "patches/sample", base_files())
    return folder


def put_on_path(folder, name, script, monkeypatch):
    """A shell script that is found in place of the machine's own program."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


def path_digest(path, length):
    """How 0.1.0 names what it keeps for a workspace or an inventory."""
    return hashlib.sha256(bytes(path.resolve())).hexdigest()[:length]


def run(*arguments, code=0):
    """In this process, and in the current directory."""
    result = CliRunner().invoke(readers.app(), [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def ask(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code).stdout)
