"""What the workers' counters show of a balancer, on a clock that does not wait."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.errors import HostError
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.remote.sglang import activity, watch
from orchestrator.rollout.plan import metrics
from orchestrator.rollout.run.arrivals import Arrivals, RollbackArrivals
from tests.unit import kit

ONE, TWO, THREE = WORKERS = [kit.worker(f"decode{number}") for number in (1, 2, 3)]
BALANCER = kit.router(withdraw_command="true", admit_command="true")


class Traffic(Clock):
    """Each worker has a function from the time to the requests that it has had, or else an error, or None."""

    def __init__(self, *counts, kind=Arrivals, router=BALANCER, health="healthy", goes_on_unseen=False, **options):
        self.time, self.counts, self.events = 0, dict(zip(WORKERS, counts, strict=False)), []
        fleet = SimpleNamespace(
            inventory=replace(kit.inventory(*self.counts), routers=(router,)),
            clock=self,
            hosts=self,
            supervisor=SimpleNamespace(condition=lambda _: watch.Condition(health)),
        )
        progress = SimpleNamespace(step=lambda _: None, workers=lambda *_: None)
        self.arrivals = kind(fleet, progress, self.events, goes_on_unseen, **options)

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds

    def counters(self, worker):
        count = self.counts[worker]
        if isinstance(count, Exception):
            raise count
        # Replies go on ending all the while, as those of long requests do.
        return count and activity.Counters("start", requests=self.time, errors=0, arrivals=int(count(self.time)))

    def withdrawn(self):
        return self.arrivals.await_end([ONE], list(self.counts))[ONE]

    def covered(self):
        return self.arrivals.await_cover([ONE], list(self.counts))[ONE]


def every(seconds, until=1e9):
    return lambda now: 100 + min(now, until) / seconds


BUSY, QUIET = every(0.1), every(1, until=0)


def test_a_worker_that_gets_nothing_while_the_others_are_busy_is_soon_known_to_be_out():
    traffic = Traffic(QUIET, BUSY)
    assert (traffic.withdrawn(), traffic.time, traffic.events) == (None, 2, [])


def test_a_balancer_may_take_some_time_to_act():
    traffic = Traffic(every(0.1, until=20), BUSY)
    assert (traffic.withdrawn(), traffic.time, traffic.events) == (None, 22, [])


@pytest.mark.parametrize("pause", [0.1, 3, 9])
def test_a_command_that_does_nothing_is_found_out_though_clients_pause(pause):
    assert "decode1 still gets new requests" in Traffic(every(pause), every(pause)).withdrawn().message


@pytest.mark.parametrize(("others", "seconds"), [(QUIET, 10), (every(7), 30), (HostError("cut off"), 10)])
def test_too_little_traffic_proves_nothing_and_that_is_said(others, seconds):
    traffic = Traffic(QUIET, others)
    assert (traffic.withdrawn(), traffic.time) == (None, seconds)
    assert "too few to show" in traffic.events[0]


def test_a_worker_that_is_down_is_not_waited_for():
    traffic = Traffic(HostError("no server"), BUSY, health="down")
    assert (traffic.withdrawn(), traffic.time) == (None, 0)


def test_a_worker_without_metrics_is_stopped_only_with_leave():
    assert "exports no metrics" in Traffic(None, BUSY).withdrawn().message
    allowed = Traffic(None, BUSY, goes_on_unseen=True)
    assert allowed.withdrawn() is None
    assert "exports no metrics" in allowed.events[0]


def test_only_a_rollback_may_be_allowed_to_stop_a_worker_that_gets_requests():
    assert Traffic(BUSY, BUSY, goes_on_unseen=True).withdrawn()
    assert "--allow-downtime" in Traffic(BUSY, BUSY, kind=RollbackArrivals).withdrawn().message
    assert Traffic(BUSY, BUSY, kind=RollbackArrivals, may_cut=True).withdrawn() is None


@pytest.mark.parametrize(
    ("since", "seconds", "is_refused"), [(QUIET, 0, False), (lambda _: 140, 2, False), (BUSY, 30, True)]
)
def test_before_a_stop_our_own_requests_are_told_from_a_balancer_that_took_it_back(since, seconds, is_refused):
    traffic = Traffic(QUIET, BUSY)
    traffic.withdrawn()
    traffic.counts[ONE], began = since, traffic.time
    error = traffic.arrivals.require_still_ended([ONE], [TWO])[ONE]
    assert (bool(error), traffic.time - began) == (is_refused, seconds)


def test_the_only_worker_that_gets_requests_is_not_withdrawn_without_leave():
    assert "sent decode2 no request" in Traffic(BUSY, QUIET).covered().message
    assert Traffic(BUSY, QUIET, goes_on_unseen=True).covered() is None


@pytest.mark.parametrize("counts", [(BUSY, BUSY), (QUIET, QUIET), (every(9), QUIET), (BUSY, every(9)), (BUSY,)])
def test_a_withdrawal_goes_ahead_unless_the_others_are_shown_to_be_unused(counts):
    assert Traffic(*counts).covered() is None


def test_each_worker_that_this_run_admitted_must_be_in_use():
    traffic = Traffic(BUSY, BUSY, QUIET)
    assert traffic.covered() is None
    traffic.arrivals.expect([THREE])
    assert "dsv4ops admit decode3" in traffic.covered().hint


def test_nothing_is_watched_behind_a_router_that_lists_its_workers():
    traffic = Traffic(BUSY, QUIET, router=kit.router())
    assert (traffic.covered(), traffic.withdrawn(), traffic.time) == (None, None, 0)


def test_only_prompts_count_as_arrivals():
    def arrivals(*requests):
        samples = [("http_requests_total", f'{{endpoint="{path}",method="{how}"}}', 3) for how, path in requests]
        return activity.count("start", [("http_responses_total", '{endpoint="/generate"}', 9), *samples]).arrivals

    checks = [("GET", "/health"), ("GET", "/health_generate"), ("GET", "/v1/completions"), ("GET", "/metrics")]
    assert (arrivals(), arrivals(*checks), arrivals(*checks, ("POST", "/v1/messages"))) == (None, 0, 3)


@pytest.mark.parametrize(
    ("router", "is_declared", "is_on", "allow_downtime", "expected"),
    [
        (BALANCER, True, True, False, []),
        (BALANCER, False, True, True, ["add enable-metrics to dsv4_flags"]),
        (BALANCER, True, False, False, ["until the worker has restarted"]),
        (BALANCER, True, False, True, []),
        (kit.router(), False, False, False, []),
    ],
)
def test_the_preflight_needs_metrics_behind_commands(router, is_declared, is_on, allow_downtime, expected):
    observed = kit.observed(flags={"enable-metrics": is_declared})
    observed.facts.effective["enable_metrics"] = is_on
    plan = SimpleNamespace(changes=[SimpleNamespace(worker=observed.worker, observed=observed)])
    inventory = replace(kit.inventory(observed.worker), routers=(router,))
    found = list(metrics.problems(plan, inventory, RolloutOptions(allow_downtime=allow_downtime)))
    assert all(problem.endswith(ending) for problem, ending in zip(found, expected, strict=True))
