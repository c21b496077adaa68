"""SGLang servers that share a worker's host, and that the inventory does not have."""

from collections.abc import Iterator, Sequence

from orchestrator.audit.finding import CheckOutcome, Finding, Severity, Unchecked, at
from orchestrator.fleet.model import Machine, Worker
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.process.others import OtherServer


def check(observed: Sequence[WorkerObservation], declared: Sequence[Worker]) -> Iterator[CheckOutcome]:
    """Once for each machine."""
    # One machine may be in the inventory under two names.
    running = {
        (each.facts.process.pid, each.worker.settings.port, each.facts.process.started)
        for each in observed
        if each.facts.process
    }
    read = {each.worker for each in observed if each.facts.process}
    unread = {(worker.machine, worker.settings.port) for worker in declared if worker not in read}

    def is_known(server: OtherServer, machine: Machine) -> bool:
        is_running = any(
            known == [server.pid, server.port] and abs(started - server.started) < 1 for *known, started in running
        )
        return is_running or (machine, server.port) in unread

    for machine, first in {each.worker.machine: each for each in reversed(observed)}.items():
        if "others" in first.facts.unread:
            yield at(first.worker, Unchecked("fleet", first.facts.unread["others"]))
        for server in first.facts.others:
            if first.worker.is_declared and not is_known(server, machine):
                yield at(first.worker, _finding(server))


def _finding(server: OtherServer) -> Finding:
    subject = f"port {server.port}" if server.port else server.owner
    message = "another SGLang server runs on its host" + (f", on {subject}" if server.port else "")
    message += ", and logs its requests" if server.logs_requests else ""
    fix = "stop it, or add it to the inventory; if it belongs to another fleet, waive this finding"
    severity: Severity = "fail" if server.logs_requests else "warn"
    return Finding("fleet.other-server", severity, subject, message, fix, source=f"{server.owner}, pid {server.pid}")
