"""`patch rebase`: the ledger, and the real thing."""

from pathlib import Path

import pytest

from orchestrator import workspace
from tests.stack.kit import (
    BASE,
    FAR,
    FIRST,
    ON_FIRST,
    OTHER,
    A,
    B,
    diff,
    edited,
    git,
    make_wheel,
    numbered,
    sha256,
    snapshot,
    write_files,
)

A_PY = "python/sglang/srt/a.py"


def new_base(tmp_path, **texts):
    files = BASE | {f"sglang/srt/{name}.py": text for name, text in texts.items()}
    return make_wheel(tmp_path, {name: text for name, text in files.items() if text is not None}, "2.0")


def verdicts(result):
    return {row["name"]: row["verdict"] for row in result["patches"]}


def test_the_ledger_has_every_verdict_and_changes_nothing(ws, tmp_path):
    old = {name: numbered(name) for name in ("same", "shift", "near", "taken", "gone", "renamed")}
    wheel = make_wheel(tmp_path, BASE | {f"sglang/srt/{name}.py": text for name, text in old.items()})
    ws.rebased_by_hand(f"base: {{wheel: {wheel}}}")
    patches = {name: diff(text, edited(text, 10), f"python/sglang/srt/{name}.py") for name, text in old.items()}
    ws.put(first=FIRST, on_first=ON_FIRST, **patches, other=OTHER)
    ws.run("patch", "disable", "other")
    new = new_base(
        tmp_path,
        a=edited(A, 10, to="0"),
        same=old["same"],
        shift=B + old["shift"],
        near=edited(old["near"], 12, to="0"),
        taken=edited(old["taken"], 10),
        elsewhere=old["renamed"],
    )
    before = snapshot(ws.root)
    result = ws.json("patch", "rebase", new, "--dry-run", code=1)
    assert [(row["name"], row["verdict"], row["status"]) for row in result["patches"]] == [
        ("first", "conflict", "conflict"),
        ("on_first", "blocked", "blocked"),
        ("same", "clean", "applied"),
        ("shift", "moved", "applied"),
        ("near", "merged", "applied"),
        ("taken", "upstreamed", "upstreamed"),
        ("gone", "file-gone", "conflict"),
        ("renamed", "merged", "applied"),
        ("other", "off", "off"),
    ]
    assert "a_10 = 0" in result["patches"][0]["detail"]
    assert result["files"]["sglang/srt/elsewhere.py"] == sha256(edited(old["renamed"], 10))
    assert result["release"] is None
    assert snapshot(ws.root) == before


def test_a_rebase_rewrites_what_it_must_and_gives_the_release_that_the_ledger_promised(ws, tmp_path):
    ws.rebased_by_hand(f"# ours\nbase:\n  wheel: {ws.wheel}  # why\n# end\n")
    c = diff("", "c = 1\n", "python/sglang/c.py")
    ws.put(first="Subject: One\n\n" + FIRST, other="Env: X=1\n\n" + OTHER, far="Requires: other\n\n" + FAR, c=c)
    new = new_base(tmp_path, a="top = 0\n" + edited(A, 12, to="0"), b=edited(B, 20))
    promised = ws.json("patch", "rebase", new, "--dry-run")
    assert "no longer sets X" in promised["patches"][1]["detail"]
    assert ws.json("patch", "rebase", new) == promised
    assert ws.series == "first.patch\n#off other.patch\nfar.patch\nc.patch\n"
    assert (ws.stack / "stack.yaml").read_text() == f'# ours\nbase:\n  wheel: "{new}"  # why\n# end\n'
    assert (ws.stack / "c.patch").read_text() == c
    assert (ws.stack / "first.patch").read_text().startswith("Subject: One\n")
    assert new.name in (ws.stack / "stack.lock").read_text()
    checked = ws.json("patch", "check")
    assert checked["release"] == promised["release"]
    assert checked["files"]["sglang/srt/a.py"] == sha256("top = 0\n" + edited(edited(A, 12, to="0"), 10, 30))
    assert not any(row["notes"] for row in checked["patches"])


def test_a_fix_that_upstream_took_is_not_applied_again_to_a_look_alike(ws, tmp_path):
    twice = A + numbered("same", 9) + B + numbered("same", 9) + A
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, {'sglang/srt/a.py': twice})}}}")
    ws.put(twin=diff(twice, edited(twice, 94)))
    result = ws.json("patch", "rebase", new_base(tmp_path, a=edited(twice, 94)), "--dry-run")
    assert (verdicts(result), result["files"]) == ({"twin": "upstreamed"}, {})


def test_a_patch_that_was_made_for_the_new_base_applies_there(ws, tmp_path):
    ws.put(on_first=ON_FIRST + diff("", "ignored by git\n", "python/sglang/table.orig"))
    assert verdicts(ws.json("patch", "rebase", new_base(tmp_path, a=edited(A, 10)))) == {"on_first": "clean"}
    assert "sglang/table.orig" in ws.files()


@pytest.fixture
def stopped(ws, tmp_path):
    """The work tree of a rebase that has stopped at the first of three patches."""
    ws.put(first=FIRST, on_first=ON_FIRST, other=OTHER)
    before = snapshot(ws.stack)
    result = ws.json("patch", "rebase", new_base(tmp_path, a=edited(A, 10, to="0")), code=1)
    assert snapshot(ws.stack) == before
    return Path(result["work_tree"])


def test_a_conflict_is_resolved_in_the_work_tree(ws, stopped):
    assert "conflict markers" in ws.refuses("patch", "rebase", "--continue", code=1)
    git(stopped, "commit", "--all", "-m", "Hasty")
    assert "conflict markers" in ws.refuses("patch", "rebase", "--continue", code=1)
    assert "under way" in ws.refuses("patch", "refresh")
    write_files(stopped, {A_PY: edited(A, 10)})
    assert verdicts(ws.json("patch", "rebase", "--continue")) == {
        "first": "resolved",
        "on_first": "clean",
        "other": "clean",
    }
    assert ws.json("build")["base"] == "2.0"
    assert ws.files()["sglang/srt/a.py"] == sha256(edited(A, 10, 12))


def test_abort_leaves_the_stack_and_keeps_the_work(ws, stopped):
    write_files(stopped, {A_PY: "half done\n"})
    branch = ws.refuses("patch", "rebase", "--abort", code=0).split()[-1]
    assert git(stopped, "show", f"{branch}:{A_PY}") == "half done\n"
    assert "no rebase" in ws.refuses("patch", "rebase", "--continue")
    assert ws.json("build")["base"] == "1.0"


def test_skip_disables_the_patch_and_what_needs_it(ws, stopped):
    ws.run("patch", "rebase", "--skip")
    assert ws.statuses() == {"first": "off", "on_first": "off", "other": "applied"}


def test_the_new_base_may_not_change_halfway(ws, stopped, tmp_path):
    new_base(tmp_path, a="")
    assert "changed since the rebase began" in ws.refuses("patch", "rebase", "--skip")


def test_a_file_that_is_gone_does_not_come_back_unasked(ws, tmp_path):
    ws.put(both=FIRST + OTHER)
    result = ws.json("patch", "rebase", new_base(tmp_path, a=None, **{"v2/a": "rewritten = 1\n"}), code=1)
    assert "sglang/srt/v2/a.py" in result["patches"][0]["detail"]
    work = Path(result["work_tree"])
    assert "git rm" in ws.refuses("patch", "rebase", "--continue", code=1)
    (work / A_PY).unlink()
    assert ws.json("patch", "rebase", "--continue")["files"] == {"sglang/srt/b.py": sha256(edited(B, 20))}


def test_the_ledger_names_settings_that_are_dropped_or_have_a_new_default(ws, tmp_path, monkeypatch):
    def sources(variables, flags):
        environ = "class Envs:\n" + "".join(f"    {name} = EnvInt({value})\n" for name, value in variables.items())
        arguments = "".join(f"parser.add_argument('{flag}', default={value})\n" for flag, value in flags.items())
        return {"sglang/srt/environ.py": environ, "sglang/srt/server_args.py": arguments}

    old = sources({"SGLANG_A": 1, "SGLANG_B": 1, "SGLANG_C": 1, "SGLANG_D": 1, "SGLANG_P": 1}, {"--x": 1, "--y": 1})
    new = sources({"SGLANG_B": 2, "SGLANG_C": 1}, {"--y": 2})
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, BASE | old)}}}")
    ws.put(first="Env: SGLANG_P=0\n\n" + FIRST)
    declared = {"SGLANG_A", "SGLANG_B", "SGLANG_C", "NCCL_DEBUG"}, {"--x", "--y"}
    monkeypatch.setattr(workspace, "declared_settings", lambda inventory: declared)
    result = ws.json("patch", "rebase", make_wheel(tmp_path, BASE | new, "2.0"), "--dry-run")
    assert [(row["name"], row["change"], row["old"], row["new"]) for row in result["settings"]] == [
        ("--x", "dropped", None, None),
        ("--y", "new-default", 1, 2),
        ("SGLANG_A", "dropped", None, None),
        ("SGLANG_B", "new-default", 1, 2),
        ("SGLANG_P", "dropped", None, None),
    ]
    assert "cannot read the environment variables and flags" in ws.refuses(
        "patch", "rebase", new_base(tmp_path), code=3
    )


def test_bad_usage(ws):
    assert "give a new base" in ws.refuses("patch", "rebase")
    assert "give a new base" in ws.refuses("patch", "rebase", "--continue", "--dry-run")
    ws.put(bad="nonsense")
    assert "bad is corrupt" in ws.refuses("patch", "rebase", ws.wheel)
