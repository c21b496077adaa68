"""The SGLang that a hand-run fleet runs: what most workers have, as a base and the changes to it."""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator.fleet.agreement import running_version
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, names
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.remote.facts import ContainerFacts
from orchestrator.remote.releases.checkout import Checkout
from orchestrator.remote.releases.code import Location
from orchestrator.remote.releases.export import VERSION_FILE, Revision, SentFile, SourceTree
from orchestrator.remote.releases.staging import tree_digest
from orchestrator.wording import some


@dataclass
class RunningCode:
    version: str
    base: dict[str, str]
    """Each file's SHA-256."""
    revisions: list[Revision]
    checkout: Checkout | None
    source: tuple[Worker, Location]
    """Where its base can be had."""
    running: dict[Worker, dict[str, str]]
    """Of every worker, also one that differs."""
    container: ContainerFacts | None = None
    """If its base is an image."""
    notes: list[str] = field(default_factory=list)

    @property
    def changed_files(self) -> list[str]:
        return sorted({path for revision in self.revisions for path in revision.files})


def read_code(observation: FleetObservation, fleet: Fleet) -> RunningCode:
    by_worker = {observed.worker: observed for observed in observation.nodes}
    places = {worker: location for worker, observed in by_worker.items() if (location := observed.facts.location)}
    trees = fleet.clock.each(places, lambda worker: fleet.hosts.source_tree(worker, places[worker]))

    histories = {worker: _history(tree) for worker, tree in trees.items()}
    usual = Counter(histories.values()).most_common(1)[0][0]
    alike = {worker: tree for worker, tree in trees.items() if histories[worker] == usual}
    first, tree = next(iter(alike.items()))
    facts = by_worker[first].facts
    code = RunningCode(
        version=running_version(facts) or facts.base_version or "0.0.0",
        base=tree.base,
        revisions=[revision for revision in tree.revisions if revision.commit],
        checkout=facts.code.checkout if facts.code else None,
        source=(first, places[first]),
        running={worker: each.running for worker, each in trees.items()},
        container=facts.container,
    )
    if others := [worker for worker in trees if worker not in alike]:
        way = f"dsv4ops adopt --limit {others[0].host} --stack NAME makes a stack of it"
        code.notes.append(f"{names(others)}: another base, or other commits, which were NOT saved; {way}")
    if dumps := sorted({path for each in trees.values() for path in each.left_out}):
        code.notes.append(f"left on the hosts, as data that may hold prompts: {some(dumps)}")
    if edits := _usual_edits(alike, code.notes):
        code.revisions.append(Revision(None, "", edits))
    code.notes += dict.fromkeys(note for worker in alike for note in _remarks(by_worker[worker]))
    return code


def _history(tree: SourceTree) -> str:
    """The same for two hosts that made the same commits, whatever ids git gave them."""
    base = tree_digest({path: digest for path, digest in tree.base.items() if path != VERSION_FILE})
    return repr([base, *(revision.files for revision in tree.revisions if revision.commit)])


def _usual_edits(trees: dict[Worker, SourceTree], notes: list[str]) -> dict[str, SentFile | None]:
    copies = {worker: each.files for worker, tree in trees.items() for each in tree.revisions if not each.commit}
    edits = {}
    for path in sorted({path for files in copies.values() for path in files}):
        forms = [files[path] for files in copies.values() if path in files]
        usual = edits[path] = max(forms, key=forms.count)
        if others := [worker for worker, files in copies.items() if files.get(path, usual) != usual]:
            notes.append(f"{path} is edited in another way on {names(others)}; that form was NOT saved")
    return edits


def _remarks(observed: WorkerObservation) -> list[str]:
    code = observed.facts.code
    if code is None:
        return []
    remarks = []
    if code.newer_than_process:
        files = some(code.newer_than_process)
        remarks.append(f"{observed.worker.host}: {files} changed since the server started; what is on disk was taken")
    if code.in_image:
        files = some(code.in_image)
        remarks.append(f"the image itself changes {files}; that is part of the base, so no bisect can turn it off")
    if not code.checkout:
        return remarks
    for commit in code.checkout.commits:
        if commit.elsewhere:
            what = "its patch leaves out" if commit.files else "it gets no patch, since it changes only"
            where = f"{some(commit.elsewhere)}, outside SGLang's package"
            remarks.append(f"the commit {commit.label}: {what} {where}; what was built from that stays in the runtime")
    return remarks
