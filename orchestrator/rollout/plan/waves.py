"""Which workers may be out of the router together."""

from collections.abc import Collection, Iterator, Sequence

from orchestrator.errors import BadInput
from orchestrator.fleet.model import Pair, Worker, of_role
from orchestrator.fleet.settings import ROLES


def _room(worker: Worker, serving: Collection[Worker]) -> int:
    return len(of_role(serving, worker.role)) - worker.settings.min_serving


def next_wave(pending: Sequence[Worker], serving: Collection[Worker]) -> list[Worker]:
    """Workers that serve nobody go first, since each adds room. With no room at all, one goes anyway."""
    idle = [worker for worker in pending if worker not in serving]
    wave = []
    for role in ROLES:
        busy = [worker for worker in of_role(pending, role) if worker in serving]
        if free := of_role(idle, role):
            wave += free
        elif busy:
            wave += busy[: max(min(busy[0].settings.wave_size, _room(busy[0], serving)), 1)]
    return wave


def waves(pending: Sequence[Worker], serving: Collection[Worker]) -> Iterator[tuple[list[Worker], set[Worker]]]:
    """Each wave, with who serves just before it, if every earlier one succeeds."""
    pending, serving = list(pending), set(serving)
    while pending:
        wave = next_wave(pending, serving)
        yield wave, set(serving)
        serving |= set(wave)
        pending = [worker for worker in pending if worker not in wave]


def shortfall(wave: Collection[Worker], serving: Collection[Worker]) -> str | None:
    """Why taking this wave out would go below the minimum."""
    for role in ROLES:
        leaving = [worker for worker in of_role(wave, role) if worker in serving]
        if leaving and len(leaving) > _room(leaving[0], serving):
            left = len(of_role(serving, role)) - len(leaving)
            minimum = f"fewer than dsv4_min_serving ({leaving[0].settings.min_serving})"
            serve = f"{left} {role} workers serve, {minimum}" if left else f"no {role} worker serves"
            return f"while {leaving[0].name} is out, {serve}"
    return None


def choose_canary(
    candidates: Sequence[Worker], changing: Collection[Worker], serving: Collection[Worker], preferred: Collection[str]
) -> Pair:
    def rank(worker: Worker) -> tuple[bool, ...]:
        # A live worker gives a baseline, but a dead one is better than a gap in service.
        affordable = (worker in serving) == (_room(worker, serving) > 0)
        return worker in changing, worker.host in preferred, affordable

    if not all(of_role(candidates, role) for role in ROLES):
        raise BadInput("--canary needs a prefill and a decode worker, and --limit leaves only one role")
    return Pair(max(of_role(candidates, "prefill"), key=rank), max(of_role(candidates, "decode"), key=rank))
