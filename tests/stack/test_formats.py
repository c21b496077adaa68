"""The files that people type: however they are saved, and however they are wrong."""

import pytest

from orchestrator.stack import open_stack
from orchestrator.stack.series import patchfile
from orchestrator.stack.series.listfile import MAX_PATCHES
from tests.stack.kit import FIRST, OTHER, A, diff, edited, make_wheel, sha256, snapshot, write_files

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last newline": lambda text: text.removesuffix("\n").encode(),
    "all at once": lambda text: f"\n{text}\n".replace("\n", " \r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_an_editors_habits_do_not_change_the_release(ws, save):
    spaced = diff("", "kept = 1 \n\nend = 2\n", "python/sglang/new.py")
    ws.put(first="Subject: One\nKind: kernel\nEnv: X=1\n\n" + FIRST + spaced, other=OTHER)
    clean = ws.json("patch", "check")
    for name, data in snapshot(ws.stack).items():
        (ws.stack / name).write_bytes(save(data.decode()))
    assert ws.json("patch", "check") == clean


def test_an_empty_context_line_may_lose_its_space(ws, tmp_path):
    old, new = "a = 1\n\nb = 2\n\nc = 3\n", "a = 1\n\nb = 0\n\nc = 3\n"
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {'sglang/srt/a.py': old})}}}")
    ws.put(stripped=diff(old, new).replace("\n \n", "\n\n"))
    assert ws.files() == {"sglang/srt/a.py": sha256(new)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a/sglang/srt/a.py", "b/sglang/srt/a.py"),
        ("python/sglang/srt/a.py", "python/sglang/srt/a.py"),
        ("sglang/srt/a.py.orig\t2026-01-02 03:04:05 +0000", "sglang/srt/a.py\t2026-01-02 03:04:06 +0000"),
        ("sglang.orig/python/sglang/srt/a.py", "sglang/python/sglang/srt/a.py"),
        ("./python/sglang/srt/a.py", "./python/sglang/srt/a.py.new"),
    ],
)
def test_paths_with_or_without_a_prefix(ws, old, new):
    ws.put(first=f"--- {old}\n+++ {new}\n" + FIRST.split("\n", 2)[2])
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10))}


@pytest.mark.parametrize("old", ["/dev/null", "a/sglang/n.py", "a/sglang/n.py\t1970-01-01 00:00:00.000000000 +0000"])
def test_each_way_in_which_a_bare_diff_makes_a_file(ws, old):
    ws.put(new=f"--- {old}\n+++ b/sglang/n.py\n@@ -0,0 +1 @@\n+x = 1\n")
    assert ws.files() == {"sglang/n.py": sha256("x = 1\n")}


SYMLINK = "diff --git a/python/sglang/l b/python/sglang/l\nnew file mode 120000\n" + diff("", "..\n", "python/sglang/l")
RENAME = "diff --git a/python/sglang/srt/a.py b/python/sglang/x\nrename from python/sglang/srt/a.py\nrename to ../x\n"
HEAD = "diff --git a/python/sglang/srt/a.py b/python/sglang/srt/a.py\nindex 1111111..2222222 100644\n"
CORRUPT = {
    "dot-dot": (diff("", "x\n", "python/sglang/../../../x.py"), "escapes the tree"),
    "absolute": (diff("", "x\n", "/python/sglang/x.py", ("", "")), "absolute path"),
    "symlink": (SYMLINK, "symlink"),
    "rename": (RENAME, "escapes the tree"),
    "git folder": (diff("", "x\n", "python/sglang/.git/config"), "escapes the tree"),
    "control character": (diff("", "x\n", "python/sglang/\x1b[2J.py"), "not a usable file name"),
    "empty": ("", "no unified diff"),
    "prose": ("<html>Not found</html>\n", "no unified diff"),
    "cut in a hunk": (FIRST[:-25], "ends within a hunk"),
    "cut in a header": (FIRST + "--- a/python/sglang/srt/b.py\n", "more lines than"),
    "cut after a header": (OTHER + HEAD, "are missing"),
    "uncounted line": (FIRST + "+extra = 1\n", "more lines than its header counts"),
    "missing line": (FIRST.replace(" a_8 = 8\n", "") + OTHER, "does not have the lines"),
    "headless hunk": ("@@ -1 +1 @@\n-a\n+b\n", "no file header"),
    "two names": (HEAD + OTHER, "name both"),
    "huge binary": (HEAD + "GIT binary patch\nliteral 9999999999\nzzz\n", "over the limit"),
    "misspelled key": ("Subject: x\nRequries: y\n\n" + FIRST, 'did you mean "Requires"?'),
    "shuffled key": ("Evn: X=1\n\n" + FIRST, 'did you mean "Env"?'),
    "kind": ("Kind: kernal\n\n" + FIRST, "not one of kernel"),
    "repeated key": ("Kind: kernel\nKind: other\n\n" + FIRST, "given twice"),
    "env": ("Env: JUST_A_NAME\n\n" + FIRST, "not NAME=VALUE"),
    "gpu": ("Gpu: Blackwell\n\n" + FIRST, "not a compute capability"),
    "pinned": ("Pinned: maybe\n\n" + FIRST, "neither yes nor no"),
}


@pytest.mark.parametrize(("text", "cause"), CORRUPT.values(), ids=CORRUPT)
def test_a_corrupt_or_escaping_patch_is_refused_by_name(ws, text, cause):
    ws.put(bad=text)
    said = ws.refuses("build")
    assert "bad.patch:" in said
    assert cause in said
    assert "\x1b" not in said


def test_a_corrupt_patch_that_is_off_does_no_harm_but_cannot_be_enabled(ws):
    ws.put(bad="nonsense\n", other=OTHER)
    ws.run("patch", "disable", "bad")
    assert ws.statuses() == {"bad": "off", "other": "applied"}
    assert "bad is corrupt" in ws.refuses("patch", "enable", "bad")


def test_the_header_is_read_in_full(ws):
    header = """\
Subject: [PATCH 1/2] A subject that
 is folded
kind: Kernel
Gpu: sm120, 10.0
Env: JSON={"a": "b c"}
Env: ONE=1 TWO='two words'
Pinned: yes
Check: python -m x --y "$z"
Author: someone

Request: prose may have colons.

"""
    ws.put(first=header + FIRST)
    parsed = open_stack(ws.root, None).patches[0].header
    assert (parsed.subject, parsed.kind, parsed.gpu) == ("A subject that is folded", "kernel", ("sm120", "sm100"))
    assert parsed.env == {"JSON": '{"a": "b c"}', "ONE": "1", "TWO": "two words"}
    assert (parsed.pinned, parsed.check) == (True, 'python -m x --y "$z"')


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("series", "first.patch\n#off first.patch\n", 'series:2: "first.patch" is a duplicate of line 1'),
        ("series", "# a\nfrist.patch\n", 'series:2: "frist.patch" does not exist\n  did you mean "first.patch"?'),
        ("series", "../other/first.patch\n", "escapes the stack's folder"),
        ("series", "first.patch -R\n", '"-R" after "first.patch"'),
        ("series", "".join(f"{n}.patch\n" for n in range(MAX_PATCHES + 1)), f"at most {MAX_PATCHES}"),
        ("first.patch", "Requires: frist\n\n" + FIRST, 'requires "frist", which is not in the series'),
        ("stack.yaml", "base: [", "not valid YAML"),
        ("stack.yaml", "", "must be a mapping"),
        ("stack.yaml", "bsae: {pypi: sglang==1.0}", 'did you mean "base"?'),
        ("stack.yaml", "base: {pypi: sglang>=1.0}", "must name one version"),
        ("stack.yaml", "base: {pypi: sglang==1.0, wheel: x.whl}", "exactly one of"),
        ("stack.yaml", "base: {git: x}", "base.ref is missing"),
        ("stack.yaml", "base: {git: x, ref: 1.10}", "put it in quotes"),
        ("stack.yaml", "base: {wheel: gone.whl}", "gone.whl: No such file"),
        ("stack.yaml", "base: {wheel: series}", "not a usable wheel"),
        ("stack.yaml", "format: 2\nbase: {pypi: sglang==1.0}", "has format 2"),
        ("stack.yaml", "base: {pypi: sglang==1.0}\ncomponents: {k: {}}", "need a git base"),
        ("stack.yaml", "base: {git: x, ref: y}\ncomponents: {k: {source: ../k}}", "within the repository"),
        ("stack.yaml", "base: {git: x, ref: y}\ncomponents: {k: {timeout: 1h}}", "number of seconds"),
        ("stack.lock", "pins: 3", "not a lock file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_stack_is_refused_with_the_cause(ws, file, text, cause):
    ws.put(first=FIRST)
    write_files(ws.stack, {file: text})
    assert cause in ws.refuses("build")


def test_a_comment_that_starts_with_off_is_a_comment(ws):
    ws.put(first=FIRST, other=OTHER)
    write_files(ws.stack, {"series": "#off the record, this works\nfirst.patch -p1 # why\n# off other.patch\n"})
    assert ws.statuses() == {"first": "applied", "other": "off"}


def test_a_patch_over_the_size_limit_is_refused(ws, monkeypatch):
    monkeypatch.setattr(patchfile, "MAX_PATCH_BYTES", len(FIRST) - 1)
    ws.put(first=FIRST)
    assert "over the limit" in ws.refuses("build")
