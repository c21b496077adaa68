"""Patches as people keep them: what `git apply` or `patch` takes, whole files, and an order in a script."""

import os
import random
import re
import subprocess

import pytest

from orchestrator.stack import build_release, open_stack
from tests.stack.kit import (
    BASE,
    FAR,
    FIRST,
    OTHER,
    A,
    B,
    diff,
    edited,
    git,
    make_repository,
    make_wheel,
    sha256,
    write_files,
)

INSTALLATIONS = (
    "/opt/venv/lib/python3.12/site-packages/",
    "a/usr/lib/python3/dist-packages/",
    "/sgl-workspace/sglang/python/",
)


def link(name, target):
    path = f"python/sglang/{name}"
    hunk = f"@@ -0,0 +1 @@\n+{target}\n\\ No newline at end of file\n"
    return f"diff --git a/{path} b/{path}\nnew file mode 120000\n--- /dev/null\n+++ b/{path}\n{hunk}"


def followed(package):
    """Each file as a program finds it, through links."""
    files = [os.path.join(top, name) for top, _, names in os.walk(package, followlinks=True) for name in names]
    return {os.path.relpath(path, package): open(path, "rb").read() for path in files}


def change_at_random(rng, package):
    files = sorted(path for path in package.rglob("*.py") if not path.is_symlink())
    links = sorted(path for path in package.rglob("*") if path.is_symlink())
    file, roll, number = rng.choice(files), rng.random(), rng.randrange(10**6)
    if roll < 0.2:
        (package / f"l{number}").symlink_to(rng.choice(["one", "two", str(file.relative_to(package))]))
    elif roll < 0.3 and links:
        rng.choice(links).unlink()
    elif roll < 0.45:
        (file.parent / f"n{number}.py").write_text(f"n = {number}\nm = 1\n\n\nk = 2\n")
    else:
        lines = file.read_text().splitlines(keepends=True)
        lines[rng.choice([at for at, line in enumerate(lines) if line.strip()])] = f"v = {number}\n"
        file.write_text("".join(lines))


def as_people_keep_it(rng, text):
    """The patch, and the command that takes it from the repository's root."""
    is_plain = text.count("diff --git") == 1 and "mode" not in text and "120000" not in text
    form = rng.choice(["doubled", *(["trimmed", "installed"] * 2 if is_plain else [])])
    if form == "trimmed":
        return re.sub(r"( \n)+\Z", "", text), ["patch", "-p1", "--fuzz=0"]
    if form == "installed":
        prefix = rng.choice(INSTALLATIONS)
        bare = re.sub(r"(?m)^(---|\+\+\+) [ab]/python/", rf"\1 {prefix}", text[text.index("--- ") :])
        return bare, ["patch", "--directory=python", f"-p{prefix.count('/')}", "--fuzz=0"]
    return re.sub(r"(?m)^diff --git .*\n(?=index)", lambda line: line[0] * rng.choice([1, 2]), text), ["git", "apply"]


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 150))])
def test_an_import_gives_what_git_apply_and_patch_give(ws, tmp_path, seed):
    rng = random.Random(seed)
    names = ("one/a.py", "one/b.py", "two/c.py")
    base = {f"sglang/{name}": "".join(f"{name[4]}{n} = 1\nw = {n}\n\n\n\n" for n in range(5)) for name in names}
    repository, plain = make_repository(tmp_path / "repo", base), make_repository(tmp_path / "plain", base)
    for number in range(10):
        before = git(repository, "write-tree").strip()
        for _ in range(rng.choice([1, 1, 3])):
            change_at_random(rng, repository / "python/sglang")
        git(repository, "add", "--all")
        if text := git(repository, "diff", "--cached", "--no-renames", before):
            text, command = as_people_keep_it(rng, text)
            write_files(tmp_path / "theirs", {f"{number}.patch": text})
            subprocess.run(command, cwd=plain, input=text, text=True, check=True, capture_output=True)

    ws.run("patch", "import", tmp_path / "theirs", "--stack", "new", "--base", make_wheel(tmp_path, base))
    built = build_release(open_stack(ws.root, "new")).tree()
    assert followed(built / "sglang") == followed(plain / "python/sglang")


@pytest.mark.parametrize(
    ("patches", "cause"),
    [
        ([link("l", "../../..")], "leads out of the package"),
        ([link("l", "/etc")], "leads out of the package"),
        ([link("srt/l", "../srt")], "a folder that holds it"),
        ([link("l", "nowhere")], "does not exist"),
        ([link("logo.bin", "srt")], "the name of something that exists"),
        ([link("l", "srt"), diff(A, edited(A, 3), "python/sglang/l/a.py")], "through the symlink"),
        ([diff(A, edited(A, 3), "/venv/site-packages/sglang/../../x.py", ("", ""))], "escapes the tree"),
        ([diff(A, edited(A, 3), "/venv/site-packages/torch/x.py", ("", ""))], "absolute path"),
    ],
)
def test_what_leaves_the_tree_stays_refused_and_the_rest_can_be_had(ws, tmp_path, patches, cause):
    theirs = write_files(tmp_path / "theirs", {f"{n}.patch": text for n, text in enumerate([OTHER, *patches])})
    said = ws.refuses("patch", "import", theirs)
    assert (cause in said, "--keep-going" in said) == (True, True)
    assert re.search(
        f"left out: .*{len(patches)}.patch.*{cause}", ws.run("patch", "import", theirs, "--keep-going").stdout
    )
    assert ws.series.split() == [f"{n}.patch" for n in range(len(patches))]
    ws.run("build")


def test_a_patch_that_lost_lines_that_were_not_blank_does_not_apply_and_says_why(ws):
    ws.put(cut=FAR.removesuffix(" a_33 = 33\n"))
    assert "its last hunk ends early" in ws.refuses("build", code=1)


@pytest.mark.parametrize("place", ["python/sglang/srt/", "sglang/srt/", "srt/", "", "x/site-packages/sglang/srt/"])
def test_whole_files_become_one_patch(ws, tmp_path, place):
    files = {f"{place}a.py": "\ufeff" + edited(A, 10).replace("\n", "\r\n"), f"{place}b.py": B, "Dockerfile": "FROM x"}
    said = ws.run("patch", "import", write_files(tmp_path / "mine", files)).stdout
    assert (ws.series, ws.files()) == ("mine.patch\n", {"sglang/srt/a.py": sha256(edited(A, 10))})
    assert ("Dockerfile (no file of SGLang's)" in said, "b.py (the stack has the same file)" in said) == (True, True)


def test_a_whole_file_is_laid_over_the_stack_and_a_doubtful_one_is_left_out(ws, tmp_path):
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {**BASE, 'sglang/other/b.py': B})}}}")
    ws.put(first=FIRST)
    files = {"a.py": edited(A, 10, 30), "b.py": "x = 1\n", "srt/new.py": "y = 1\n"}
    said = ws.run("patch", "import", write_files(tmp_path / "mine", files)).stdout
    assert "b.py (it could replace sglang/other/b.py or sglang/srt/b.py" in said
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10, 30)), "sglang/srt/new.py": sha256("y = 1\n")}


@pytest.mark.parametrize(
    "script",
    [
        'RUN git apply /p/c.patch\nRUN for each in b.patch a.patch; do \\\n  git apply "/p/$each"; \\\n done\n',
        "COPY a.patch b.patch c.patch d.patch /p/\nRUN for p in c b a; do patch -p1 <${p}.patch; done\n",
        'ALL=(\n  c.patch  # first\n  # d.patch\n  "b.patch"\n)\nALL+=(a.patch)\n'
        'for p in "${ALL[@]}"\ndo\n git apply $p\ndone\n',
        'ARG PATCHES="c b a"\nCOPY d.patch /p/\n'
        "RUN for p in $PATCHES; do git apply --check $p.patch && git apply $p.patch; done",
        "git apply --check a.patch d.patch\ngit apply c.patch d.patch b.patch\n"
        "git apply -R d.patch\ngit apply [a].patch",
        'one() { patch -p1 <"$1"; }\none c.patch\none b.patch || echo d.patch\ncat a.patch | git apply\n',
        "git apply /a/d/c.patch\r\ngit apply \\\r\n b.patch\r\nfor p in /p/a*.patch; do git apply $p; done\r\n",
    ],
)
def test_a_script_gives_the_order_through_loops_arrays_and_globs(ws, tmp_path, script):
    texts = {"a.patch": FIRST, "b.patch": FAR, "c.patch": OTHER, "d.patch": diff(B, edited(B, 2), "sglang/srt/b.py")}
    write_files(tmp_path, {"script": script})
    ws.run("patch", "import", write_files(tmp_path / "theirs", texts), "--order", tmp_path / "script")
    assert ws.series == "c.patch\nb.patch\na.patch\n#off d.patch\n"


def test_a_patch_that_the_script_applies_and_the_folder_lacks_is_named(ws, tmp_path):
    write_files(tmp_path, {"script": "git apply /p/a.patch\ngit apply /p/gone.patch\n", "theirs/a.patch": FIRST})
    said = ws.run("patch", "import", tmp_path / "theirs", "--order", tmp_path / "script").stdout
    assert "names gone.patch, which is not among the patches" in said


def test_two_whole_files_for_one_place_are_refused_and_the_folders_above_do_not_count(ws, tmp_path):
    mine = write_files(tmp_path / "srt/mine", {"a.py": edited(A, 10), "backup/srt/a.py": A, "srt/a.py.bak2": A})
    assert "a.py and backup/srt/a.py would both be sglang/srt/a.py" in ws.refuses("patch", "import", mine)
    (mine / "backup/srt/a.py").unlink()
    assert "a.py replaces sglang/srt/a.py" in ws.run("patch", "import", mine).stdout
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10))}


MARKERS, HUNK = FIRST[: FIRST.index("@@")], FIRST[FIRST.index("@@") :]
GIT_HEAD = "diff --git a/python/sglang/srt/a.py b/python/sglang/srt/a.py\nindex 1111111..2222222 100644\n"


@pytest.mark.parametrize(
    "head",
    [
        MARKERS * 2,
        GIT_HEAD * 2 + MARKERS,
        "--- /v/site-packages/sglang/srt/a.py\n+++ /tmp/new.py\n",
        "--- /tmp/old.py\n+++ /v/site-packages/sglang/srt/a.py\n",
    ],
)
def test_other_headers_that_people_have(ws, head):
    ws.put(first=head + HUNK)
    assert ws.files() == {"sglang/srt/a.py": sha256(edited(A, 10))}


def test_a_link_may_lead_to_a_link_and_an_import_tells_of_a_broken_file(ws, tmp_path):
    files = {"1.patch": link("l.py", "z.py") + link("z.py", "srt/a.py"), "2.patch": diff(B, "(\n", "sglang/srt/b.py")}
    assert "broken        2" in ws.run("patch", "import", write_files(tmp_path / "theirs", files)).stdout
    assert ws.files("--without", "2") == dict.fromkeys(["sglang/l.py", "sglang/z.py"], sha256(A))
