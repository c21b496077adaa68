"""The shipped stacks and some of our own on SGLang's real wheels, which are cached as for any user."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from orchestrator.stack import Platform, build_release, open_stack
from tests.stack.kit import Workspace, git, write_files

pytestmark = pytest.mark.runtime

OLDER, OLD, NEW = "0.5.12", "0.5.13.post1", "1.0.1"


@pytest.fixture
def ws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DSV4OPS_INVENTORY", raising=False)
    shipped = Workspace(tmp_path, tmp_path)
    shipped.run("init", ".")
    return shipped


@pytest.mark.parametrize("name", ["sglang-0.5.13", "sglang-1.0"])
def test_a_shipped_stack_gives_what_quilt_gives_in_a_small_overlay(ws, tmp_path, name):
    stack = open_stack(ws.root, name)
    lock = (stack.folder / "stack.lock").read_bytes()
    release = build_release(stack, platform=Platform())
    assert (stack.folder / "stack.lock").read_bytes() == lock
    assert release.notes == ()
    assert release.overlay.stat().st_size < 0.02 * release.base_wheel.stat().st_size
    files = ws.files("--stack", name)
    with zipfile.ZipFile(release.base_wheel) as wheel:
        wheel.extractall(tmp_path / "checkout/python", set(files) & set(wheel.namelist()))
    quilt = ["env", f"QUILT_PATCHES={stack.folder}", "quilt", "--quiltrc=-", "push", "-a", "--fuzz=0"]
    subprocess.run(quilt, cwd=tmp_path / "checkout", check=True)
    tree = release.tree()
    assert files
    for path in files:
        assert (tree / path).read_bytes() == (tmp_path / "checkout/python" / path).read_bytes()


def test_another_processor_has_the_same_id_and_its_own_files(ws):
    stack = open_stack(ws.root, "sglang-0.5.13")
    intel, arm = (build_release(stack, platform=platform) for platform in (Platform(), Platform("3.12", "aarch64")))
    assert intel.id == arm.id
    assert intel.tree_digest != arm.tree_digest


def test_a_shipped_patch_is_edited_in_the_real_tree(ws):
    before = ws.files("--stack", "sglang-0.5.13")
    first = open_stack(ws.root, "sglang-0.5.13").patches[0].name
    work = Path(ws.run("patch", "edit", first, "--stack", "sglang-0.5.13").stdout.strip())
    write_files(work, {"python/sglang/mine.py": ""})
    assert ws.run("patch", "refresh", "--stack", "sglang-0.5.13").stdout == f"wrote {first}\n"
    assert ws.files("--stack", "sglang-0.5.13").keys() - before.keys() == {"sglang/mine.py"}
    assert git(work, "status", "--porcelain") == ""
