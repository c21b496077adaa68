"""Advice must work. Faults are planted in a stack, SGLang's own handlers run it, and the advice is followed."""

import itertools
import shutil
from dataclasses import replace
from random import Random

import pytest

from orchestrator.audit.run import judge
from orchestrator.encoding import load_cases
from orchestrator.encoding.vocabulary import load_vocabulary
from orchestrator.lab.runtime import STACKS
from orchestrator.observe.observation import Conformance, FleetObservation
from orchestrator.remote.logs.join import Logged
from orchestrator.remote.releases.code import PatchInfo
from orchestrator.stack import open_stack
from orchestrator.stack.applying import arrange
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.stack.imports.shipped import add_shipped
from orchestrator.trace import verdict
from orchestrator.trace.advice import Advice
from orchestrator.trace.prompts import decoded
from orchestrator.trace.served import Served
from orchestrator.trace.traced import Copy, Traced
from tests.patches.encoding_bench import OLD, ROOT, enabled
from tests.patches.encoding_checkpoints import july_checkpoint
from tests.unit import kit

pytestmark = pytest.mark.runtime

PLANTED = {path.stem: path for path in sorted((ROOT / "tests/encoding/planted").glob("*.patch"))}
FAULTS = [*enabled(OLD), *PLANTED]
"""A shipped patch is a fault by its absence."""
PAIRS = list(itertools.combinations(FAULTS, 2))
# Each of these two faults undoes the other.
PAIRS.remove(("keep-reasoning-without-tools", "strip-reasoning-with-tools"))
IN_CI = [
    ("tool-schemas", "strip-reasoning-with-tools"),
    ("reasoning-alias", "strip-reasoning-with-tools"),
    ("message-placement", "forget-old-answers"),
    ("reply-parsing", "withhold-reasoning"),
    *Random(17).sample(PAIRS, 2),
]


class Workspace:
    def __init__(self, folder, bench, model, served):
        self.folder, self.bench, self.model, self.served = folder, bench, model, served

    @property
    def stack(self):
        return open_stack(self.folder, STACKS[OLD])

    def copy(self, name):
        return Workspace(shutil.copytree(self.folder, self.folder.with_name(name)), self.bench, self.model, self.served)

    def plant(self, fault):
        if fault in PLANTED:
            arrange.add(self.stack, PLANTED[fault], fault, True, None, None)
        elif fault in [patch.name for patch in self.stack.patches]:
            arrange.remove(self.stack, [fault], True)

    def advice(self):
        """The patch that is named, if any, for each finding of the audit and each difference in a trace."""
        stack = self.stack
        names = frozenset(patch.name for patch in stack.patches if patch.enabled)
        if names not in self.served:
            self.served[names] = self._serve(
                [
                    stack.folder / f"{each.name}.patch"
                    for each in stack.patches
                    if each.enabled and each.name != "jit-sources"
                ]
            )
        observed, copies = self.served[names]
        remedies = Remedies(lambda: stack)
        report = judge(
            kit.inventory(observed.worker), FleetObservation([observed]), ["encoding", "reply"], None, remedies
        )
        assert report.unchecked == []
        advice = {
            ("audit", each.id, each.subject): each.fixed_by for each in report.findings if each.severity == "fail"
        }
        for case, copy in copies.items():
            for deviation, remedy in Advice(Traced((copy,)), None, remedies).differences:
                advice["trace", case, deviation.rule] = (remedy.patch,) if remedy.patch else ()
        return advice

    def _serve(self, patches):
        worker, cases = self.bench.start(patches, model=self.model, env={"SGLANG_DEFAULT_THINKING": "1"}), load_cases()
        oracle, answers = worker.oracle(cases), worker.answers(cases)
        results, replies = oracle.judge(cases, answers, worker.patches), list(worker.replies().values())
        observed = kit.observed()
        observed.facts.patches = [PatchInfo(name, {}) for name in worker.patches]
        conformance = Conformance(results, oracle.revision, True, None, oracle.vectors, replies=replies)
        vocabulary = load_vocabulary((self.model / "tokenizer.json").resolve())
        reference = verdict.Reference(oracle.revision, lambda: vocabulary, True, OLD, frozenset(worker.patches))
        copies = {}
        for case in cases:
            if not case.native and (ids := answers["answers"][case.name].get("ids")):
                served = Served("w", Logged("r", 7, 0, "", {}), case.request, text=decoded(ids, vocabulary), ids=ids)
                copies[case.name] = Copy(served, verdict.judge(served, reference), reference)
        return replace(observed, conformance=conformance), copies


@pytest.fixture(scope="module")
def shared(benches, tmp_path_factory):
    """With this checkpoint, and thinking by default, every shipped patch has something to fix."""
    return benches[OLD], july_checkpoint(benches[OLD].runtime.model, tmp_path_factory.mktemp("july")), {}


@pytest.fixture
def workspace(shared, tmp_path):
    shutil.copytree(ROOT / "patches" / STACKS[OLD], tmp_path / "workspace/patches" / STACKS[OLD])
    return Workspace(tmp_path / "workspace", *shared)


def marked(faults):
    return pytest.param(faults, id="+".join(faults), marks=[] if faults in IN_CI else [pytest.mark.full])


@pytest.mark.parametrize("faults", [marked(each) for each in [*zip(FAULTS), *PAIRS]])
def test_following_the_advice_removes_the_finding(workspace, faults):
    for fault in faults:
        workspace.plant(fault)
    advice = workspace.advice()
    named = {patch for patches in advice.values() for patch in patches}

    assert any(tool == "audit" for tool, *_ in advice)
    if PLANTED.keys().isdisjoint(faults):
        assert [finding for finding, patches in advice.items() if finding[0] == "audit" and not patches] == []
    for patch in named:
        mended = workspace.copy(patch)
        assert patch in add_shipped(mended.stack, [patch]).added
        left = mended.advice()
        assert [finding for finding, patches in advice.items() if patch in patches and finding in left] == []


def test_the_shipped_stack_needs_no_advice(workspace):
    assert workspace.advice() == {}
