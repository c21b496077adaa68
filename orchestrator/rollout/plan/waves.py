"""Which workers leave the router together, and which go first."""

from collections.abc import Collection, Iterator, Sequence

from orchestrator.errors import BadInput
from orchestrator.fleet.model import Group, Worker, by_role, of_role
from orchestrator.fleet.settings import Role
from orchestrator.observe.service import Service
from orchestrator.rollout.plan.capacity import room, shortfall


def next_wave(pending: Sequence[Worker], service: Service) -> list[Worker]:
    """Those that are no capacity go first, since each adds room. With no room at all, one goes anyway."""
    wave = []
    for workers in by_role(pending).values():
        size, spare = workers[0].settings.wave_size, room(workers[0], service)
        if idle := [worker for worker in workers if worker not in service.busy]:
            wave += idle
        elif doubtful := [worker for worker in workers if worker not in service.capacity]:
            wave += doubtful[: size if spare >= 0 else 1]
        else:
            wave += workers[: max(min(size, spare), 1)]
    return wave


def waves(pending: Sequence[Worker], service: Service) -> Iterator[tuple[list[Worker], Service]]:
    """Each wave, with who serves just before it, if every earlier one succeeds."""
    pending = list(pending)
    while wave := next_wave(pending, service):
        yield wave, service
        service = service.admitting(wave)
        pending = [worker for worker in pending if worker not in wave]


def choose_canary(
    roles: Sequence[Role],
    candidates: Sequence[Worker],
    changing: Collection[Worker],
    service: Service,
    preferred: Collection[str],
) -> Group:
    """`preferred` names hosts."""

    def rank(worker: Worker) -> tuple[bool, ...]:
        # Only a worker that works can be measured for a baseline. But a gap in service weighs more than that.
        can_be_spared = shortfall([worker], service) is None
        return worker in changing, worker.host in preferred, can_be_spared, worker in service.capacity

    if not all(of_role(candidates, role) for role in roles):
        needs = " and ".join(f"a {role}" for role in roles)
        raise BadInput(f"--canary needs {needs} worker, and --limit leaves only one role")
    return Group(tuple(max(of_role(candidates, role), key=rank) for role in roles))
