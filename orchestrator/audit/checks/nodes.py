"""The nodes of one worker, against its leader."""

from collections.abc import Iterator, Sequence

from orchestrator.audit.finding import CheckOutcome, Finding, at, gap
from orchestrator.fleet import agreement
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted


def check_alike(nodes: Sequence[WorkerObservation]) -> Iterator[CheckOutcome]:
    running = {observed.worker: observed for observed in nodes if observed.worker.span and observed.facts.process}
    known = {}
    for node, observed in running.items():
        if observed.facts.launch and observed.facts.files_digest:
            known[node] = observed
        else:
            yield at(node, gap(observed, "fleet", "location", "launch", "files"))
    for leader, observed in known.items():
        for node in filter(known.__contains__, leader.followers):
            wanted, found = _terms(observed, known[node]), _terms(known[node], observed)
            for subject in sorted(
                subject for subject in {*wanted, *found} if wanted.get(subject) != found.get(subject)
            ):
                expected, actual = wanted.get(subject), found.get(subject)
                message = f"{subject} is {quoted(actual)}, but {quoted(expected)} on its leader {leader.name}"
                fix = "make them the same, and restart the worker: its nodes compute one model together"
                yield at(
                    node, Finding("fleet.nodes-differ", "fail", subject, message, fix, plain(expected), plain(actual))
                )


def _terms(observed: WorkerObservation, other: WorkerObservation) -> dict[str, str | None]:
    facts, launch = observed.facts, observed.facts.launch
    assert launch and facts.files_digest
    terms: dict[str, str | None] = {"the digest of SGLang's files": facts.files_digest[:12]}
    terms["the deployment"] = observed.deployment
    terms["the image"] = facts.container.image_id[:19] if facts.container else None
    terms |= agreement.shared_by_nodes(launch.flags, launch.env)
    # A leader that hangs does not say which model it has.
    if facts.model and other.facts.model:
        terms |= {f"the model's {name}": digest[:12] for name, digest in facts.model.digests.items()}
    if facts.gpus is not None and other.facts.gpus is not None:
        terms["the GPU"] = ", ".join(sorted({gpu.name for gpu in facts.gpus})) or None
    return {subject: value for subject, value in terms.items() if not observed.worker.settings.ignores(subject)}
