"""Dependencies, and the commands that change the series."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.stack.applying import arrange
from orchestrator.stack.series import transaction
from tests.stack.kit import (
    FAR,
    FIRST,
    MISFIT,
    ON_FIRST,
    OTHER,
    A,
    B,
    diff,
    edited,
    git,
    make_repository,
    sha256,
    write_files,
)


def needs(ws):
    return {row["name"]: row["requires"] for row in ws.json("patch", "list")["patches"]}


def test_dependencies_are_inferred_and_declared(ws):
    cut = B.replace("b_30 = 30\n", "")
    ws.put(
        first=FIRST,
        far=FAR,
        on_first=ON_FIRST,
        cut=diff(B, cut, "python/sglang/srt/b.py"),
        beside_cut=diff(cut, edited(cut, 31), "python/sglang/srt/b.py"),
        new=diff("", B, "python/sglang/new.py"),
        on_new=diff(B, edited(B, 20), "python/sglang/new.py"),
        declared="Requires: far.patch, new\n\n" + OTHER,
    )
    expected = {"on_first": ["first"], "beside_cut": ["cut"], "on_new": ["new"], "declared": ["far", "new"]}
    assert {name: needed for name, needed in needs(ws).items() if needed} == expected
    ws.run("patch", "disable", "first", "cut", "new", "--cascade")
    assert {name: needed for name, needed in needs(ws).items() if needed} == expected


def test_binary_contents_and_modes_have_dependencies_too(ws, tmp_path):
    repository, patches = make_repository(tmp_path / "repo"), {}
    for name, logo, mode in [
        ("one", "\0one", 0o644),
        ("two", "\0two", 0o644),
        ("up", "\0two", 0o755),
        ("down", "\0two", 0o644),
    ]:
        write_files(repository, {"python/sglang/logo.bin": logo})
        (repository / "python/sglang/srt/a.py").chmod(mode)
        patches[name] = git(repository, "diff", "--binary")
        git(repository, "add", "--all")
    ws.put(**patches)
    ws.run("patch", "disable", *patches)
    assert needs(ws) == {"one": [], "two": ["one"], "up": [], "down": ["up"]}


def test_an_alternative_that_is_off_is_not_needed(ws):
    ws.put(old=diff(A, edited(A, 10, to="0")), first=FIRST, on_first=ON_FIRST)
    ws.run("patch", "disable", "old")
    assert needs(ws) == {"old": [], "first": [], "on_first": ["first"]}


def test_list_shows_order_kind_state_size_and_dependencies(ws):
    ws.put(first="Kind: kernel\nPinned: yes\n\n" + FIRST, on_first=ON_FIRST)
    ws.run("patch", "disable", "on_first")
    rows = [line.split() for line in ws.run("patch", "list").stdout.splitlines()[2:]]
    assert rows == [
        ["1", "first", "kernel", "on,", "pinned", "+1", "-1"],
        ["2", "on_first", "other", "off", "+1", "-1", "first"],
    ]


def test_list_does_not_download_the_base(ws):
    ws.put(first=FIRST, on_first=ON_FIRST, other="Requires: first\n\n" + OTHER)
    ws.rebased_by_hand("base: {pypi: sglang==1.0}")
    assert "only declared dependencies" in ws.run("patch", "list").stderr
    assert needs(ws)["other"] == ["first"]


def test_toggling_names_what_it_would_break_and_can_cascade(ws):
    ws.put(first=FIRST, on_first=ON_FIRST, top="Requires: on_first\n\n" + OTHER, far=FAR)
    series = "# mine\nfirst.patch # why\n\non_first.patch -p1\ntop.patch\nfar.patch\n"
    write_files(ws.stack, {"series": series})
    assert "first is needed by on_first, top\n  pass --cascade" in ws.refuses("patch", "disable", "first")
    ws.run("patch", "disable", "first", "--cascade")
    assert ws.series == "# mine\n#off first.patch # why\n\n#off on_first.patch -p1\n#off top.patch\nfar.patch\n"
    assert "first, on_first" in ws.refuses("patch", "enable", "top")
    ws.run("patch", "enable", "top.patch", "--cascade")
    assert ws.series == series


def test_one_unknown_name_stops_the_whole_toggle(ws):
    ws.put(first=FIRST, other=OTHER)
    assert 'did you mean "other"?' in ws.refuses("patch", "disable", "first", "othr")


def test_with_and_without_leave_the_series_alone_and_carry_env(ws):
    ws.put(first="Env: X=1\n\n" + FIRST, other="Env: Y=2\n\n" + OTHER)
    ws.run("patch", "disable", "other")
    series, plain = ws.series, ws.json("build")
    swapped = ws.json("build", "--with", "other", "--without", "first")
    assert (plain["env"], swapped["env"], ws.series) == ({"X": "1"}, {"Y": "2"}, series)
    assert plain["release"] != swapped["release"]
    assert "both" in ws.refuses("build", "--with", "first", "--without", "first")


def test_without_a_needed_patch_the_build_is_refused(ws):
    ws.put(first=FIRST, on_first=ON_FIRST)
    assert "on_first (blocked): it needs first, which is off" in ws.refuses("build", "--without", "first", code=1)


def test_two_patches_may_not_disagree_on_a_variable(ws):
    ws.put(first="Env: X=1\n\n" + FIRST, other="Env: X=2\n\n" + OTHER)
    assert 'first sets X to "1", and other to "2"' in ws.refuses("build")


@pytest.mark.parametrize("second", ["Requires: first\n\n" + OTHER, ON_FIRST], ids=["declared", "inferred"])
def test_a_cycle_is_refused_by_name(ws, second):
    ws.put(first="Requires: second\n\n" + FIRST, second=second)
    assert "cycle: first needs second needs first" in ws.refuses("build")


def test_add_copies_a_patch_to_its_place(ws, tmp_path):
    ws.put(first=FIRST, far=FAR)
    write_files(tmp_path, {"my fix.diff": ON_FIRST, "misfit.patch": MISFIT, "bad.patch": "x", "far.patch": OTHER})
    assert "my-fix (conflict)" in ws.refuses("patch", "add", tmp_path / "my fix.diff", "--before", "first", code=1)
    assert "--off" in ws.refuses("patch", "add", tmp_path / "misfit.patch", code=1)
    assert "no unified diff" in ws.refuses("patch", "add", tmp_path / "bad.patch")
    assert "duplicate" in ws.refuses("patch", "add", tmp_path / "far.patch")
    assert "No such file" in ws.refuses("patch", "add", tmp_path / "gone.patch")
    assert "cannot name" in ws.refuses("patch", "add", tmp_path / "far.patch", "--name", "../x")
    write_files(ws.stack, {"draft.patch": "mine"})
    assert "draft.patch exists" in ws.refuses("patch", "add", tmp_path / "far.patch", "--name", "draft")
    ws.run("patch", "add", tmp_path / "my fix.diff", "--after", "first")
    ws.run("patch", "add", tmp_path / "misfit.patch", "--off")
    assert ws.series == "first.patch\nmy-fix.patch\nfar.patch\n#off misfit.patch\n"
    assert ws.run("patch", "show", "my-fix").stdout == ON_FIRST


def test_remove_keeps_comments_and_the_files(ws):
    ws.put(first=FIRST, on_first=ON_FIRST)
    write_files(ws.stack, {"series": "# top\nfirst.patch # why\non_first.patch\nlost.patch\n"})
    assert "needed by on_first" in ws.refuses("patch", "remove", "first")
    ws.run("patch", "remove", "first", "lost", "--cascade")
    assert ws.series == "# top\n# first: why\n"
    assert (ws.stack / "removed/first.patch").read_text() == FIRST
    assert not (ws.stack / "first.patch").exists()


def test_move_takes_a_patchs_comment_along_and_respects_dependencies(ws):
    ws.put(first=FIRST, on_first=ON_FIRST, far=FAR)
    write_files(ws.stack, {"series": "# top\nfirst.patch\non_first.patch\n# about far\nfar.patch\n"})
    assert "on_first needs first" in ws.refuses("patch", "move", "first", "--after", "far")
    assert "where to" in ws.refuses("patch", "move", "first")
    ws.run("patch", "move", "far", "--before", "first")
    assert ws.series == "# top\n# about far\nfar.patch\nfirst.patch\non_first.patch\n"


def test_an_edit_that_fails_halfway_is_undone(ws, tmp_path, monkeypatch):
    write = transaction.write_atomic

    def full_disk(path, data):
        if path.name == "series":
            raise OSError(28, "No space left on device")
        write(path, data)

    ws.put(first=FIRST)
    monkeypatch.setattr(transaction, "write_atomic", full_disk)
    assert "No space" in ws.refuses("patch", "add", write_files(tmp_path, {"o.patch": OTHER}) / "o.patch", code=3)
    assert "No space" in ws.refuses("patch", "remove", "first", code=3)


def test_edits_at_the_same_time_all_count(ws):
    def disable(name):
        with transaction.editing(ws.root, None) as stack:
            arrange.switch(stack, [name], enabled=False, cascade=False)

    ws.put(first=FIRST, far=FAR, other=OTHER)
    with ThreadPoolExecutor() as pool:
        list(pool.map(disable, ["first", "far", "other"]))
    assert set(ws.statuses().values()) == {"off"}


def test_quilt_pushes_our_series_to_the_same_files(ws, tmp_path):
    theirs = {
        "1.patch": "Prose.\n\n" + FIRST.replace("python/", "").replace("\n", "\r\n"),
        "2.patch": ON_FIRST.replace(" a/", " ").replace(" b/", " "),
        "3.patch.OLD": FAR,
        "4.patch": OTHER + diff("", "x = 1\n", "sglang/new.py"),
    }
    ws.run("patch", "import", write_files(tmp_path / "theirs", theirs))
    checkout = make_repository(tmp_path / "checkout")
    env = {"QUILT_PATCHES": str(ws.stack), "PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"}
    subprocess.run(["quilt", "--quiltrc=-", "push", "-a", "--fuzz=0"], cwd=checkout, env=env, check=True)
    files = ws.files()
    assert len(files) == 3
    assert {path: sha256((checkout / "python" / path).read_text()) for path in files} == files
