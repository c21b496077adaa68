"""What a worker's own parsers make of scripted model output."""

from collections.abc import Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, gap
from orchestrator.observe.observation import WorkerObservation

OTHER_MODEL = "the model is not of DeepSeek's family, so the scripted replies do not apply"
_PARSERS = {
    "reasoning_parser": ("reasoning reaches clients as content", "deepseek-v4"),
    "tool_call_parser": ("calls reach clients as markup in the content", "deepseekv4"),
}


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    conformance, settings = observed.conformance, observed.facts.effective or {}
    if not observed.worker.answers_clients:
        return
    if conformance is None:
        yield gap(observed, "reply", "effective", "encoding")
        return
    if conformance.is_other_model:
        yield Finding("reply.not-applicable", "info", "model", OTHER_MODEL)
        return
    for name, (harm, parser) in _PARSERS.items():
        if not settings.get(name):
            flag = name.replace("_", "-")
            fix = f"add to dsv4_flags: {flag}: {parser}{'1' if conformance.revision == 'v4.1' else ''}"
            yield Finding("reply.no-parser", "warn", f"--{flag}", f"it has no --{flag}, so {harm}", fix)
    if not conformance.is_known_to_recipe:
        message = "deepseek-recipe does not know this checkpoint's markup, so no reply with a call was tried"
        yield Finding("reply.not-applicable", "info", "calls", message)
    for result in conformance.replies:
        if result.status == "unknown":
            yield Unchecked("reply", result.message)
        elif result.status == "fail":
            yield Finding(
                "reply.misread",
                "fail",
                result.script,
                f"{result.script}: {result.message}",
                "find the patch or the parser flag that causes it: dsv4ops bisect --gate reply",
                detail=result.diff,
                fixed_by=() if observed.patches & set(result.fixed_by) else result.fixed_by,
            )
