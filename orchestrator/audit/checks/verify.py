"""What the probes found, as findings of each worker in the group that was tested."""

from collections.abc import Iterable, Iterator

from orchestrator.audit.catalogue import VERIFY
from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at
from orchestrator.probes.verification import ProbeResult


def check(results: Iterable[ProbeResult]) -> Iterator[CheckOutcome]:
    for result in results:
        if outcome := _outcome(result):
            yield from (at(worker, outcome) for worker in result.workers)


def _outcome(result: ProbeResult) -> CheckOutcome | None:
    first, _, rest = result.evidence.partition("\n")
    message = f"{result.name}: {first}"
    if result.verdict == "fail":
        fix = "see all of it with dsv4ops verify, and find the patch with dsv4ops bisect --gate parity"
        return Finding(f"{VERIFY}.{result.name}", "fail", result.name, message, fix, detail=rest)
    if result.verdict == "not-applicable":
        return Finding(f"{VERIFY}.not-applicable", "info", result.name, message)
    return Unchecked(VERIFY, message) if result.verdict == "inconclusive" else None
