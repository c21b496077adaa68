"""Looking for requests on the fleet, or in saved logs, and judging what is found."""

import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import cast

import pyzstd

from orchestrator.encoding import bundled, probe_plan
from orchestrator.encoding.oracle import revision_of
from orchestrator.encoding.vocabulary import Vocabulary, load_vocabulary
from orchestrator.errors import BadInput, Dsv4Error
from orchestrator.fleet.hosts.tokenizers import fetch_tokenizer
from orchestrator.fleet.model import Worker
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Session, Sessions
from orchestrator.remote import collect, fetching
from orchestrator.remote.facts import Query
from orchestrator.remote.logs import lines, packing
from orchestrator.remote.logs import search as logsearch
from orchestrator.remote.logs.join import Joiner, Search
from orchestrator.remote.logs.search import Found
from orchestrator.trace.served import read_served
from orchestrator.trace.traced import Copy, Traced, merged
from orchestrator.trace.verdict import Reference, judge

_ANY_WINDOW: dict[int, int] = {pyzstd.DParameter.windowLogMax: 31}
_ZSTD = replace(packing.ZSTD, open=partial(pyzstd.open, level_or_option=_ANY_WINDOW), errors=(pyzstd.ZstdError,))


@dataclass(frozen=True)
class Given:
    """What the operator says of the checkpoint. It wins over what a worker shows."""

    revision: str | None = None
    tokenizer: Path | None = None

    def __post_init__(self) -> None:
        if self.tokenizer and not self.tokenizer.is_file():
            hint = "it is tokenizer.json in the checkpoint's folder"
            raise BadInput(f"--tokenizer: {self.tokenizer} is not a file", hint)

    def over(self, reference: Reference) -> Reference:
        path = self.tokenizer
        vocabulary = (lambda: load_vocabulary(path)) if path else reference.vocabulary
        return replace(reference, revision=self.revision or reference.revision, vocabulary=vocabulary)


@dataclass(frozen=True)
class LogSource:
    """One worker's logs, or one saved file."""

    name: str
    found: Found
    reference: Reference = field(default_factory=Reference)


@dataclass(frozen=True)
class TraceResult:
    requests: list[Traced]
    """Oldest first."""
    places: list[LogSource]
    has_older: bool
    """Whether older matches were left out."""

    @property
    def gaps(self) -> list[tuple[str, str]]:
        return [(place.name, gap) for place in self.places for gap in place.found.gaps]

    @property
    def is_undecided(self) -> bool:
        return all(request.judgement.verdict == "unknown" for request in self.requests)


def judged(places: list[LogSource], given: Given, most: int) -> TraceResult:
    copies = []
    for place in places:
        reference = given.over(place.reference)
        for logged in place.found.requests:
            served = read_served(place.name, logged)
            copies.append(Copy(served, judge(served, reference), reference))
    requests = merged(copies)
    has_older = len(requests) > most or any(place.found.omitted for place in places)
    return TraceResult(requests[-most:], places, has_older)


def in_files(paths: Sequence[Path], search: Search) -> list[LogSource]:
    return [_in_file(path, search) for path in paths]


def _in_file(path: Path, search: Search) -> LogSource:
    """A folder is read as one log, since a request may span a rotation."""
    name = "stdin" if str(path) == "-" else str(path)
    # One file may hold both roles' copies of each request.
    joiner = Joiner(replace(search, most=2 * search.most))
    tally = lines.Tally()
    try:
        joiner.read(lines.request_lines(_pieces(path, tally), tally), tally)
    except OSError as error:
        raise BadInput(f"{error.filename or name}: {error.strerror}") from error
    joiner.finish()
    gaps = list(tally.unread)
    if tally.withheld:
        gaps.append(f"journalctl left out {tally.withheld} long entries; save it again with: journalctl -o json --all")
    return LogSource(name, Found(joiner.found, joiner.omitted, tally, gaps, joiner.since))


def _pieces(path: Path, tally: lines.Tally) -> Iterator[lines.LogPiece]:
    files = sorted(_below(path, tally), key=lambda file: (file.stat().st_mtime, file.name)) if path.is_dir() else [path]
    for file in files:
        with _opened(file) as stream:
            yield from lines.saved(stream, tally, "" if file == path else str(file.relative_to(path)), _ZSTD)


def _below(top: Path, tally: lines.Tally) -> list[Path]:
    """Each file once. An engine keeps each container's log in a folder of its own, and links to it."""
    found, seen = [top], {top.resolve()}
    for folder in filter(Path.is_dir, found):  # grows as entries are found
        for entry in sorted(folder.iterdir()):
            if not entry.exists():
                tally.note_unread(f"{entry.relative_to(top)}: it is a link that leads nowhere")
            elif entry.resolve() not in seen:
                seen.add(entry.resolve())
                found.append(entry)
    return list(filter(Path.is_file, found))


def _opened(path: Path) -> AbstractContextManager[BufferedReader]:
    return nullcontext(BufferedReader(cast(RawIOBase, sys.stdin.buffer))) if str(path) == "-" else path.open("rb")


def on_workers(sessions: Sessions, searches: Mapping[Worker, Search], seconds: float) -> dict[Worker, Found]:
    def read(worker: Worker) -> Found:
        folders = worker.settings.flags.get("--log-requests-target", [])
        return sessions[worker.machine].within(seconds, logsearch.search, worker.ref, searches[worker], folders)

    return {
        worker: Found(gaps=[result.in_one_line]) if isinstance(result, Dsv4Error) else result
        for worker, result in parallel.attempt(searches, read).items()
    }


def with_references(sessions: Sessions, found: Mapping[Worker, Found], has_router: bool) -> list[LogSource]:
    matched = [worker for worker in found if found[worker].requests]
    learnt = parallel.attempt(matched, lambda worker: _reference(sessions[worker.machine], worker))
    places = []
    for worker, each in found.items():
        reference = learnt.get(worker)
        known = reference if isinstance(reference, Reference) else Reference(worker.settings.checkpoint)
        places.append(LogSource(worker.name, each, replace(known, has_router=has_router)))
    return places


def _reference(session: Session, worker: Worker) -> Reference:
    """From the checkpoint that the worker serves. One that is down still has its declared revision."""
    query = Query(worker.unit, worker.settings.root, secrets.token_hex(16), ["patches"], port=worker.settings.port)
    facts = session.call(collect.collect, query)
    if not (facts.process and facts.model and facts.model.folder):
        return Reference(worker.settings.checkpoint)
    folder = facts.model.folder
    seen = session.call(fetching.references, worker.ref, folder, probe_plan([]))
    return Reference(
        revision_of(seen, worker.settings.checkpoint),
        _lazily(session, worker, folder, seen["tokenizer_sha256"]),
        bundled.is_known_to_recipe(seen),
        facts.version,
        frozenset(patch.name for patch in facts.patches),
    )


def _lazily(session: Session, worker: Worker, folder: str, digest: str | None) -> Callable[[], Vocabulary | None]:
    @cache
    def vocabulary() -> Vocabulary | None:
        try:
            return load_vocabulary(fetch_tokenizer(session, worker.ref, folder, digest))
        except Dsv4Error:
            return None  # the verdict then rests on the text, and says so where that is not enough

    return vocabulary
