"""The fleet as a whole: who is in the router, and whether the workers match each other."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import AFTER_BISECT
from orchestrator.observe.observation import RouterObservation, WorkerObservation
from orchestrator.wording import some


def _effective(*names: str) -> Callable[[WorkerObservation], Any]:
    return lambda observed: (
        observed.facts.effective and " ".join(str(observed.facts.effective.get(name)) for name in names)
    )


def _file(name: str) -> Callable[[WorkerObservation], Any]:
    return lambda observed: (
        observed.facts.model and observed.facts.model.digests and observed.facts.model.digests[name][:12]
    )


# Any prefill can be paired with any decode, so each of these must be the same on every worker.
_SHARED: dict[str, Callable[[WorkerObservation], Any]] = {
    "page size": _effective("page_size"),
    "KV dtype": _effective("kv_cache_dtype"),
    "transfer backend": _effective("disaggregation_transfer_backend"),
    "SGLang version": lambda observed: (
        observed.facts.effective and str(observed.facts.effective.get("version")).partition("+")[0]
    ),
    "model name": _effective("served_model_name"),
    "model config": _file("config.json"),
    "tokenizer": _file("tokenizer.json"),
    "checkpoint encoder": _file("encoding/encoding_dsv4.py"),
    "encoder choice": _effective("tool_call_parser", "reasoning_parser", "chat_template"),
    "sampling defaults": lambda observed: (
        observed.facts.model and json.dumps(observed.facts.model.sampling, sort_keys=True)
    ),
}


def _odd_ones(
    fleet: Sequence[WorkerObservation], read: Callable[[WorkerObservation], Any]
) -> Iterator[tuple[Worker, str, str, str]]:
    """(worker, its value, the usual value, who has that)."""
    values = {observed.worker: str(value) for observed in fleet if (value := read(observed))}
    for usual, _ in Counter(values.values()).most_common(1):
        others = some([worker.name for worker, value in values.items() if value == usual])
        yield from ((worker, value, usual, others) for worker, value in values.items() if value != usual)


def check_match(fleet: Sequence[WorkerObservation]) -> Iterator[CheckOutcome]:
    for observed in fleet:
        if observed.facts.process and observed.facts.effective is None:
            yield at(observed.worker, observed.gap("fleet", "effective"))
    for subject, read in _SHARED.items():
        for worker, value, usual, others in _odd_ones(fleet, read):
            message = f"its {subject} is {value}, but {usual} on {others}"
            fix = "make them the same: the router pairs any prefill with any decode"
            yield at(worker, Finding("fleet.mismatch", "fail", subject, message, fix, usual, value))
    for worker, value, usual, others in _odd_ones(fleet, _release):
        message = f"it runs {value}, but {others}: {usual}"
        yield at(
            worker, Finding("fleet.mixed-releases", "fail", "release", message, "roll out, or roll back", usual, value)
        )


def _release(observed: WorkerObservation) -> str | None:
    process = observed.facts.process
    return None if process is None else f"release {process.release}" if process.release else "unmanaged SGLang"


def check_router(
    observed: RouterObservation, declared: Sequence[Worker], audited: Sequence[Worker]
) -> Iterator[CheckOutcome]:
    router, facts, run = observed.router, observed.facts, observed.unfinished
    if run and run.outcome != "held" and not observed.lock:
        message = f"the {run.kind} of {run.release} by {run.owner} did not finish"
        fix = AFTER_BISECT if run.kind == "bisect" else "dsv4ops rollout --resume, or dsv4ops rollback"
        yield at(router, Finding("fleet.unfinished-rollout", "fail", run.id, message, fix))
    if facts.members is None:
        unit = router.settings.router_unit
        down = Finding("fleet.down", "fail", unit, f"{unit} is {facts.active}", f"see: journalctl -u {unit}")
        yield at(router, down if facts.active != "active" else Unchecked("fleet", facts.problem or ""))
        return
    members = {member.url: member for member in facts.members}
    for url in sorted(members.keys() - {worker.url for worker in declared}):
        message = f"it sends traffic to {url}, which is not in the inventory"
        yield at(router, Finding("fleet.stranger", "fail", url, message, "remove it, or correct dsv4_address"))
    for worker in audited:
        member, subject = members.get(worker.url), router.host
        if member is None:
            message = f"it is not in the router on {subject}"
            yield at(worker, Finding("fleet.not-in-router", "fail", subject, message, "roll out, which admits it"))
        elif member.role != worker.role or (member.bootstrap_port or 8998) != (worker.member.bootstrap_port or 8998):
            message = f"{subject} lists it as {member.role} with bootstrap port {member.bootstrap_port}"
            yield at(worker, Finding("fleet.router-entry", "fail", subject, message, "correct the router's unit"))
        elif not member.healthy:
            message = f"{subject} holds it to be unhealthy, and sends it nothing"
            yield at(worker, Finding("fleet.router-entry", "fail", subject, message, "roll out, which admits it anew"))
        elif facts.starts_with is not None and (worker.url not in facts.starts_with or worker.url in facts.held):
            message = f"the router's unit on {subject} does not list it, so a restart of the router would drop it"
            yield at(worker, Finding("fleet.router-unit", "warn", subject, message, "dsv4ops provision"))
