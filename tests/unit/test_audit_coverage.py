"""An audit calls nothing resolved or clean that it did not look at."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

from orchestrator import workspace
from orchestrator.audit import webhook
from orchestrator.audit.checks.code import Target
from orchestrator.audit.history import History
from orchestrator.audit.run import judge
from orchestrator.cli.main import make_app
from orchestrator.encoding import CaseResult, Vectors
from orchestrator.fleet.store.record import RolloutOptions, Run, WorkerStep
from orchestrator.observe.observation import Conformance, FleetObservation, RouterObservation
from orchestrator.remote.routers.facts import RouterFacts
from orchestrator.remote.store import LeaseHolder
from tests.unit import kit

HOSTS = ("decode1", "decode2", "decode3")
FLEET = kit.inventory(*map(kit.worker, HOSTS))
COMPARISONS = {"fleet.mismatch", "fleet.mixed-releases", "encoding.workers-disagree"}


def answering(host, digest="usual"):
    results = [CaseResult("case", "rule", "pass", digest=digest)]
    return replace(kit.observed(host), conformance=Conformance(results, "preview", False, None, Vectors()))


def odd_one():
    observed = answering("decode3", "other")
    observed.facts.effective["page_size"] = 64
    observed.facts.process.release = "other"
    return observed


def dead(host):
    observed = kit.observed(host)
    observed.facts.process = observed.facts.effective = None
    observed.facts.state.active = "failed"
    return observed


def router(listed=HOSTS, run=None, lock=None):
    members = [kit.worker(host).member for host in listed]
    return RouterObservation(kit.router(), RouterFacts("active", members, None, None, [], {}, None, False), lock, run)


def audit(workers, routers=None, checks=("encoding", "fleet"), target=None):
    limited = replace(FLEET, selected=frozenset(each.worker.host for each in workers))
    return judge(limited, FleetObservation(workers, [router()] if routers is None else routers), checks, target)


@pytest.fixture
def resolved(monkeypatch):
    """The ids that the second of two audits resolves. The webhook must hear of just as many."""
    posts = []
    monkeypatch.setattr(webhook, "_send", lambda url, body: posts.append(body))

    def between(*reports):
        history = History()
        for report in reports:
            posts.clear()
            history.update(report, FLEET)
            webhook.post_changes("unused", report, history)
        told = [each for post in posts for each in post["resolved"] if not each["text"].startswith("UNCHECKED")]
        assert len(told) == len(report.resolved)
        return {finding.id for finding in report.resolved}

    return between


def test_a_difference_between_workers_is_resolved_only_by_comparing_them_all(resolved):
    others = [answering("decode1"), answering("decode2")]
    before = audit([*others, odd_one()])
    assert resolved(before, audit([odd_one()])) == set()
    assert resolved(before, audit([dead("decode1"), dead("decode2"), odd_one()])) == set()
    assert resolved(before, audit([odd_one()]), audit([*others, answering("decode3")])) == COMPARISONS


def test_a_missing_worker_is_not_back_because_the_router_is_silent(resolved):
    workers = [answering("decode1")]
    before, down = audit(workers, [router(listed=[])]), router()
    down.facts.members = None
    assert resolved(before, audit(workers, [])) == set()
    assert resolved(before, audit(workers, [down])) == set()
    assert resolved(before, audit(workers)) == {"fleet.not-in-router"}


def test_an_undeclared_worker_is_not_gone_because_the_router_is_down(resolved):
    workers = [answering("decode1")]
    before, down = audit(workers, [router(listed=[*HOSTS, "decode9"])]), router()
    down.facts.members, down.facts.active = None, "inactive"
    assert resolved(before, audit(workers, [down])) == set()
    assert resolved(before, audit(workers)) == {"fleet.stranger"}


def test_a_worker_is_not_healthy_again_because_it_is_down(resolved):
    sick = answering("decode1")
    sick.facts.health_problem = "HTTP 503"
    assert resolved(audit([sick]), audit([dead("decode1")])) == set()
    assert resolved(audit([sick]), audit([answering("decode1")])) == {"fleet.unhealthy"}


def test_a_worker_has_not_caught_up_because_no_stack_was_named(resolved):
    workers = [kit.observed()]
    assert resolved(audit(workers, checks=["code"], target=Target("new")), audit(workers, checks=["code"])) == set()


def test_a_model_that_cannot_be_read_is_unchecked():
    observed = kit.observed(sampling={"temperature": 0.6})
    observed.facts.model, observed.facts.unread["effective"] = None, "permission denied"
    assert {gap.check for gap in audit([observed], checks=["env", "fleet"]).unchecked} == {"env", "fleet"}


def test_a_limit_that_leaves_only_a_router_is_refused(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workspace, "open_inventory", lambda *_: replace(FLEET, selected=frozenset({"router1"})))
    monkeypatch.setattr(workspace, "connect", lambda _: pytest.fail("it went on to audit no worker"))
    result = CliRunner().invoke(make_app(), ["audit", "--limit", "router1", "--only", "env"])
    assert result.exit_code == 2
    assert "leaves no worker" in result.stderr


@pytest.mark.parametrize(
    ("outcome", "stage", "if_dead"),
    [
        ("held", "proven", "drift"),
        ("held", "switching", "drift"),
        ("running", "proven", "drift"),
        ("running", "switching", "clean"),
    ],
)
def test_a_rollout_explains_a_dead_worker_only_while_it_restarts_it(outcome, stage, if_dead):
    step = WorkerStep(host="decode1", role="decode", deployment="d", python="p", restart=True, stage=stage)
    run = Run(id="1", owner="ops", stack="s", release="r", patches=[], options=RolloutOptions(), steps=[step])
    run.outcome = outcome
    lock = LeaseHolder("ops", "a rollout", "token") if outcome == "running" else None
    routers = [router(listed=[], run=run, lock=lock)]
    assert audit([kit.observed()], routers, ["fleet"]).verdict == "clean"
    assert audit([dead("decode1")], routers, ["fleet"]).verdict == if_dead
