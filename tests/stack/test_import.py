"""Bringing in the patches that people have today."""

import email.message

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
    make_repository,
    sha256,
    snapshot,
    write_files,
)

BOTH = {"sglang/srt/a.py": sha256(edited(A, 10, 12))}


@pytest.fixture
def theirs(tmp_path):
    return lambda files: write_files(tmp_path / "theirs", files)


@pytest.fixture
def repository(tmp_path):
    folder = make_repository(tmp_path / "repo")
    commit(folder, "Zero the tenth\n\nBecause of naïveté.\n\nKind: kernel", {"python/sglang/srt/a.py": edited(A, 10)})
    commit(folder, "And the twelfth, too", {"python/sglang/srt/a.py": edited(A, 10, 12)})
    return folder


def test_a_folder_comes_in_as_it_is_into_a_new_stack(ws, theirs):
    folder = theirs(
        {
            "2-first.patch": "Why we need it.\n\n" + FIRST,
            "2-first.patch.SUPERSEDED": MISFIT,
            "10-on-first.diff": ON_FIRST,
            "11-far.patch.CANDIDATE": FAR,
            "11-far.patch.md": "Notes.",
            "README.md": "Hello",
            "attic/old.patch": OTHER,
        }
    )
    before = snapshot(folder)
    said = ws.run("patch", "import", folder, "--stack", "new", "--base", ws.wheel).stdout
    for left_out in ("README.md", "11-far.patch.md", "attic (a subfolder, with 1 patch files)"):
        assert f"left out: {left_out}" in said
    assert list(ws.statuses("--stack", "new").items()) == [
        ("2-first", "applied"),
        ("2-first-SUPERSEDED", "off"),
        ("10-on-first", "applied"),
        ("11-far", "off"),
    ]
    assert (ws.root / "patches/new/2-first.patch").read_bytes() == before["2-first.patch"]
    assert ws.json("patch", "list", "--stack", "new")["patches"][0]["subject"] == "Why we need it."
    assert snapshot(folder) == before


def test_numbered_subfolders_are_read_when_no_patch_lies_above_them(ws, theirs):
    ws.run("patch", "import", theirs({"2-first/fix.patch": FIRST, "10-next/fix.patch": ON_FIRST, "README": ""}))
    assert ws.series == "2-first-fix.patch\n10-next-fix.patch\n"


def test_a_folder_under_patches_becomes_a_stack_where_it_lies(ws):
    folder = write_files(ws.root / "patches/mine", {"1.patch": FIRST, "2.patch": ON_FIRST})
    ws.run("patch", "import", folder, "--stack", "mine", "--base", ws.wheel)
    assert ws.files("--stack", "mine") == BOTH


def test_when_name_order_fails_the_order_that_applies_is_taken_and_told(ws, theirs):
    said = ws.run("patch", "import", theirs({"1.patch": ON_FIRST, "2.patch": FIRST, "3.patch": OTHER})).stdout
    assert "this order instead: 2, 1, 3" in said
    assert ws.series == "2.patch\n1.patch\n3.patch\n"


def test_the_order_may_live_in_a_dockerfile(ws, theirs):
    dockerfile = "COPY a.patch b.patch c.patch /p/\nRUN git apply /p/c.patch\n"
    dockerfile += "# RUN git apply /p/b.patch\nRUN patch -p1 </p/a.patch\n"
    folder = theirs({"a.patch": ON_FIRST, "b.patch": FAR, "c.patch": FIRST, "Dockerfile": dockerfile})
    assert 'names "d"' in ws.refuses("patch", "import", folder, "--order", "c,d")
    assert "b: off" in ws.run("patch", "import", folder, "--order", folder / "Dockerfile").stdout
    assert ws.series == "c.patch\na.patch\n#off b.patch\n"


def test_a_stack_that_does_not_apply_is_imported_with_its_problems(ws, theirs):
    said = ws.run("patch", "import", theirs({"1.patch": MISFIT, "2.patch": OTHER})).stdout
    assert "hunk 1 of 1" in said
    assert ws.statuses(code=1) == {"1": "conflict", "2": "applied"}


def test_a_quilt_series_keeps_its_order_comments_and_strip_levels(ws, theirs):
    folder = theirs(
        {
            "series": "# Fixes\nz/first.diff -p2 # urgent\na.patch\n#far.patch\n",
            "z/first.diff": diff(A, edited(A, 10), prefixes=("x/y/", "x/y/")),
            "a.patch": ON_FIRST,
            "far.patch": FAR,
            "stray.patch": OTHER,
        }
    )
    assert "left out: stray.patch" in ws.run("patch", "import", folder).stdout
    assert ws.series == "# Fixes\nfirst.patch # urgent\na.patch\n#off far.patch\n"
    assert ws.files() == BOTH


def test_an_stgit_export(ws, theirs):
    above = "Zero the tenth\n\nFrom: test <test>\n\nWhy.\n---\n python/sglang/srt/a.py |    2 +-\n\n"
    series = "# This series applies on Git commit 0123abc\nzero\nmore\n"
    ws.run("patch", "import", theirs({"series": series, "zero": above + FIRST, "more": ON_FIRST}))
    assert [(row["name"], row["subject"]) for row in ws.json("patch", "list")["patches"]] == [
        ("zero", "Zero the tenth"),
        ("more", ""),
    ]
    assert ws.files() == BOTH


@pytest.mark.parametrize("form", ["mailbox", "attachments", "range", "range with @"])
def test_commits_keep_their_names_and_descriptions(ws, repository, theirs, form):
    if form.startswith("range"):
        source = [f"{repository}@v1.0..main"] if "@" in form else ["v1.0..HEAD", "--repo", repository]
    else:
        options = ["--attach"] if form == "attachments" else []
        source = [theirs({"m": git(repository, "format-patch", "--stdout", "--cover-letter", *options, "v1.0")}) / "m"]
    ws.run("patch", "import", *source)
    rows = [(row["name"], row["subject"], row["kind"]) for row in ws.json("patch", "list")["patches"]]
    assert rows == [
        ("zero-the-tenth", "Zero the tenth", "kernel"),
        ("and-the-twelfth-too", "And the twelfth, too", "other"),
    ]
    assert "Because of naïveté." in ws.run("patch", "show", "zero-the-tenth").stdout
    assert ws.files() == BOTH


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
def test_mail_that_a_server_has_encoded(ws, theirs, encoding):
    mail = email.message.EmailMessage()
    mail["Subject"] = "[PATCH] Café"
    mail.set_content(OTHER, cte=encoding)
    ws.run("patch", "import", theirs({"m.mbox": f"From x Mon Sep 17 00:00:00 2001\n{mail.as_string()}"}) / "m.mbox")
    assert ws.statuses() == {"café": "applied"}
    assert ws.files() == {"sglang/srt/b.py": sha256(edited(B, 20))}


def test_prose_that_looks_like_a_header_is_kept_as_prose(ws, theirs):
    said = ws.run("patch", "import", theirs({"1.patch": "Requires: CUDA 12.8\nGPU: RTX PRO 6000\n\n" + FIRST})).stdout
    assert said.count("kept as prose") == 2
    assert "> Requires: CUDA 12.8" in ws.run("patch", "show", "1").stdout


def test_importing_twice_changes_nothing_and_never_overwrites(ws, theirs):
    ws.run("patch", "import", theirs({"1.patch": FIRST}))
    assert "has it already" in ws.run("patch", "import", theirs({})).stdout
    assert ws.series == "1.patch\n"
    assert "duplicate" in ws.refuses("patch", "import", theirs({"1.patch": OTHER}))
    assert "is based on" in ws.refuses("patch", "import", theirs({}), "--base", "sglang==9")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"1.patch": FIRST, "2.patch": FAR[:-20]}, "2 is corrupt"),
        ({"1.patch": diff("", "x\n", "../x")}, "escapes the tree"),
        ({"1.patch": "Requires: 2\n" + FIRST, "2.patch": "Requires: 1\n" + FAR}, "cycle"),
        ({"series": "gone.patch\n"}, '"gone.patch" does not exist'),
        ({"README": "x"}, "no patches"),
    ],
)
def test_a_refused_import_leaves_no_stack_behind(ws, theirs, files, cause):
    assert cause in ws.refuses("patch", "import", theirs(files), "--stack", "new", "--base", ws.wheel)
    assert not (ws.root / "patches/new").exists()


def test_bad_arguments_are_named(ws, theirs, repository):
    folder = theirs({"1.patch": FIRST})
    assert "needs a base" in ws.refuses("patch", "import", folder, "--stack", "new")
    assert "is not a base" in ws.refuses("patch", "import", folder, "--stack", "new", "--base", "latest")
    assert "cannot name a stack" in ws.refuses("patch", "import", folder, "--stack", "../x", "--base", ws.wheel)
    assert "does not exist" in ws.refuses("patch", "import", "../nowhere")
    assert "not a commit range" in ws.refuses("patch", "import", "v9..HEAD", "--repo", repository)
    write_files(ws.root / "patches/half", {"series": "mine.patch\n"})
    assert "series of its own" in ws.refuses("patch", "import", folder, "--stack", "half", "--base", ws.wheel)
