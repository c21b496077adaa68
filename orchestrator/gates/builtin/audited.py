"""The gates that are the audit's own checks: identity, env, logging and encoding."""

from collections.abc import Mapping, Sequence

from orchestrator.audit.checks import check_worker
from orchestrator.audit.finding import Finding, Unchecked
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.rollout.plan.drift import is_drift
from orchestrator.rollout.run.transaction import Fleet
from orchestrator.wording import some


def identity(fleet: Fleet, workers: Sequence[Worker], observation: FleetObservation | None = None) -> GateResult:
    observation = observation or require_all(gather(fleet.sessions, workers, ["code"]))
    faults, pids = [], []
    for observed in observation.workers:
        process, wanted = observed.facts.process, fleet.step(observed.worker).deployment
        if process is None or (process.release, process.deployment) != (fleet.run.release, wanted):
            runs = f"release {process.release}, deployment {process.deployment}" if process else "nothing"
            faults.append(f"{observed.worker.name} runs {runs}, not deployment {wanted}")
        elif not process.owns_port:
            faults.append(f"{observed.worker.name}: another process answers on its port")
        else:
            pids.append(f"{observed.worker.name} (pid {process.pid})")
    return _gate(
        "identity", "code", observation, faults, f"{some(pids)}: every file is that of release {fleet.run.release}"
    )


def env(observation: FleetObservation) -> GateResult:
    return _gate("env", "env", observation, [], "the variables and flags in the live processes are those declared")


def logging(observation: FleetObservation) -> GateResult:
    faults, declared = [], set()
    for observed in observation.workers:
        for result in check_worker(observed, ["logging"]):
            if isinstance(result, Finding) and result.severity == "fail" and not is_drift(result):
                if _is_declared(result, observed):
                    declared.add(result.subject)
                else:
                    faults.append(f"{observed.worker.name}: {result.message}")
    quiet = "a marker request left no text in any log"
    return _gate(
        "logging",
        "logging",
        observation,
        faults,
        f"users' text goes only where declared: {some(sorted(declared))}" if declared else quiet,
    )


def _is_declared(finding: Finding, observed: WorkerObservation) -> bool:
    settings = observed.worker.settings
    switch = "--log-requests" if finding.id == "logging.requests" else finding.subject
    return (
        switch in settings.flags
        or switch in settings.env
        or any(switch in patch.env for patch in observed.facts.patches)
    )


def _gate(name: str, check: str, observation: FleetObservation, faults: Sequence[str], otherwise: str) -> GateResult:
    results = [
        (observed.worker.name, result) for observed in observation.workers for result in check_worker(observed, [check])
    ]
    faults = [
        *faults,
        *(f"{worker}: {each.message}" for worker, each in results if isinstance(each, Finding) and is_drift(each)),
    ]
    gaps = [f"{worker}: {each.reason}" for worker, each in results if isinstance(each, Unchecked)]
    return GateResult(
        name=name,
        verdict="fail" if faults else "inconclusive" if gaps else "pass",
        evidence="\n".join((faults or gaps)[:8]) or otherwise,
        workers=names(observed.worker for observed in observation.workers),
    )


def case_statuses(observation: FleetObservation) -> dict[str, dict[str, str]]:
    """By role and case."""
    return {
        observed.worker.role: {result.case: result.status for result in observed.conformance.results}
        for observed in observation.workers
        if observed.conformance
    }


def encoding(observation: FleetObservation, before: Mapping[str, Mapping[str, str]] | None) -> GateResult:
    if before is None:
        return GateResult(name="encoding", verdict="not-applicable", evidence="there is no baseline to compare with")
    broken, unknown, passing, passed = {}, [], [], []
    for observed in observation.workers:
        earlier = before.get(observed.worker.role)
        if observed.conformance is None or not earlier or set(earlier.values()) == {"unknown"}:
            why = (
                "the baseline has no cases"
                if observed.conformance
                else observed.gap("encoding", "effective", "encoding").reason
            )
            unknown.append(f"{observed.worker.name}: {why}")
            continue
        sound = [result for result in observed.conformance.results if earlier.get(result.case) in ("pass", "info")]
        broken.update({result.case: result for result in sound if result.status == "fail"})
        unknown += [
            f"{observed.worker.name}: {result.case}: {result.message}" for result in sound if result.status == "unknown"
        ]
        passing.append(sum(result.status != "fail" for result in observed.conformance.results))
        passed.append(len(sound))
        total = len(observed.conformance.results)
    if broken:
        first = next(iter(broken.values()))
        text = f"cases that passed before now fail: {some(list(broken))}\n{first.message}\n{first.diff}"
        return GateResult(name="encoding", verdict="fail", evidence=text.strip())
    if unknown:
        return GateResult(name="encoding", verdict="inconclusive", evidence=unknown[0])
    if not min(passed):
        return GateResult(name="encoding", verdict="not-applicable", evidence="no case passed before")
    text = f"{min(passing)} of {total} cases pass, {min(passed)} did before, and none of those fails now"
    return GateResult(name="encoding", verdict="pass", evidence=text)
