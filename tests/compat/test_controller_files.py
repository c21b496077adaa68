"""The state that 0.1.0 left on the controller is found where it lies, and opens whole."""

import json
import shutil

import pytest

from tests.compat import readers
from tests.compat.kit import NEEDS_NO_LIMITS, SAMPLES, ask, path_digest
from tests.compat.values import assert_whole


@pytest.fixture
def state(workspace, tmp_path):
    return tmp_path / "state/dsv4ops"


@pytest.fixture
def saved_bisect(workspace, state):
    """saved_bisect(kind) puts that sample where 0.1.0 kept it, and returns what it holds."""

    def place(kind):
        (sample,) = (SAMPLES / "bisects" / kind).iterdir()
        folder = state / "bisect" / path_digest(workspace, 16)
        folder.mkdir(parents=True)
        shutil.copy(sample, folder)
        return json.loads(sample.read_text())

    return place


def test_the_audits_history_opens_whole(state, sample_inventory):
    digest = path_digest(SAMPLES / "inventory", 8)
    sample = SAMPLES / "audit-history.json"
    (state / "audit").mkdir(parents=True)
    shutil.copy(sample, state / f"audit/inventory-{digest}.json")
    assert_whole(json.loads(sample.read_text()), readers.audit_history(sample_inventory), sample.name)


@pytest.mark.parametrize("kind", ["parity", "unfinished", "by-hand"])
def test_a_saved_bisect_opens_whole(workspace, saved_bisect, kind):
    stored = saved_bisect(kind)
    if stored["baseline"]:
        stored["baseline"] = json.loads(stored["baseline"])
        del stored["baseline"]["format"]
    read = readers.latest_bisect(workspace)
    for trial in (*stored["trials"], *read["trials"]):
        trial["chosen"].sort()  # a set, which is written in any order
    assert_whole(stored, read, kind)


def test_a_finished_bisect_still_names_its_culprit(saved_bisect):
    saved_bisect("parity")
    assert ask("bisect", "log")["culprits"] == [["short-window"]]


def test_an_unfinished_bisect_resumes_without_repeating_a_trial(workspace, saved_bisect):
    earlier = {trial["release"] for trial in saved_bisect("unfinished")["trials"]}
    (workspace / "try.sh").write_text(f'echo "$DSV4OPS_RELEASE" >> tried; {NEEDS_NO_LIMITS}')
    answer = ask("bisect", "--local", "--stack", "sample", "--run", "sh try.sh")
    assert answer["culprits"] == [["limits"]]
    assert earlier <= {trial["release"] for trial in answer["log"]}
    assert earlier.isdisjoint((workspace / "tried").read_text().split())


def test_a_bisect_by_hand_takes_its_next_verdict(saved_bisect):
    earlier = [trial["verdict"] for trial in saved_bisect("by-hand")["trials"]]
    answer = ask("bisect", "good")
    assert [trial["verdict"] for trial in answer["log"]] == [*earlier, "good"]
