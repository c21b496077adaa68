"""One command adds the shipped fixes to any stack."""

import shutil

import pytest

from orchestrator.paths import shipped
from orchestrator.stack.imports import shipped as adding
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.stack.series.model import load_stack
from tests.stack import kit
from tests.stack.kit import write_files


@pytest.fixture
def fixes(ws, tmp_path, monkeypatch):
    """In place of the shipped stacks: one that fits the workspace's base, and one that does not."""
    stacks = {
        "fits": {"first": kit.FIRST, "on-first": kit.ON_FIRST, "other": kit.OTHER, "risky": kit.FAR},
        "elder": {"first": kit.MISFIT},
    }
    for number, (name, patches) in enumerate(stacks.items()):
        series = "".join(f"{'#off ' * (patch == 'risky')}{patch}.patch\n" for patch in patches)
        files = {f"{patch}.patch": text for patch, text in patches.items()}
        files |= {"series": series, "stack.yaml": f"base: {{pypi: sglang==0.{number}}}\n"}
        write_files(tmp_path / "shipped" / name, files)
    monkeypatch.setattr(adding, "shipped", lambda _: tmp_path / "shipped")


def test_all_are_those_that_ship_turned_on_and_a_second_run_changes_nothing(ws, fixes):
    ws.run("patch", "add-shipped", "--all")
    assert ws.series.split() == ["first.patch", "on-first.patch", "other.patch"]
    assert "there already" in ws.run("patch", "add-shipped", "--all").stdout
    assert len(ws.series.split()) == 3


def test_a_name_brings_what_it_needs(ws, fixes):
    ws.run("patch", "add-shipped", "on-first", "risky")
    assert ws.series.split() == ["first.patch", "on-first.patch", "risky.patch"]


def test_what_conflicts_is_left_out_and_the_rest_is_added(ws, fixes):
    ws.put(mine=kit.diff(kit.A, kit.edited(kit.A, 10, to="'mine'")))
    assert "conflict" in ws.run("patch", "add-shipped", "--all", code=1).stdout
    assert ws.series.split() == ["mine.patch", "other.patch"]


def test_a_rollout_is_advised_only_with_a_fleet_and_with_every_patch_added(ws, fixes):
    assert "next:" not in ws.run("patch", "add-shipped", "other").stdout
    write_files(ws.stack.parents[1], {"inventories/prod/hosts": ""})
    assert "next: dsv4ops rollout --canary --dry-run" in ws.run("patch", "add-shipped", "risky").stdout
    (ws.stack / "series").write_text("")
    (ws.stack / "other.patch").unlink()
    ws.put(mine=kit.diff(kit.A, kit.edited(kit.A, 10, to="'mine'")))
    said = ws.run("patch", "add-shipped", "--all", code=1).stdout
    assert ("added to" in said, "next:" in said) == (True, False)


def test_a_patch_of_the_same_name_is_never_replaced(ws, fixes):
    ws.put(other=kit.FAR)
    assert "another patch of that name" in ws.run("patch", "add-shipped", "other", code=1).stdout
    assert (ws.stack / "other.patch").read_text() == kit.FAR


def test_advice_names_a_patch_only_if_the_stack_has_it_or_can_take_it(ws, fixes):
    ws.put(mine=kit.diff(kit.A, kit.edited(kit.A, 10, to="'mine'")))

    def advised(*candidates):
        remedies = Remedies(lambda: load_stack(ws.stack))
        remedy = remedies.find(candidates)
        return remedies.steps([remedy]).split(", then: ") if remedy.patch else remedy.remark

    assert "does not apply" in advised("first")
    assert "no shipped patch" in advised("for-another-version")
    add, rollout = advised("first", "other")
    ws.run(*add.split()[1:])
    assert advised("other") == [rollout] == ["dsv4ops rollout --canary"]
    ws.run("patch", "disable", "other")
    ws.run(*advised("other")[0].split()[1:])
    assert advised("other") == [rollout]


@pytest.mark.parametrize(("words", "cause"), [(["frist"], 'did you mean "first"'), ([], "--all")])
def test_a_bad_request_is_refused(ws, fixes, words, cause):
    assert cause in ws.run("patch", "add-shipped", *words, code=2).stderr


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["sglang-0.5.13", "sglang-1.0"])
def test_the_real_ones_build_the_shipped_release(tmp_path, monkeypatch, name):
    ws = kit.Workspace(tmp_path, tmp_path)
    shutil.copytree(shipped("patches") / name, tmp_path / "patches" / name)
    write_files(ws.stack, {"series": "", "stack.yaml": (tmp_path / "patches" / name / "stack.yaml").read_text()})
    monkeypatch.chdir(tmp_path)
    ws.run("patch", "add-shipped", "--all", "--stack", "s")
    ours, theirs = (ws.run("patch", "check", "--stack", each).stdout.splitlines()[-1] for each in ("s", name))
    assert ours == theirs
