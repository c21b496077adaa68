from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.encoding import CaseResult
from orchestrator.encoding.replies import ReplyResult
from orchestrator.errors import HostError
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import WorkerStep
from orchestrator.gates.builtin import encoding, env, identity, logging, parity, reply, soak
from orchestrator.gates.builtin.command import OwnCommand
from orchestrator.gates.measurements import Measurements
from orchestrator.gates.registry import GATES
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.logs.marker import Marker
from orchestrator.remote.releases.code import Difference
from orchestrator.remote.sglang import activity
from orchestrator.remote.sglang.activity import Counters
from tests.unit import kit

SETTINGS = kit.worker().settings


def trace(tokens=(1, 2, 3), shift=0.0, length=1000, warm=False):
    top = [{token: -1 + shift, token + 100: -1.05 + shift, 900: -3 + shift} for token in tokens]
    return parity.Decoding(length=length, warm=warm, tokens=list(tokens), top=top)


def near_tie(position):
    """The runner-up wins by a hair, and everything after it is another text."""
    result = trace((1, 2, 3)[: position + 1] + (7, 8)[position:], shift=0.01)
    result.tokens[position] += 100
    return result


@pytest.mark.parametrize(
    ("candidate", "noise", "verdict"),
    [
        (trace(), 0, "pass"),
        (trace(shift=0.1), 0, "pass"),
        (near_tie(1), 0, "pass"),
        (trace(shift=0.5), 0, "fail"),
        (trace(shift=0.5), 0.1, "pass"),
        (trace((1, 50, 51)), 0, "fail"),
        (trace(shift=float("nan")), 0, "fail"),
        (near_tie(0), 0, "inconclusive"),
        (trace(), 2, "inconclusive"),
        (trace(length=5), 0, "inconclusive"),
    ],
)
def test_parity(candidate, noise, verdict):
    assert parity.compare("parity", [candidate], [trace()], noise, 0.25).verdict == verdict


def test_a_baselines_own_cache_fault_is_not_taken_for_noise():
    assert parity.noise([trace(), trace(shift=0.02), trace(shift=2, warm=True)]) == pytest.approx(0.02)


def test_the_ladder_ends_at_the_limit():
    assert parity.ladder(32768) == [8, 128, 513, 514, 515, 516, 2048, 8192, 32768]


@pytest.mark.parametrize(
    ("canary", "other", "verdict"),
    [
        (Counters("a", 1000, 1), 1000, "pass"),
        (Counters("a", 100, 5), 100, "fail"),
        (Counters("b", 100, 0), 100, "fail"),
        (Counters("a", 0, 0), 100, "inconclusive"),
        (None, 100, "inconclusive"),
        (HostError("gone"), 100, "inconclusive"),
        (Counters("a", 0, 0), 0, "not-applicable"),
        (Counters("a", 0, 0), HostError("gone"), "inconclusive"),
        (Counters("a", 30, 0, transfer_failures=1, cancels=1), 30, "pass"),
        (Counters("a", 30, 1, transfer_failures=1, cancels=1), 30, "pass"),
        (Counters("a", 30, 0, transfer_failures=3, cancels=1), 30, "fail"),
        (Counters("a", 30, 3, cancels=9), 30, "fail"),
        (Counters("a", 100, 7), Counters("a", 300, 15), "pass"),
        (Counters("a", 100, 20), Counters("a", 300, 15), "fail"),
    ],
)
def test_soak(canary, other, verdict):
    group = Group((kit.worker("prefill1"), kit.worker("decode1")))
    other = Counters("a", other, 0) if isinstance(other, int) else other
    end = dict.fromkeys(group.workers, canary) | dict.fromkeys([kit.worker("prefill2"), kit.worker("decode2")], other)
    readings = soak.SoakReadings(group, dict.fromkeys(end, Counters("a", 0, 0)), end, is_final=True)
    assert soak.Soak().judge(readings, SETTINGS).verdict == verdict


@pytest.mark.parametrize(
    ("tokens", "steps", "verdict"), [(9000, 3000, "pass"), (4500, 3000, "fail"), (45, 30, "pass"), (9000, 0, "pass")]
)
def test_the_soak_compares_accept_lengths_once_it_has_seen_enough(tokens, steps, verdict):
    def counted(tokens, steps):
        samples = [("generation_tokens_total", "", tokens), ("spec_verify_calls_total", "", steps)]
        return replace(activity.count("a", samples), requests=50)

    group = Group((kit.worker("prefill1"), kit.worker("decode1")))
    end = dict.fromkeys(group.workers, counted(tokens, steps)) | {kit.worker("decode2"): counted(9300, 3000)}
    readings = soak.SoakReadings(group, dict.fromkeys(end, Counters("a", 0, 0)), end, is_final=True)
    assert soak.Soak().judge(readings, SETTINGS).verdict == verdict


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("pass", "pass", "pass"),
        ("pass", "fail", "fail"),
        ("pass", "unknown", "inconclusive"),
        ("fail", "fail", "not-applicable"),
    ],
)
def test_encoding(before, now, verdict):
    def measured(status):
        results = [CaseResult("c", "rule", status)]
        return encoding.summarise([encoding.WorkerCases(name="decode1", role="decode", results=results, gap="")])

    assert encoding.PromptEncoding().judge(measured(now), measured(before), SETTINGS).verdict == verdict


def test_cases_that_the_baseline_could_not_judge_do_not_pass_when_they_fail_now():
    def measured(*statuses):
        results = [CaseResult(f"case-{number}", "rule", status) for number, status in enumerate(statuses)]
        return encoding.summarise([encoding.WorkerCases(name="decode1", role="decode", results=results, gap="")])

    baseline, gate = measured("pass", "unknown", "unknown"), encoding.PromptEncoding()
    assert gate.judge(measured("pass", "fail", "fail"), baseline, SETTINGS).verdict == "inconclusive"
    assert gate.judge(measured("pass", "pass", "pass"), baseline, SETTINGS).verdict == "pass"


@pytest.mark.parametrize(("name", "verdict"), [("thinking-disabled-despite-effort", "pass"), ("mine", "inconclusive")])
def test_only_a_shipped_case_may_be_newer_than_the_baseline(name, verdict):
    def measured(*results):
        results = [CaseResult("old", "rule", "pass"), *results]
        return encoding.summarise([encoding.WorkerCases(name="decode1", role="decode", results=results, gap="")])

    result = encoding.PromptEncoding().judge(measured(CaseResult(name, "rule", "fail")), measured(), SETTINGS)
    assert (result.verdict, name in result.evidence) == (verdict, True)


def test_a_failed_transfer_is_counted_once_for_all_ranks_of_a_replica():
    def ranks(replica, failures):
        labels = (f'{{dp_rank="{replica}",tp_rank="{rank}"}}' for rank in range(4))
        return [("num_transfer_failed_reqs_total", each, failures) for each in labels]

    counters = activity.count("a", [*ranks(0, 1), *ranks(1, 2), ("num_aborted_requests_total", "{}", 1)])
    assert (counters.transfer_failures, counters.cancels, counters.errors) == (3, 1, 0)


def test_a_baseline_keeps_no_text_of_a_case():
    results = [CaseResult("saved", "rule", "fail", message="it differs", diff="my-private-diagnosis")]
    measured = encoding.summarise([encoding.WorkerCases(name="decode1", role="decode", results=results, gap="")])
    stored = Measurements(release="r", model="m", limit=1, wire={}, gates={"encoding": measured}).model_dump_json()
    assert '"saved":"fail"' in stored
    assert "my-private-diagnosis" not in stored


def test_env_and_logging_pass_fail_or_cannot_tell():
    observed = kit.observed()

    def verdicts():
        gates = env.DeclaredEnv(), logging.PromptLogging()
        return tuple(gate.judge(FleetObservation([observed]), SETTINGS).verdict for gate in gates)

    assert verdicts() == ("pass", "pass")
    observed.facts.launch.env["STRAY"] = "1"
    observed.facts.sinks.marker = Marker(["the journal"], ["the journal"])
    assert verdicts() == ("fail", "fail")
    observed.facts.launch = observed.facts.sinks = None
    assert verdicts() == ("inconclusive", "inconclusive")


def test_identity_needs_the_deployment_and_its_files():
    observed = kit.observed()
    step = WorkerStep(host="decode1", role="decode", deployment="d", python="p", restart=True)

    def verdict():
        claim = identity.Claim(FleetObservation([observed]), "new", {observed.worker: step})
        return identity.LiveIdentity().judge(claim, SETTINGS).verdict

    assert verdict() == "fail"
    observed.facts.process.release, observed.facts.process.deployment = "new", "d"
    assert verdict() == "pass"
    observed.facts.code.differences.append(Difference("sglang/a.py", "modified"))
    assert verdict() == "fail"


def test_the_manual_lists_each_gate_as_the_registry_has_it():
    manual = (Path(__file__).parents[2] / "docs/rollout.md").read_text()
    rows = [f"| `{gate.name}` | {gate.fails_if} |" for gate in GATES] + [f"| yours | {OwnCommand.fails_if} |"]
    assert [row for row in rows if row not in manual] == []


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("tool-schemas", "reasoning-with-tools", "fail"),
        ("tool-schemas", "tool-schemas", "pass"),
        ("reasoning-with-tools", "tool-schemas", "pass"),
        ("message-placement", "reasoning-alias", "pass"),
    ],
)
def test_wrong_tool_schemas_hide_no_new_fault(before, now, verdict):
    def measured(rule):
        results = [CaseResult("plain", "prompt-format", "pass"), CaseResult("history", rule, "fail")]
        return encoding.summarise([encoding.WorkerCases(name="decode1", role="decode", results=results, gap="")])

    assert encoding.PromptEncoding().judge(measured(now), measured(before), None).verdict == verdict


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ({"call": ("in 3s",)}, {"call": ("in 3s",)}, "pass"),
        ({"call": ("in 3s",)}, {"call": ()}, "pass"),
        ({"call": ("in 3s",)}, {"call": ("in 3s", "whole")}, "fail"),
        ({"text": (), "call": ()}, {"text": ()}, "fail"),
        ({"call": ()}, None, "inconclusive"),
        (None, None, "not-applicable"),
    ],
    ids=["as wrong", "mended", "worse", "parser lost", "cannot run", "never could"],
)
def test_a_reply_may_be_read_no_worse_than_before(before, now, verdict):
    def measured(scripts):
        if scripts is None:
            return reply.misreads([ReplyResult("call", "unknown", "ImportError")])
        return reply.misreads(
            [ReplyResult(name, "fail" if ways else "pass", wrong=ways) for name, ways in scripts.items()]
        )

    assert reply.ReplyParsing().judge(measured(now), measured(before), None).verdict == verdict
