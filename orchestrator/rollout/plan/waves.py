"""Which workers leave the router together, and which go first."""

from collections.abc import Collection, Iterator, Sequence

from orchestrator.errors import BadInput
from orchestrator.fleet.model import Group, Worker, by_role, of_role
from orchestrator.fleet.settings import Role
from orchestrator.rollout.plan.capacity import room


def next_wave(pending: Sequence[Worker], serving: Collection[Worker]) -> list[Worker]:
    """Workers that serve nobody go first, since each adds room. With no room at all, one goes anyway."""
    wave = []
    for workers in by_role(pending).values():
        idle = [worker for worker in workers if worker not in serving]
        size = min(workers[0].settings.wave_size, room(workers[0], serving))
        wave += idle or workers[: max(size, 1)]
    return wave


def waves(pending: Sequence[Worker], serving: Collection[Worker]) -> Iterator[tuple[list[Worker], set[Worker]]]:
    """Each wave, with who serves just before it, if every earlier one succeeds."""
    pending, serving = list(pending), set(serving)
    while wave := next_wave(pending, serving):
        yield wave, set(serving)
        serving.update(wave)
        pending = [worker for worker in pending if worker not in wave]


def choose_canary(
    roles: Sequence[Role],
    candidates: Sequence[Worker],
    changing: Collection[Worker],
    serving: Collection[Worker],
    preferred: Collection[str],
) -> Group:
    """`preferred` names hosts."""

    def rank(worker: Worker) -> tuple[bool, ...]:
        # Only a serving worker can be measured for a baseline. But where none can be spared, taking one would leave
        # a gap in service, so one that serves nobody is chosen.
        fits = (worker in serving) == (room(worker, serving) > 0)
        return worker in changing, worker.host in preferred, fits

    if not all(of_role(candidates, role) for role in roles):
        needs = " and ".join(f"a {role}" for role in roles)
        raise BadInput(f"--canary needs {needs} worker, and --limit leaves only one role")
    return Group(tuple(max(of_role(candidates, role), key=rank) for role in roles))
