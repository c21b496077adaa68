"""A decode worker keeps a prefill worker's addresses until it has missed enough heartbeats. A restart changes them."""

from collections.abc import Iterator, Sequence

from orchestrator.fleet.model import Worker, names, of_role
from orchestrator.observe.observation import WorkerObservation

_INTERVAL, _FAILURES = "SGLANG_DISAGGREGATION_HEARTBEAT_INTERVAL", "SGLANG_DISAGGREGATION_HEARTBEAT_MAX_FAILURE"


def problems(restarts: Sequence[Sequence[Worker]], observed: Sequence[WorkerObservation]) -> Iterator[str]:
    """`restarts` has the workers that restart together. Later versions also forget an address that has failed."""
    decodes = [
        each for each in observed if each.worker.role == "decode" and (each.facts.version or "").startswith("0.")
    ]
    patience = {each.worker: _seconds_to_forget(each) for each in decodes}
    for together in restarts:
        for prefill in of_role(together, "prefill"):
            longest = prefill.settings.prefill_pause + prefill.settings.start_timeout
            if stale := [
                decode for decode, seconds in patience.items() if seconds > longest and decode not in together
            ]:
                yield (
                    f"{names(stale)} would not notice the restart of {prefill.name}, and requests through it would "
                    f"hang; remove {_FAILURES} and {_INTERVAL}, and roll out to the decode hosts first, with --limit"
                )
                return


def _seconds_to_forget(decode: WorkerObservation) -> float:
    env = decode.facts.launch.env if decode.facts.launch else {}
    try:
        return float(env.get(_INTERVAL, 5)) * int(env.get(_FAILURES, 2))
    except ValueError:
        return 0  # SGLang then takes its default
