"""`patch edit` and `patch refresh`, on real git."""

from pathlib import Path

import pytest

from tests.stack.kit import (
    FAR,
    FIRST,
    MISFIT,
    ON_FIRST,
    OTHER,
    A,
    B,
    commit,
    diff,
    edited,
    git,
    sha256,
    snapshot,
    write_files,
)

A_PY, B_PY = "python/sglang/srt/a.py", "python/sglang/srt/b.py"
TESTS = diff("old\n", "new\n", "test/test_a.py")


@pytest.fixture(autouse=True)
def _stack(ws):
    ws.put(first="Subject: One\nEnv: X=1\n\nWhy.\n\n" + FIRST + TESTS, on_first=ON_FIRST, far=FAR.replace("\n", "\r\n"))
    write_files(ws.stack, {"series": "# top\n" + ws.series})


def edit(ws, *arguments):
    return Path(ws.run("patch", "edit", *arguments).stdout.strip())


def changed_by(ws, *arguments):
    before = snapshot(ws.stack)
    ws.run(*arguments)
    return {name for name, data in snapshot(ws.stack).items() if before.get(name) != data}


def test_there_is_one_commit_for_each_patch_and_an_idle_refresh_writes_nothing(ws):
    assert git(edit(ws), "log", "--format=%s").splitlines() == ["far", "on_first", "One", "sglang 1.0"]
    assert changed_by(ws, "patch", "refresh") == set()


def test_only_the_edited_patch_is_rewritten_and_it_keeps_its_header_and_tests(ws, monkeypatch):
    work = edit(ws, "first")
    assert (work / A_PY).read_text() == edited(A, 10)
    write_files(work, {A_PY: "top = 0\n" + edited(A, 10), "python/sglang/new.py": "x = 1\n"})
    monkeypatch.chdir(work / "python")
    assert changed_by(ws, "patch", "refresh") == {"first.patch"}
    monkeypatch.chdir(ws.root)
    text = (ws.stack / "first.patch").read_text()
    assert text.startswith("Subject: One\nEnv: X=1\n\nWhy.\n")
    assert "test/test_a.py" in text
    assert ws.files() == {
        "sglang/new.py": sha256("x = 1\n"),
        "sglang/srt/a.py": sha256("top = 0\n" + edited(A, 10, 12, 30)),
    }


def test_a_new_commit_becomes_a_patch_once(ws):
    commit(edit(ws), "Mend b\n\nKind: kernel", {B_PY: edited(B, 20)})
    assert changed_by(ws, "patch", "refresh") == {"mend-b.patch", "series"}
    assert changed_by(ws, "patch", "refresh") == set()
    assert ws.json("patch", "list")["patches"][-1]["kind"] == "kernel"


def test_reordered_dropped_and_reworded_commits(ws):
    work = edit(ws)
    far, _, first, root = git(work, "rev-list", "HEAD").split()
    git(work, "reset", "--hard", root)
    git(work, "cherry-pick", far, first)
    git(work, "commit", "--amend", "-m", "Better\n\nKind: kernel")
    assert changed_by(ws, "patch", "refresh") == {"first.patch", "series"}
    assert ws.series == "# top\nfar.patch\nfirst.patch\n#off on_first.patch\n"
    assert (ws.stack / "first.patch").read_text().startswith("Subject: Better\nEnv: X=1\nKind: kernel\n\ndiff")


def test_uncommitted_work_is_never_discarded(ws):
    work = write_files(edit(ws), {B_PY: edited(B, 20)})
    assert B_PY in ws.refuses("patch", "refresh")
    assert "not written back" in ws.refuses("patch", "edit", "first")
    assert "not written back" in ws.refuses("patch", "rebase", ws.wheel)
    assert edit(ws) == work
    assert (work / B_PY).read_text() == edited(B, 20)
    assert changed_by(ws, "patch", "refresh", "on_first") == {"on_first.patch"}
    assert ws.files()["sglang/srt/b.py"] == sha256(edited(B, 20))


def test_reset_keeps_the_work_on_a_branch(ws):
    work = write_files(edit(ws), {"python/sglang/draft.py": "mine\n"})
    branch = ws.run("patch", "edit", "--reset").stderr.splitlines()[0].split()[-1]
    assert not (work / "python/sglang/draft.py").exists()
    assert git(work, "show", f"{branch}:python/sglang/draft.py") == "mine\n"


def test_a_patch_edited_to_nothing_is_disabled(ws):
    write_files(edit(ws, "far"), {A_PY: edited(A, 10, 12)})
    assert changed_by(ws, "patch", "refresh") == {"series"}
    assert ws.statuses()["far"] == "off"


def test_an_edit_that_breaks_a_later_patch_stops_until_it_is_resolved(ws):
    work = write_files(edit(ws, "first"), {A_PY: edited(edited(A, 10), 12, to="0")})
    assert "on_first no longer applies" in ws.refuses("patch", "refresh", code=1)
    assert "conflict markers" in ws.refuses("patch", "refresh", code=1)
    write_files(work, {A_PY: edited(A, 10, 12)})
    assert changed_by(ws, "patch", "refresh") == {"first.patch", "on_first.patch"}
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10, 12, 30))}


def test_a_patch_that_does_not_apply_can_be_mended(ws):
    ws.put(misfit=MISFIT + OTHER, far=FAR)
    assert "misfit has no commit" in ws.run("patch", "edit").stderr
    work = edit(ws, "misfit")
    assert "a.py.rej" in ws.refuses("patch", "refresh", code=1)
    (write_files(work, {A_PY: edited(A, 10)}) / f"{A_PY}.rej").unlink()
    assert changed_by(ws, "patch", "refresh") == {"misfit.patch"}
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10, 30)), "sglang/srt/b.py": sha256(edited(B, 20))}


def test_a_patch_that_is_off_can_be_edited_and_stays_off(ws):
    ws.run("patch", "disable", "far")
    write_files(edit(ws, "far"), {A_PY: edited(A, 10, 12, 31)})
    assert changed_by(ws, "patch", "refresh") == {"far.patch"}
    assert ws.files("--with", "far") == {"sglang/srt/a.py": sha256(edited(A, 10, 12, 31))}


def test_refresh_does_not_overwrite_a_patch_that_changed_meanwhile(ws):
    write_files(edit(ws, "far"), {B_PY: edited(B, 5)})
    write_files(ws.stack, {"far.patch": OTHER})
    assert "far changed in patches/s since" in ws.refuses("patch", "refresh")


def test_what_no_release_could_hold_is_refused_and_stays_in_the_work_tree(ws):
    work = write_files(edit(ws, "far"), {"sgl-kernel/a.cu": "x\n"})
    assert "outside-base" in ws.refuses("patch", "refresh", code=1)
    (work / "python/sglang/link").symlink_to("srt")
    git(work, "rm", "--quiet", "sgl-kernel/a.cu")
    assert "symlink" in ws.refuses("patch", "refresh", "far")
    assert (work / "python/sglang/link").is_symlink()


def test_a_branch_that_is_no_series_is_refused(ws):
    assert "no work tree" in ws.refuses("patch", "refresh")
    work = edit(ws)
    git(work, "checkout", "--quiet", "-b", "side", "HEAD~")
    commit(work, "Side", {B_PY: edited(B, 5)})
    git(work, "merge", "--no-commit", "stack")
    assert "under way" in ws.refuses("patch", "refresh")
    git(work, "commit", "--no-edit")
    assert "has a merge" in ws.refuses("patch", "refresh")
    git(work, "checkout", "--quiet", "--orphan", "lost")
    git(work, "commit", "-m", "Lost")
    assert "no longer starts at the base" in ws.refuses("patch", "refresh")


def test_a_folder_of_someone_elses_is_not_taken_for_the_work_tree(ws):
    write_files(ws.root / ".work/s", {"notes": "mine"})
    assert "is not empty" in ws.refuses("patch", "edit")
