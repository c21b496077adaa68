"""The shipped stacks and some of our own on SGLang's real wheels, which are cached as for any user."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from orchestrator import workspace
from orchestrator.stack import Platform, add_edits, build_release, fetch_base, open_stack
from tests.stack.kit import Workspace, git, sha256, write_files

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


def source(version, path):
    with zipfile.ZipFile(fetch_base(version, Platform())) as wheel:
        return wheel.read(f"sglang/{path}")


def marked(data, anchor):
    assert data.count(anchor) == 1
    return data.replace(anchor, b"# ours\n" + anchor)


@pytest.mark.full
def test_a_stack_is_rebased_from_0_5_12_to_0_5_13_and_on_to_1_0(ws, monkeypatch):
    openai = "srt/entrypoints/openai"
    anchors = {
        "steady": ("lang/tracer.py", b"class TracerProgramState("),
        "shifted": (f"{openai}/serving_chat.py", b"class OpenAIServingChat("),
        "relocated": ("kernel_api_logging.py", b"def debug_torch_op("),
        "rewritten": (f"{openai}/encoding_dsv4.py", b"def encode_messages("),
    }
    edits = {name: (path, marked(source(OLDER, path), anchor)) for name, (path, anchor) in anchors.items()}
    edits["backport"] = (f"{openai}/protocol.py", source(OLD, f"{openai}/protocol.py"))
    for name, (path, data) in edits.items():
        add_edits(ws.root, "s", OLDER, Platform(), name, name, {f"sglang/{path}": data})

    def rebase(*arguments, code=0):
        result = ws.json("patch", "rebase", *arguments, "--stack", "s", code=code)
        return result, {row["name"]: row["verdict"] for row in result["patches"]}

    result, verdicts = rebase(f"sglang=={OLD}")
    assert (verdicts["steady"], verdicts["backport"]) == ("clean", "upstreamed")
    assert verdicts["shifted"] in ("moved", "merged")
    assert result["files"] == ws.files("--stack", "s")
    assert result["files"] == {
        f"sglang/{path}": sha256(marked(source(OLD, path), anchor).decode()) for path, anchor in anchors.values()
    }

    declared = {"SGLANG_AUTO_NUMA_BIND", "SGLANG_ENABLE_SPEC_V2", "NCCL_DEBUG"}, {"--port", "--enable-dp-attention"}
    monkeypatch.setattr(workspace, "declared_settings", lambda inventory: declared)
    result, verdicts = rebase(f"sglang=={NEW}", code=1)
    assert {row["name"]: row["change"] for row in result["settings"]} == {
        "--enable-dp-attention": "dropped",
        "SGLANG_AUTO_NUMA_BIND": "new-default",
        "SGLANG_ENABLE_SPEC_V2": "dropped",
    }
    assert verdicts["shifted"] == "conflict"
    path, anchor = anchors["shifted"]
    (Path(result["work_tree"]) / "python/sglang" / path).write_bytes(marked(source(NEW, path), anchor))
    _, verdicts = rebase("--continue", code=1)
    assert [verdicts[name] for name in anchors] == ["clean", "resolved", "merged", "file-gone"]
    rebase("--skip")
    kept = [anchors["steady"], anchors["shifted"], ("kernels/kernel_api_logging.py", anchors["relocated"][1])]
    assert ws.files("--stack", "s") == {
        f"sglang/{path}": sha256(marked(source(NEW, path), anchor).decode()) for path, anchor in kept
    }
