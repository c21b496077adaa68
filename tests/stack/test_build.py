"""Releases: their identity, their wheels, their staging and their cache."""

import base64
import csv
import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from orchestrator.errors import BadInput
from orchestrator.remote.releases import staging
from orchestrator.stack import Platform, add_edits, build_release, open_stack
from orchestrator.stack.bases.wheelbase import WheelBase
from orchestrator.stack.release import built as release
from tests.stack.kit import (
    BASE,
    CLI,
    FAR,
    FIRST,
    OTHER,
    A,
    B,
    diff,
    edited,
    make_repository,
    make_wheel,
    sha256,
    snapshot,
    write_files,
)


def build(ws, **options):
    return build_release(open_stack(ws.root, None), **options)


def test_the_manifest_gives_each_file_its_hash_and_its_patches(ws):
    ws.put(first="Subject: One\nGpu: sm120\n\n" + FIRST, far=FAR, gone=diff(B, "", "python/sglang/srt/b.py"))
    built = build(ws)
    manifest = json.loads(built.manifest.read_text())
    staged = snapshot(built.tree())
    assert staged.pop("manifest.json") == built.manifest.read_bytes()
    hashes = {path: hashlib.sha256(data).hexdigest() for path, data in staged.items()}
    assert {path: file["sha256"] for path, file in manifest["files"].items()} == hashes
    assert "sglang/srt/b.py" not in hashes
    assert manifest["files"]["sglang/srt/a.py"] == {"sha256": sha256(edited(A, 10, 30)), "patches": ["first", "far"]}
    assert manifest["tree_digest"] == built.tree_digest == staging.tree_digest(hashes)
    assert (manifest["release"], manifest["patches"][0]["gpu"], built.base_requirements) == (
        built.id,
        ["sm120"],
        ("numpy",),
    )


def test_the_id_follows_contents_and_nothing_else(ws):
    ws.put(first=FIRST, far=FAR)
    one = build(ws)
    ws.put(squashed="Subject: Another name\n\n" + diff(A, edited(A, 10, 30)))
    assert build(ws).id == one.id
    assert (
        build(ws).patches[0].name == json.loads((build(ws).tree() / "manifest.json").read_text())["patches"][0]["name"]
    )
    mode = "diff --git a/sglang/srt/b.py b/sglang/srt/b.py\nold mode 100644\nnew mode 100755\n"
    ws.put(first=FIRST, far=FAR, mode=mode)
    assert build(ws).id != one.id


def test_same_inputs_give_the_same_bytes_whatever_the_folder_umask_time_zone_and_git_configuration(ws, tmp_path):
    ws.put(first=FIRST, new=diff("", "spaced = 1 \n", "python/sglang/new.py"))
    here = ws.json("build", "--wheel", "out")
    repository = make_repository(tmp_path / "some repository", extra={".gitattributes": "* text eol=crlf\n"})
    shutil.copytree(ws.root / "patches", repository / "deep/patches")
    settings = (
        "[core]\nautocrlf = true\n[apply]\nwhitespace = fix\nignoreWhitespace = change\n[diff]\nnoprefix = true\n"
    )
    write_files(tmp_path, {"home/.gitconfig": settings, "home/.config/git/attributes": "* text eol=crlf\n"})
    env = {
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": str(tmp_path / "other cache"),
        "TMPDIR": str(repository),
        "TZ": "Pacific/Kiritimati",
        "GIT_DIR": str(repository / ".git"),
        "GIT_CONFIG_PARAMETERS": "'core.autocrlf=true'",
    }
    command = [*CLI, "build", "--wheel", "out", "--json"]
    there = json.loads(subprocess.check_output(command, cwd=repository / "deep", env=os.environ | env, umask=0o077))
    assert there["release"] == here["release"]
    for file in (
        lambda result: Path(result["wheel"]),
        lambda result: Path(result["manifest"]).with_name("overlay.zip"),
    ):
        assert file(there).read_bytes() == file(here).read_bytes()


@pytest.mark.runtime
def test_pip_installs_the_wheel_and_its_record_is_true(ws, tmp_path):
    ws.put(first=FIRST)
    result = ws.json("build", "--wheel", "out")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", tmp_path / "site", result["wheel"]], check=True)
    assert (tmp_path / "site/sglang/srt/a.py").read_text() == edited(A, 10)
    info = f"sglang-1.0+dsv4ops.r{result['release']}.dist-info"
    assert f"Version: 1.0+dsv4ops.r{result['release']}\n" in (tmp_path / "site" / info / "METADATA").read_text()
    with zipfile.ZipFile(result["wheel"]) as wheel:
        *rows, own = csv.reader(wheel.read(f"{info}/RECORD").decode().splitlines())
        assert [row[0] for row in (*rows, own)] == wheel.namelist()
        for name, digest, size in rows:
            expected = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()).decode().rstrip("=")
            assert (digest, int(size)) == (f"sha256={expected}", len(wheel.read(name)))
    assert "cannot write" in ws.refuses("build", "--wheel", ws.stack / "series")


def test_a_base_with_the_wrong_hash_is_refused(ws):
    ws.run("build")
    make_wheel(ws.wheel.parent, BASE | {"sglang/extra.py": ""})
    assert f"{ws.wheel.name} has the wrong hash" in ws.refuses("build")


def test_a_wheel_must_be_sglangs_and_fit_the_platform(ws, tmp_path):
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {'other/x.py': ''})}}}")
    assert "not a wheel of SGLang" in ws.refuses("build")
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, BASE | {'../x.py': ''})}}}")
    assert "outside the release" in ws.refuses("build")
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, BASE, tag='cp311-cp311-manylinux_2_34_x86_64')}}}")
    assert "does not run on 3.11-aarch64" in ws.refuses("build", "--platform", "cp311-aarch64")
    assert "is not a platform" in ws.refuses("build", "--platform", "vax")


@pytest.fixture
def index(ws, tmp_path, monkeypatch):
    """A folder that stands in for the package index, through pip's own settings."""
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(tmp_path / "index")}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    ws.rebased_by_hand("base: {pypi: sglang==1.0}")
    return tmp_path / "index"


@pytest.mark.runtime
def test_each_platform_gets_its_own_wheel_and_the_same_id(ws, index):
    for tag in ("cp311-cp311-manylinux_2_34_x86_64", "cp312-cp312-manylinux_2_34_aarch64"):
        make_wheel(index, BASE | {"sglang/_core.so": tag}, tag=tag)
    ws.put(first=FIRST)
    intel, arm = (
        build(ws, platform=Platform.parse(text)) for text in ("3.11-x86_64-glibc2.36", "3.12/arm64/glibc2.39")
    )
    assert "aarch64" in arm.base_wheel.name
    assert intel.id == arm.id
    assert intel.tree_digest != arm.tree_digest


@pytest.mark.runtime
def test_a_damaged_download_is_fetched_again(ws, index):
    make_wheel(index, BASE)
    wheel = build(ws).base_wheel
    make_wheel(wheel.parent, {"sglang/rot.py": ""})
    assert build(ws).base_wheel.read_bytes() == (index / wheel.name).read_bytes()
    for folder in (index, wheel.parent):
        make_wheel(folder, {"sglang/swapped.py": ""})
    assert "wrong hash" in ws.refuses("build")


@pytest.mark.runtime
def test_a_missing_version_is_bad_input_and_a_silent_index_is_unknown(ws, index):
    assert "could not download sglang==1.0" in ws.refuses("build", "--platform", "3.11", code=3)
    make_wheel(index, BASE, "0.9")
    assert "its newest are 0.9" in ws.refuses("build", "--platform", "3.11")


def test_staging_replaces_a_hot_edited_release_with_a_readable_full_copy(ws, tmp_path):
    ws.put(first=FIRST)
    built, dest = build(ws), tmp_path / "root/releases/r"
    umask = os.umask(0o077)
    try:
        staging.stage(str(built.base_wheel), str(built.overlay), str(dest))
        clean = snapshot(dest)
        write_files(dest, {"sglang/srt/a.py": "hot", "sglang/extra.py": "hot", "../.r.new/left": "by a killed run"})
        staging.stage(str(built.base_wheel), str(built.overlay), str(dest))
    finally:
        os.umask(umask)
    assert snapshot(dest) == clean
    assert os.listdir(dest.parent) == ["r"]
    for path in (tmp_path / "root").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if path.is_dir() else 0o644)
        assert path.is_dir() or path.stat().st_nlink == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("None", "True", "not those of release"),
        ('"sha256":"', '"sha256":"0', "has SHA-256"),
        ('"sglang/srt/a.py"', '"../a.py"', "outside the release"),
        ('"format":1', '"format":2', "has format 2"),
        ("{", "", "is damaged"),
    ],
)
def test_staging_refuses_what_does_not_verify_and_keeps_what_was_there(ws, tmp_path, old, new, cause):
    ws.put(first=FIRST)
    built, dest = build(ws), write_files(tmp_path / "releases/r", {"serving": "yes"})
    with zipfile.ZipFile(built.overlay) as sound, zipfile.ZipFile(tmp_path / "overlay.zip", "w") as damaged:
        damaged.writestr(staging.RECIPE, sound.read(staging.RECIPE).decode().replace(old, new, 1))
    with pytest.raises(staging.StagingError, match=cause):
        staging.stage(str(built.base_wheel), str(tmp_path / "overlay.zip"), str(dest))
    assert snapshot(dest.parent) == {"r/serving": b"yes"}


def test_a_cached_tree_or_overlay_that_was_damaged_is_made_again(ws):
    ws.put(first=FIRST)
    write_files(build(ws).tree(), {"sglang/srt/a.py": "hot"})
    assert (build(ws).tree() / "sglang/srt/a.py").read_text() == edited(A, 10)
    build(ws).overlay.write_bytes(b"")
    assert (build(ws).tree() / "sglang/srt/a.py").read_text() == edited(A, 10)


def test_only_trees_that_are_both_idle_and_surplus_leave_the_cache(ws, monkeypatch):
    monkeypatch.setattr(release, "_KEPT_TREES", 1)
    ws.put(first=FIRST, other=OTHER)
    idle, busy = (build(ws, without=[name]).tree() for name in ("first", "other"))
    os.utime(idle, (0, 0))
    newest = build(ws).tree()
    assert [tree.exists() for tree in (idle, busy, newest)] == [False, True, True]


@pytest.mark.runtime
def test_edits_are_adopted_as_a_patch_in_a_new_stack(ws, index):
    make_wheel(index, BASE)
    files = {"sglang/srt/a.py": edited(A, 3).encode(), "sglang/srt/b.py": None, "sglang/logo.bin": b"\0new"}
    path = add_edits(ws.root, "found", "1.0", Platform(), "hot", "Hot edits", files)
    assert path.read_text().startswith("Subject: Hot edits\n")
    assert ws.files("--stack", "found") == {
        name: data and hashlib.sha256(data).hexdigest() for name, data in files.items()
    }
    for arguments, cause in [
        (("1.0", Platform(), "hot", "", files), "exists already"),
        (("1.0", Platform(), "again", "", files), "has these contents already"),
        (("2.0", Platform(), "again", "", files), "is based on"),
        (("1.0", Platform(), "again", "", {"sglang/../../x": b""}), "escapes"),
    ]:
        with pytest.raises(BadInput, match=cause):
            add_edits(ws.root, "found", *arguments)


def test_init_makes_a_workspace_and_overwrites_nothing(ws, monkeypatch):
    ws.run("init", "new")
    assert "already there" in ws.refuses("init", "new")
    assert "cannot make" in ws.refuses("init", ws.stack / "series")
    monkeypatch.chdir("new")
    assert list(Path("inventories/example").iterdir())
    assert "several stacks: sglang-0.5.13, sglang-1.0" in ws.refuses("build")
    assert 'did you mean "sglang-1.0"?' in ws.refuses("build", "--stack", "sglang-1")
    assert ws.json("patch", "list", "--stack", "sglang-1.0")["base"] == "sglang==1.0.1"
    monkeypatch.chdir("inventories")
    assert "dsv4ops init" in ws.refuses("patch", "list")


@pytest.mark.parametrize(
    "head",
    [
        b"Version: 1.0\n",
        b"\xef\xbb\xbfMetadata-Version: 9.9\r\nversion:  1.0 \r\n",
        b"Version: 1.0\nVersion: 2.0\nAuthor: \xff\n",
    ],
)
def test_metadata_that_would_not_validate_is_still_read(tmp_path, head):
    requirements = b'Requires-Dist: numpy\n >=1\nRequires-Dist: x; extra == "y"\n\nRequires-Dist: prose\n'
    path = tmp_path / "sglang-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sglang-1.0.dist-info/METADATA", head + requirements)
    base = WheelBase(path)
    assert (base.version, base.requirements()) == ("1.0", ("numpy >=1",))
