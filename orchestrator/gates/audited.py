"""The gates that are the audit's own checks: identity, env, logging and encoding."""

from collections.abc import Mapping, Sequence

from orchestrator.audit.checks import check_worker
from orchestrator.audit.finding import Finding, Unchecked
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import Evidence, Seen
from orchestrator.rollout.plan.drift import is_drift
from orchestrator.rollout.run.transaction import Fleet
from orchestrator.wording import some


def identity(fleet: Fleet, workers: Sequence[Worker], evidence: Evidence | None = None) -> GateResult:
    evidence = evidence or require_all(gather(fleet.sessions, workers, ["code"]))
    faults, pids = [], []
    for seen in evidence.workers:
        process, wanted = seen.facts.process, fleet.step(seen.worker).deployment
        if process is None or (process.release, process.deployment) != (fleet.run.release, wanted):
            runs = f"release {process.release}, deployment {process.deployment}" if process else "nothing"
            faults.append(f"{seen.worker.name} runs {runs}, not deployment {wanted}")
        elif not process.owns_port:
            faults.append(f"{seen.worker.name}: another process answers on its port")
        else:
            pids.append(f"{seen.worker.name} (pid {process.pid})")
    return _gate(
        "identity", "code", evidence, faults, f"{some(pids)}: every file is that of release {fleet.run.release}"
    )


def env(evidence: Evidence) -> GateResult:
    return _gate("env", "env", evidence, [], "the variables and flags in the live processes are those declared")


def logging(evidence: Evidence) -> GateResult:
    faults, declared = [], set()
    for seen in evidence.workers:
        for result in check_worker(seen, ["logging"]):
            if isinstance(result, Finding) and result.severity == "fail" and not is_drift(result):
                if _is_declared(result, seen):
                    declared.add(result.subject)
                else:
                    faults.append(f"{seen.worker.name}: {result.message}")
    quiet = "a marker request left no text in any log"
    return _gate(
        "logging",
        "logging",
        evidence,
        faults,
        f"users' text goes only where declared: {some(sorted(declared))}" if declared else quiet,
    )


def _is_declared(finding: Finding, seen: Seen) -> bool:
    settings = seen.worker.settings
    switch = "--log-requests" if finding.id == "logging.requests" else finding.subject
    return (
        switch in settings.flags or switch in settings.env or any(switch in patch.env for patch in seen.facts.patches)
    )


def _gate(name: str, check: str, evidence: Evidence, faults: Sequence[str], otherwise: str) -> GateResult:
    results = [(seen.worker.name, result) for seen in evidence.workers for result in check_worker(seen, [check])]
    faults = [
        *faults,
        *(f"{worker}: {each.message}" for worker, each in results if isinstance(each, Finding) and is_drift(each)),
    ]
    gaps = [f"{worker}: {each.reason}" for worker, each in results if isinstance(each, Unchecked)]
    return GateResult(
        name=name,
        verdict="fail" if faults else "inconclusive" if gaps else "pass",
        evidence="\n".join((faults or gaps)[:8]) or otherwise,
        workers=names(seen.worker for seen in evidence.workers),
    )


def case_statuses(evidence: Evidence) -> dict[str, dict[str, str]]:
    """By role and case."""
    return {
        seen.worker.role: {result.case: result.status for result in seen.conformance.results}
        for seen in evidence.workers
        if seen.conformance
    }


def encoding(evidence: Evidence, before: Mapping[str, Mapping[str, str]] | None) -> GateResult:
    if before is None:
        return GateResult(name="encoding", verdict="not-applicable", evidence="there is no baseline to compare with")
    broken, unknown, passing, passed = {}, [], [], []
    for seen in evidence.workers:
        earlier = before.get(seen.worker.role)
        if seen.conformance is None or not earlier or set(earlier.values()) == {"unknown"}:
            why = (
                "the baseline has no cases"
                if seen.conformance
                else seen.gap("encoding", "effective", "encoding").reason
            )
            unknown.append(f"{seen.worker.name}: {why}")
            continue
        sound = [result for result in seen.conformance.results if earlier.get(result.case) in ("pass", "info")]
        broken.update({result.case: result for result in sound if result.status == "fail"})
        unknown += [
            f"{seen.worker.name}: {result.case}: {result.message}" for result in sound if result.status == "unknown"
        ]
        passing.append(sum(result.status != "fail" for result in seen.conformance.results))
        passed.append(len(sound))
        total = len(seen.conformance.results)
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
