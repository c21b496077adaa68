"""The token ids that each worker builds, against the references and against the other workers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at, gap
from orchestrator.encoding import CaseResult
from orchestrator.observe.observation import Conformance, WorkerObservation
from orchestrator.wording import count, some

OTHER_MODEL = "the model is not of DeepSeek's family, so the V4 encoding cases do not apply"


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    conformance = observed.conformance
    if conformance is None:
        yield gap(observed, "encoding", "effective", "encoding")
        return
    if conformance.is_other_model:
        yield Finding("encoding.other-model", "info", "model", OTHER_MODEL)
        return
    yield from _references(conformance)
    groups: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for result in conformance.results:
        groups[result.status, result.rule].append(result)
    for (status, rule), results in groups.items():
        first, cases = results[0], f"{count(len(results), 'case')}: {some([result.case for result in results])}"
        if status == "fail":
            patches = ", ".join(first.fixed_by)
            fix = f"roll out the shipped patch {patches} (dsv4ops patch add-shipped {' '.join(first.fixed_by)})"
            fix = fix if patches else "find the patch or the setting that causes it"
            yield Finding(
                "encoding.deviation",
                "fail",
                rule,
                f"{rule}: {first.message}",
                fix,
                detail=f"{cases}\n{first.diff}".strip(),
            )
        elif status == "info":
            yield Finding("encoding.deliberate", "info", rule, f"{rule}: {first.message}", detail=cases)
    if unknown := [result for result in conformance.results if result.status == "unknown"]:
        yield Unchecked("encoding", f"{some([result.case for result in unknown])}: {unknown[0].message}")


def _references(conformance: Conformance) -> Iterator[CheckOutcome]:
    vectors = conformance.vectors
    if conformance.encoder_problem:
        yield Unchecked("encoding", f"the checkpoint's encoder did not run: {conformance.encoder_problem}")
    elif not conformance.has_encoder:
        message = (
            f"the model has no encoding/ folder: deepseek-recipe stands in, for the {conformance.revision} revision"
        )
        yield Finding("encoding.no-encoder", "info", "encoding/", message, "set dsv4_checkpoint if that is not yours")
    elif not vectors.total:
        message = f"the checkpoint's encoder ({conformance.revision}) comes with no test vectors"
        yield Finding("encoding.no-vectors", "info", "encoding/tests", message)
    if vectors.failed:
        message = f"the checkpoint's encoder fails {len(vectors.failed)} of its own {vectors.total} test vectors"
        fix = "restore the encoding/ folder from the checkpoint's publisher"
        yield Finding("encoding.vectors", "fail", "encoding/tests", message, fix, detail=some(vectors.failed))


def check_agreement(fleet: Sequence[WorkerObservation]) -> Iterator[CheckOutcome]:
    """Prefill and decode each build the prompt, so two that disagree break a request between them."""
    by_case: dict[str, dict[str, list[WorkerObservation]]] = defaultdict(lambda: defaultdict(list))
    wrong = set()
    for observed in fleet:
        for result in observed.conformance.results if observed.conformance else ():
            if result.digest:
                by_case[result.case][result.digest].append(observed)
                if result.status == "fail":
                    wrong.add((result.case, result.digest))
    odd: dict[int, list[str]] = defaultdict(list)
    for case, camps in by_case.items():
        usual = max(camps, key=lambda digest: ((case, digest) not in wrong, len(camps[digest])))
        for observed in (observed for digest, camp in camps.items() if digest != usual for observed in camp):
            odd[id(observed)].append(case)
    for observed in fleet:
        if cases := odd.get(id(observed)):
            message = f"it builds other token ids than other workers in {count(len(cases), 'case')}"
            fix = "bring every worker to the same release, variables and model files"
            yield at(
                observed.worker,
                Finding("encoding.workers-disagree", "fail", "prompts", message, fix, detail=some(cases)),
            )
