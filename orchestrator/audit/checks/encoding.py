"""The token ids that each worker builds, against the references and against the other workers."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at, gap
from orchestrator.encoding import RULES, CaseResult
from orchestrator.encoding.chat import V41
from orchestrator.encoding.diagnose import Deviation
from orchestrator.encoding.oracle import NEEDS_REVISION
from orchestrator.observe.observation import Conformance, WorkerObservation
from orchestrator.wording import count, some

OTHER_MODEL = "the model is not of DeepSeek's family, so the V4 encoding cases do not apply"
_MOST_REASONS = 3


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    conformance = observed.conformance
    if conformance is None:
        yield gap(observed, "encoding", "effective", "encoding")
        return
    if conformance.is_other_model:
        yield Finding("encoding.other-model", "info", "model", OTHER_MODEL)
        return
    yield from _references(observed, conformance)
    yield from _deviations(observed, conformance)
    for rule, results in _grouped(conformance.results, "info", lambda result: result.rule).items():
        yield Finding("encoding.deliberate", "info", rule, f"{rule}: {results[0].message}", detail=_cases(results))
    reasons = []
    for message, results in _grouped(conformance.results, "unknown", lambda result: result.message).items():
        hint = f" Set dsv4_checkpoint, or {_fetching(observed)}" if message == NEEDS_REVISION else ""
        reasons.append(f"{some([result.case for result in results])}: {message}{hint}")
    if reasons:
        yield Unchecked("encoding", "; ".join(reasons[:_MOST_REASONS]))


def _grouped(
    results: Sequence[CaseResult], status: str, key: Callable[[CaseResult], str]
) -> dict[str, list[CaseResult]]:
    groups = defaultdict(list)
    for result in results:
        if result.status == status:
            groups[key(result)].append(result)
    return groups


def _cases(results: Sequence[CaseResult]) -> str:
    return f"{count(len(results), 'case')}: {some([result.case for result in results])}"


def _deviations(observed: WorkerObservation, conformance: Conformance) -> Iterator[Finding]:
    """One finding for each rule. It names a patch only if that removes the difference from every case."""
    by_rule: dict[str, list[tuple[CaseResult, Deviation]]] = defaultdict(list)
    for result in conformance.results:
        for deviation in result.deviations:
            by_rule[deviation.rule or result.rule].append((result, deviation))
    for rule, found in by_rule.items():
        example, deviation = min(found, key=lambda each: (bool(each[1].fixed_by), len(each[0].deviations)))
        message, diff = example.message, example.diff
        if deviation is not example.deviations[0]:
            message, diff = f"{RULES[rule].statement}; the worker's prompt differs.", deviation.diff
        patches = deviation.fixed_by
        fix = (
            f"find the patch or the setting that causes it: {shlex.join(['dsv4ops', 'bisect', '--case', example.case])}"
        )
        if rule == "effort-text" and not conformance.has_encoder and conformance.revision != V41:
            patches, fix = (), f"the fix reads the checkpoint's encoder, so first {_fetching(observed)}"
        detail = f"{_cases([result for result, _ in found])}\n{diff}".strip()
        yield Finding("encoding.deviation", "fail", rule, f"{rule}: {message}", fix, detail=detail, fixed_by=patches)


def _fetching(observed: WorkerObservation) -> str:
    settings, model = observed.facts.effective or {}, observed.facts.model
    name, folder = str(settings.get("tokenizer_path")), str(model and model.folder)
    if f"/models--{name.replace('/', '--')}/snapshots/" in folder:
        command = ["hf", "download", name, "--include", "encoding/*", "--revision", folder.rpartition("/")[2]]
        return f"fetch its encoder on its host, as the service's user: {shlex.join(command)}"
    command = ["hf", "download", "REPO", "--include", "encoding/*", "--local-dir", folder]
    return f"fetch its encoder on its host, from the REPO that the weights came from: {shlex.join(command)}"


def _references(observed: WorkerObservation, conformance: Conformance) -> Iterator[CheckOutcome]:
    vectors = conformance.vectors
    if conformance.encoder_problem:
        yield Unchecked("encoding", f"the checkpoint's encoder did not run: {conformance.encoder_problem}")
    elif not conformance.has_encoder:
        revision = (
            f"the {conformance.revision} revision" if conformance.revision else "what all of V4's revisions share"
        )
        message = f"the model has no encoding/ folder: deepseek-recipe stands in, for {revision}"
        yield Finding("encoding.no-encoder", "info", "encoding/", message, _fetching(observed))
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
        if not observed.conformance:
            continue
        for result in observed.conformance.results:
            if result.digest:
                # A wrong prompt can differ from run to run: stock SGLang 0.5.13 writes an object's address into one.
                built = repr([each.rule for each in result.deviations]) if result.deviations else result.digest
                by_case[result.case][built].append(observed)
                if result.status == "fail":
                    wrong.add((result.case, built))
    odd: dict[int, list[str]] = defaultdict(list)
    for case, camps in by_case.items():
        usual = max(camps, key=lambda digest: ((case, digest) not in wrong, len(camps[digest])))
        for observed in (observed for digest, camp in camps.items() if digest != usual for observed in camp):
            odd[id(observed)].append(case)
    for observed in fleet:
        if cases := odd.get(id(observed)):
            message = f"it builds other token ids than other workers in {count(len(cases), 'case')}"
            fix = "bring every worker to the same release, environment and model files"
            yield at(
                observed.worker,
                Finding("encoding.workers-disagree", "fail", "prompts", message, fix, detail=some(cases)),
            )
