"""A real generation with real KV transfer, which no health check makes."""

import time
from collections.abc import Sequence

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Pair, Worker, of_role
from orchestrator.fleet.store.record import GateResult
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.probes.probe import Probe, RequestFailed, generate, token_ids
from orchestrator.wording import some

_NEW_TOKENS = 4
_TRIES = 3


def crossings(restarted: Sequence[Worker], partners: Sequence[Worker]) -> list[Pair]:
    """Each restarted prefill with every decode, which may remember its old address; each restarted decode once."""
    decodes = of_role(dict.fromkeys([*restarted, *partners]), "decode")
    if prefills := of_role(restarted, "prefill"):
        return [Pair(prefill, decode) for prefill in prefills for decode in decodes]
    return [
        Pair(prefill, decode) for prefill in of_role(partners, "prefill")[:1] for decode in of_role(restarted, "decode")
    ]


def judge(sessions: Sessions, pairs: Sequence[Pair]) -> GateResult:
    if not pairs:
        return GateResult(name="generation", verdict="not-applicable", evidence="no worker of the other role is up")
    try:
        for pair in pairs:
            _prove(Probe(sessions, pair))
    except Dsv4Error as error:
        return GateResult(
            name="generation",
            verdict="fail" if isinstance(error, RequestFailed) else "inconclusive",
            evidence=error.message,
        )
    return GateResult(
        name="generation", verdict="pass", evidence=f"tokens came through {some([str(pair) for pair in pairs])}"
    )


def _prove(probe: Probe) -> None:
    for attempt in range(1, _TRIES + 1):
        try:
            (answer,) = probe.require([generate(token_ids(96, 0), _NEW_TOKENS)], timeout=60)
            made = len(answer.body.get("output_ids") or ())
            if made != _NEW_TOKENS:
                raise RequestFailed(f"{probe.pair} made {made} of {_NEW_TOKENS} tokens")
            return
        except RequestFailed:
            if attempt == _TRIES:
                raise
            time.sleep(6)  # decode forgets a prefill's old address after two missed heartbeats, 5 s apart
