"""How a series applies, and what is said when it does not."""

import os

import pytest

from orchestrator.stack.applying.applier import is_only_an_offset
from tests.stack.kit import (
    BASE,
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
    make_wheel,
    numbered,
    sha256,
    write_files,
)


def test_one_pass_gives_every_patch_its_status(ws):
    theirs = edited(edited(A, 9, to="'elsewhere'"), 10)
    ws.put(
        misfit=MISFIT,
        on_misfit=diff(theirs, edited(theirs, 12)),
        declared="Requires: on_misfit\n\n" + diff(B, edited(B, 5), "python/sglang/srt/b.py"),
        taken=diff(edited(A, 20), A),
        kernel=diff("old\n", "new\n", "sgl-kernel/csrc/a.cu"),
        cut=FAR[:-30],
        fine=OTHER,
        idle=FAR,
    )
    assert ws.statuses("--without", "idle", code=1) == {
        "misfit": "conflict",
        "on_misfit": "blocked",
        "declared": "blocked",
        "taken": "upstreamed",
        "kernel": "outside-base",
        "cut": "corrupt",
        "fine": "applied",
        "idle": "off",
    }


def test_a_conflict_shows_the_file_the_hunk_and_the_nearest_text(ws):
    ws.put(misfit=MISFIT)
    for said in (ws.run("patch", "check", code=1).stdout, ws.refuses("build", code=1)):
        assert "sglang/srt/a.py: hunk 1 of 1" in said
        assert " a_9 = 'elsewhere'" in said
        assert "!     9 a_9 = 9" in said


def test_a_patch_is_applied_wholly_or_not_at_all(ws):
    ws.put(half=OTHER + MISFIT, far=FAR)
    result = ws.json("patch", "check", code=1)
    assert (result["release"], result["files"]) == (None, {"sglang/srt/a.py": sha256(edited(A, 30))})


def test_a_patch_that_is_half_there_is_a_conflict_and_not_upstreamed(ws):
    ws.put(half=diff(edited(A, 20), A) + OTHER)
    assert ws.statuses(code=1) == {"half": "conflict"}


def test_an_upstreamed_patch_stops_a_build_but_blocks_nothing(ws):
    ws.put(taken=diff(edited(A, 20), A), user="Requires: taken\n\n" + OTHER)
    assert ws.statuses(code=1)["user"] == "applied"
    assert "taken (upstreamed)" in ws.refuses("build", code=1)


def test_offsets_are_reported(ws):
    shifted = numbered("x", 5) + A
    ws.put(moved=diff(shifted, edited(shifted, 25)))
    (note,) = [line for line in ws.run("build").stderr.splitlines() if "offset -5 lines" in line]
    assert is_only_an_offset(note)


def test_a_hunk_that_matches_twice_is_called_ambiguous_and_lands_once(ws, tmp_path):
    block = numbered("same", 9)
    twice = A + block + B + block + A
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {'sglang/srt/a.py': twice})}}}")
    ws.put(twin=diff(twice, edited(twice, 94)))
    assert "ambiguous: it applied at line 91, and also matches line 42" in ws.run("patch", "check").stdout
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(twice, 94))}
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {'sglang/srt/a.py': edited(twice, 94)})}}}")
    (note,) = [line for line in ws.run("patch", "check").stdout.splitlines() if "may have hit a look-alike" in line]
    assert not is_only_an_offset(note)


def test_a_hunk_without_context_is_not_put_at_the_end_of_the_file(ws):
    ws.put(bare="--- a/python/sglang/srt/a.py\n+++ b/python/sglang/srt/a.py\n@@ -5,0 +6 @@\n+x = 1\n")
    assert "no context lines" in ws.refuses("build", code=1)


@pytest.mark.parametrize("path", ["test/srt/test_a.py", "benchmark/b.py", "docs/a.md", "python/sglang/test/gone.py"])
def test_tests_and_docs_are_skipped_aloud(ws, path):
    extra = diff("old\n", "new\n", path)
    ws.put(mixed=FIRST + extra)
    assert f"skipped, as tests, benchmarks or docs outside the base: {path}" in ws.run("build").stderr
    ws.put(hollow=extra)
    assert ws.statuses(code=1) == {"hollow": "outside-base"}


@pytest.mark.parametrize("path", ["sgl-kernel/csrc/a.cu", "python/pyproject.toml", "python/sglang/kernels/aot/a.cu"])
def test_other_files_outside_the_wheel_are_refused_with_the_way_out(ws, path):
    ws.put(mixed=FIRST + diff("", "new\n", path))
    said = ws.refuses("build", code=1)
    assert path in said
    assert "git base" in said


def test_new_deleted_renamed_copied_and_binary_files_and_modes(ws, tmp_path):
    repository = make_repository(tmp_path / "repo")
    package = repository / "python/sglang"
    (package / "srt/b.py").rename(package / "srt/naïve name.py")
    (package / "__init__.py").chmod(0o755)
    write_files(package, {"srt/copy.py": edited(A, 3), "srt/a.py": edited(A, 30), "logo.bin": "\0new", "empty.py": ""})
    write_files(package, {"dos.txt": "one\r\ntwo \r\nno end"})
    git(repository, "add", "--all")
    gone = diff(edited(A, 30), "")
    ws.put(everything=git(repository, "diff", "--cached", "--binary", "-C"), gone=gone)
    assert ws.files() == {
        "sglang/__init__.py": sha256(""),
        "sglang/dos.txt": sha256("one\r\ntwo \r\nno end"),
        "sglang/empty.py": sha256(""),
        "sglang/logo.bin": sha256("\0new"),
        "sglang/srt/a.py": None,
        "sglang/srt/b.py": None,
        "sglang/srt/copy.py": sha256(edited(A, 3)),
        "sglang/srt/naïve name.py": sha256(B),
    }
    from orchestrator.stack import build_release, open_stack

    tree = build_release(open_stack(ws.root, None)).tree()
    assert os.access(tree / "sglang/__init__.py", os.X_OK)
    assert not (tree / "sglang/srt/a.py").exists()


def test_a_binary_patch_is_held_to_its_old_contents_and_needs_its_data(ws, tmp_path):
    repository = make_repository(tmp_path / "repo", BASE | {"sglang/logo.bin": "\0another"})
    write_files(repository, {"python/sglang/logo.bin": "\0new"})
    ws.put(foreign=git(repository, "diff", "--binary"))
    assert ws.statuses(code=1) == {"foreign": "conflict"}
    ws.put(dataless=git(repository, "diff"))
    assert "git diff --binary" in ws.refuses("build")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (diff("", "x\n"), "the patch creates it, but it exists"),
        (diff(A, edited(A, 3), "python/sglang/srt/gone.py"), "no such file"),
        (diff("", "x\n", "python/sglang/srt/a.py/inner.py"), "sglang/srt/a.py is in its way"),
        (diff("", "x\n", "python/sglang/srt"), "sglang/srt/a.py is in its way"),
        ("diff --git a/python/sglang/srt/a.py b/python/sglang/srt/a.py\ndeleted file mode 100644\n", "holds more"),
    ],
)
def test_files_must_be_where_the_patch_expects_them(ws, text, cause):
    ws.put(odd=text)
    assert cause in ws.refuses("build", code=1)


def test_one_file_may_hold_several_commits(ws):
    ws.put(both=FIRST + "\nSubject: the second\n\n" + ON_FIRST)
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10, 12))}


def test_check_warns_of_a_new_file_that_does_not_compile_and_of_files_that_the_series_forgot(ws):
    ws.put(new=diff("", "x = (\n", "python/sglang/template.py"))
    (ws.stack / "forgotten.patch").write_text(OTHER)
    said = ws.run("patch", "check").stderr
    assert "sglang/template.py does not compile after new" in said
    assert "forgotten.patch is not in the series" in said


def test_a_file_that_compiled_and_no_longer_does_fails_the_patch_that_broke_it(ws):
    broken = edited(A, 10, to="(")
    ws.put(far=FAR, opens=diff(A, broken), later=diff(broken, edited(broken, 20)))
    assert ws.statuses(code=1) == {"far": "applied", "opens": "broken", "later": "applied"}
    assert "sglang/srt/a.py does not compile: line 10" in ws.refuses("build", code=1)
    ws.put(opens=diff(A, broken), closes=diff(broken, edited(broken, 10, to="()")))
    ws.run("build")


def test_a_rebase_that_applies_cleanly_and_does_not_compile_fails(ws, tmp_path):
    call = "f(\n" + "".join(f"    a{number}=1,\n" for number in range(12)) + ")\n"
    old, new = (
        make_wheel(tmp_path, {"sglang/srt/a.py": text}, version)
        for text, version in ((call, "2"), (call.replace("a11", "mine"), "3"))
    )
    ws.rebased_by_hand(f"base: {{wheel: {old}}}")
    ws.put(mine=diff(call, call.replace("    a1=1,\n", "    a1=1,\n    mine=2,\n")))
    for options in (["--dry-run"], []):
        ledger = ws.json("patch", "rebase", new, *options, code=1)
        (row,) = ledger["patches"]
        assert (ledger["release"], row["status"], "argument repeated" in row["cause"]) == (None, "broken", True)
    ws.run("build", code=1)
