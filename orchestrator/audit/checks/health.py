"""Whether a worker is up, and stays up."""

from collections.abc import Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, gap
from orchestrator.observe.observation import WorkerObservation, log_command

_RECENT = 24 * 3600
_LOOP_RESTARTS, _LOOP_UPTIME = 3, 900


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    facts, unit = observed.facts, observed.worker.unit
    state, process, journal = facts.state, facts.process, f"see: {log_command(observed.worker, facts)}"
    if state.sub == "auto-restart" or (
        state.restarts >= _LOOP_RESTARTS and (not process or process.age < _LOOP_UPTIME)
    ):
        yield Finding("fleet.restart-loop", "fail", unit, f"{unit} keeps crashing and restarting", journal)
    elif process is None and state.active != "active":
        yield Finding("fleet.down", "fail", unit, facts.unread.get("process", f"{unit} is {state.active}"), journal)
    elif process is None:
        yield gap(observed, "fleet")
    elif state.restarts and process.age < _RECENT:
        yield Finding("fleet.restarted", "warn", unit, f"{unit} crashed and was restarted in the last day", journal)
    if process and not process.owns_port:
        message = f"a process outside {unit} holds its port, and answers in its place"
        yield Finding("fleet.port-taken", "fail", unit, message, "find it with ss -ltnp, and stop it")
    if facts.health_problem:
        yield Finding("fleet.unhealthy", "fail", unit, f"/health fails: {facts.health_problem}", journal)
