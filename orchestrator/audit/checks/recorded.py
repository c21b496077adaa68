"""A worker against the record that a rollout, `adopt` or `record` took of it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, Severity, Unchecked
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.closure.differences import DEFECTS, ClosureDifference
from orchestrator.remote.closure.host import TUNING
from orchestrator.wording import count, some

ACCEPT = "if it is meant, accept it: dsv4ops record"
TAKE = "dsv4ops record takes one, and restarts nothing"
_MOST_OF_A_KIND = 20
_KINDS = {
    "unit": ("env.unit", "undo the edit; a rollout restores a unit of its own, and sets a new drop-in aside"),
    "process": ("env.process", "roll out, which restarts it"),
    "host": ("env.host", "undo that on the host"),
    "bytecode": ("code.bytecode", "roll out, which compiles it anew"),
    "hook": ("code.hook", "put it back as it was, and restart the worker"),
    "package": ("code.package", "put the package back as it was, and restart the worker"),
    "sglang": ("code.changed", "put it back as it was, and restart the worker"),
    "runtime": ("code.changed", "put it back as it was, and restart the worker"),
    "library": ("code.library", "put it back as it was, and restart the worker"),
    "model": ("code.model", "restore the model's files, and restart the worker"),
    "file": ("code.file", "put it back as it was"),
}
_OF_SETTINGS = ("unit", "process", "host")
_HAS_HAPPENED = {
    "added": "was added",
    "removed": "was removed",
    "changed": "was changed",
    "truncated": "is shorter than its header says, and would not load",
    "closed": "cannot be read by the server's user, and would not load",
    "unreadable": "was closed to some who could read it",
    "rewritten": "was written again, though its size and its samples are the same",
    "touched": "has a new change time, from a write or a change of its owner, mode or links",
}
_ROLE_OF = {"hook": "the start-up hook ", "model": "the model's ", "library": "the library "}


def _message(difference: ClosureDifference) -> str:
    subject, before, after = difference.subject, difference.before, difference.after
    if difference.kind in _OF_SETTINGS:
        is_hidden = plain(before) == plain(after)
        return f"{subject} has changed" if is_hidden else f"{subject} is {quoted(after)}, recorded {quoted(before)}"
    if difference.kind == "package":
        return f"the package {subject} is {after or 'gone'}, recorded {before or 'as absent'}"
    if difference.change == "miscompiled":
        return f"Python runs {subject} in place of its source, which does not compile to that"
    if difference.change == "new":
        return f"it loads from {subject}, and the record has other files or none there"
    if difference.change == "gone":
        return f"it no longer loads from {subject}, as it did when it was recorded"
    if difference.count > 1:
        return f"each of {count(difference.count, 'file')} in {subject} {_HAS_HAPPENED[difference.change]}"
    return f"{_ROLE_OF.get(difference.kind, '')}{subject} {_HAS_HAPPENED[difference.change]}"


def finding_of(difference: ClosureDifference) -> Finding:
    identifier, repair = _KINDS[difference.kind]
    # The system's own updates change libraries, and a change time alone proves nothing.
    is_an_update = difference.kind == "library" and difference.change != "removed"
    is_minor = is_an_update or difference.change == "touched" or difference.source.startswith(TUNING)
    severity: Severity = "warn" if is_minor else "fail"
    if difference.change in DEFECTS:
        fix = "delete it, and restart the worker" if difference.kind == "runtime" else repair
    else:
        fix = f"{repair}; {ACCEPT}"
    # Two drop-ins may set one directive.
    is_of_a_drop_in = difference.kind == "unit" and difference.source.endswith(".conf")
    is_of_a_drop_in |= difference.kind == "host" and bool(difference.source)
    subject = difference.subject + (f" in {difference.source.rpartition('/')[2]}" if is_of_a_drop_in else "")
    named = some(difference.files, len(difference.files)) + (
        ", ..." if difference.count > len(difference.files) else ""
    )
    values = (plain(difference.before), plain(difference.after))
    detail = named if difference.files else ""
    return Finding(identifier, severity, subject, _message(difference), fix, *values, difference.source, detail)


def findings_of(differences: Iterable[ClosureDifference]) -> Iterator[Finding]:
    seen: Counter[str] = Counter()
    rest: dict[str, list[Finding]] = {}
    for finding in sorted(map(finding_of, differences), key=lambda finding: finding.severity):
        seen[finding.id] += 1
        if seen[finding.id] <= _MOST_OF_A_KIND:
            yield finding
        else:
            rest.setdefault(finding.id, []).append(finding)
    for identifier, more in rest.items():
        message, subjects = f"{count(len(more), 'more difference')} from the record", [each.subject for each in more]
        yield Finding(identifier, more[0].severity, "more", message, more[0].fix, detail=some(subjects))


def check_start(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    facts = observed.facts
    if "closure" in facts.unread:
        yield Unchecked("env", facts.unread["closure"])
    yield from findings_of(each for each in _differences(observed) if each.kind in _OF_SETTINGS)


def check_files(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    facts, closure = observed.facts, observed.facts.closure
    if "closure" in facts.unread:
        yield Unchecked("code", facts.unread["closure"])
    if closure is None or facts.process is None:
        return
    if not closure.is_recorded and observed.worker.is_declared:
        message = f"nothing records what its runtime, its model and its unit should be; {TAKE}"
        yield Finding("code.no-record", "info", "record", message, "dsv4ops record")
    of_files = (each for each in closure.differences if each.kind not in _OF_SETTINGS)
    yield from findings_of(each for each in of_files if not _is_told_already(each, observed))
    yield from _stale(closure)
    if closure.unread and closure.is_recorded:
        yield Unchecked("code", f"the files of the model {some(closure.unread)} were not found, or cannot be read")
    if closure.only_sampled:
        lacking = f"the record has no whole hash of {count(closure.only_sampled, 'large file')}"
        yield Unchecked("code", f"{lacking}; dsv4ops record --deep takes them")


def _differences(observed: WorkerObservation) -> list[ClosureDifference]:
    return observed.facts.closure.differences if observed.facts.closure else []


def _is_told_already(difference: ClosureDifference, observed: WorkerObservation) -> bool:
    """The code check holds SGLang's own files to pip's record, a commit or an image."""
    code, location = observed.facts.code, observed.facts.location
    if difference.kind not in ("sglang", "runtime") or code is None or location is None:
        return False
    if difference.change in ("new", "gone"):
        return location.package != code.expected_package
    if difference.kind != "sglang":
        return False
    paths = [f"{difference.subject}/{name}" for name in difference.files] or [difference.subject]
    told = tuple(f"/{each.path}" for each in code.differences)
    return all(path.endswith(told) for path in paths)


def _stale(closure: ClosureFacts) -> Iterator[Finding]:
    if closure.stale:
        message = "files were written after the process started, so it may run with what is no longer on disk"
        fix = "roll out, which restarts it"
        yield Finding("code.stale-process", "warn", "recorded files", message, fix, detail=some(closure.stale))
