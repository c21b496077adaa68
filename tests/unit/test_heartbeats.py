from types import SimpleNamespace

import pytest

from orchestrator.fleet.supervisors.systemd.supervisor import SystemdSupervisor
from orchestrator.rollout.plan import heartbeats
from tests.unit import kit

PREFILL, DECODE, OTHER = kit.worker("prefill1"), kit.worker("decode1"), kit.worker("decode2")


def problems(restarts, failures, version="0.5.13.post1"):
    env = {"SGLANG_DISAGGREGATION_HEARTBEAT_MAX_FAILURE": failures}
    observed = SimpleNamespace(worker=OTHER, facts=SimpleNamespace(version=version, launch=SimpleNamespace(env=env)))
    return list(heartbeats.problems(restarts, [observed]))


def test_a_decode_worker_that_would_never_forget_stops_the_rollout():
    (problem,) = problems([[PREFILL, DECODE], [OTHER]], "100000")
    assert problem.startswith("decode2 would not notice the restart of prefill1")


@pytest.mark.parametrize(
    ("restarts", "failures", "version"),
    [
        ([[PREFILL, OTHER]], "100000", "0.5.13.post1"),
        ([[DECODE], [OTHER]], "100000", "0.5.13.post1"),
        ([[PREFILL]], "3", "0.5.13.post1"),
        ([[PREFILL]], "many", "0.5.13.post1"),
        ([[PREFILL]], "100000", "1.0.1"),
    ],
)
def test_one_that_forgets_or_restarts_too_does_not(restarts, failures, version):
    assert problems(restarts, failures, version) == []


def test_only_a_prefill_worker_that_a_decode_worker_outlives_is_paused():
    pause = SystemdSupervisor(None, [DECODE, OTHER])._pause
    assert pause(PREFILL, [PREFILL, DECODE]) == 10
    assert pause(PREFILL, [PREFILL, DECODE, OTHER]) == pause(DECODE, [DECODE]) == 0
