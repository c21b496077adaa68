from dataclasses import replace

from orchestrator.audit.checks.verify import check
from orchestrator.audit.finding import Unchecked
from orchestrator.probes.verification import PROBES, Verification
from tests.probes.kit import StandinChannel, reader_of, when, without
from tests.simulation import shapes

PAIR = shapes.inventory(shapes.Shape((1, 1))).workers


def findings(channel):
    results = Verification(PROBES).of_server(reader_of(channel), baseline={})
    return list(check(replace(result, workers=PAIR) for result in results))


def test_a_healthy_pair_gives_the_audit_nothing():
    assert findings(StandinChannel()) == []


def test_a_fault_is_a_finding_of_both_workers():
    found = findings(StandinChannel(when(lambda moment: moment.in_decode, without(512, 768))))
    failing = {(each.host, each.id) for each in found if each.severity == "fail"}
    assert failing >= {("prefill1", "verify.context"), ("decode1", "verify.context")}


def test_a_probe_that_cannot_tell_is_unchecked():
    assert any(isinstance(each, Unchecked) for each in findings(StandinChannel(jitter=0.8)))
