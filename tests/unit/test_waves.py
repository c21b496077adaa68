from hypothesis import given
from hypothesis import strategies as st

from orchestrator.fleet.model import of_role
from orchestrator.observe.service import Service
from orchestrator.rollout.plan import capacity, waves
from tests.unit import kit


def all_well(workers):
    return Service(frozenset(workers), frozenset(workers))


@given(
    st.lists(st.tuples(st.sampled_from("pd"), st.booleans(), st.booleans()), max_size=12),
    st.integers(1, 4),
    st.integers(1, 3),
)
def test_waves_take_each_worker_once_and_keep_the_minimum_or_say_so(fleet, size, minimum):
    workers = [
        kit.worker(f"{role}{index}", wave_size=size, min_serving=minimum) for index, (role, _, _) in enumerate(fleet)
    ]
    pending = [each for each, (_, changes, _) in zip(workers, fleet, strict=True) if changes]
    serving = {each for each, (_, _, serves) in zip(workers, fleet, strict=True) if serves}
    schedule = list(waves.waves(pending, all_well(serving)))
    assert sorted(each.host for wave, _ in schedule for each in wave) == sorted(each.host for each in pending)
    for wave, service in schedule:
        before, short = service.capacity, False
        for role in ("prefill", "decode"):
            leaving = set(of_role(wave, role)) & before
            assert len(leaving) <= size
            if leaving and len(of_role(before, role)) - len(leaving) < minimum:
                short = True
                assert len(of_role(serving | set(pending), role)) <= minimum, "a gap that could have been avoided"
        assert bool(capacity.shortfall(wave, service)) == short


def test_the_canary_is_the_named_one_and_a_dead_one_rather_than_a_gap():
    workers = [kit.worker(host) for host in ("p1", "p2", "d1", "d2")]
    pair = waves.choose_canary(("prefill", "decode"), workers, workers, all_well(workers[:3]), {"p2"})
    assert [worker.host for worker in pair.workers] == ["p2", "d2"]
