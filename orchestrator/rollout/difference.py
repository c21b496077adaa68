"""How what runs, the workspace and a release differ: in patches, settings and files. Changes nothing."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestrator.audit.checks import flags
from orchestrator.audit.checks.container import live_options, wanted_options
from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet import agreement, declared
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.supervisors.supervisor import Deployment
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain
from orchestrator.remote.layout import is_in_a_cache
from orchestrator.remote.masking import mask, mask_directive, masked_env, masked_words
from orchestrator.remote.releases.code import Code
from orchestrator.rollout.survey import ReleaseSource
from orchestrator.stack import Platform, Release
from orchestrator.stack.release.built import cached_manifest

RUNNING, WORKSPACE = "running", "workspace"


@dataclass(frozen=True)
class Departure:
    kind: Literal["base", "patch", "setting", "file"]
    name: str
    before: str | None
    after: str | None
    """None where that side lacks it. For a file, None is the base's own."""


@dataclass(frozen=True)
class _Authored:
    """Two are equal if their contents are, whoever wrote them."""

    digest: str | None
    authors: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.authors} ({self.digest[:8]})" if self.digest else self.authors


@dataclass(frozen=True)
class _Side:
    base: str
    patches: Sequence[str] = ()
    patch_env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, _Authored] = field(default_factory=dict)
    """Those that are not the base's."""
    paths: frozenset[str] | None = None
    """All of them, where there is a manifest."""
    launch: Mapping[str, str] | None = None
    """A release alone has none."""


def differences(
    fleet: Fleet, source: ReleaseSource | None, ends: tuple[str, str]
) -> dict[Worker | None, list[Departure]]:
    """Each end is RUNNING, WORKSPACE, which needs `source`, or a release's id. Keyed by worker if one is RUNNING."""
    observed = gather(fleet, fleet.inventory.chosen, ["env", "code"]).require_all().workers if RUNNING in ends else []
    capabilities = sorted({gpu.compute_cap for each in observed for gpu in each.facts.gpus or ()})
    built = source.build(Platform.local(), capabilities) if source else None
    releases = {WORKSPACE: _of_manifest(built.manifest.read_text())} if built else {}
    for name in {*ends, *(each.release for each in observed if each.release)} - {RUNNING, WORKSPACE}:
        releases[name] = _of_manifest(_manifest(fleet, name))
    if not observed:
        return {None: list(_between(releases[ends[0]], releases[ends[1]]))}

    def side(end: str, each: WorkerObservation) -> _Side:
        if end == RUNNING:
            return _running(each, releases)
        return (
            replace(releases[end], launch=_wanted(fleet, each, built) | _wanted_unit_settings(each))
            if built and end == WORKSPACE
            else releases[end]
        )

    def departures(each: WorkerObservation) -> list[Departure]:
        found = list(_between(side(ends[0], each), side(ends[1], each)))
        if built and each.deployment and not found:
            # Such as dsv4_before_start, which is read back only as a digest.
            ids = {RUNNING: each.deployment, WORKSPACE: _target(fleet, each.worker, built, each.facts.cache).id}
            found += _changed("setting", *({"the rest of its unit": ids[end]} for end in ends))
        return found

    return {each.worker: departures(each) for each in observed}


def _target(fleet: Fleet, worker: Worker, release: Release, cache: str | None = None) -> Deployment:
    return fleet.supervisor.render(worker, release, declared.runtime_python(worker, release.base_version), cache=cache)


def _manifest(fleet: Fleet, release: str) -> str:
    on_hosts = (fleet.hosts.manifest(worker, release) for worker in fleet.inventory.chosen)
    text = release.isalnum() and (cached_manifest(release) or next(filter(None, on_hosts), None))
    if not text:
        hint = f"give {RUNNING}, {WORKSPACE}, or the id of a release that was built here or is on the hosts"
        raise BadInput(f'no release "{release}" is known', hint)
    return text


def _of_manifest(text: str) -> _Side:
    manifest = json.loads(text)
    patches, files = manifest["patches"], manifest["files"]
    patched = {path: file for path, file in files.items() if file["patches"]}
    return _Side(
        base=manifest["base"]["version"],
        patches=[patch["name"] for patch in patches],
        patch_env={name: mask(name, value, "") for patch in patches for name, value in patch["env"].items()},
        files={path: _Authored(file["sha256"], ", ".join(file["patches"])) for path, file in patched.items()},
        paths=frozenset(files),
    )


def _running(observed: WorkerObservation, releases: Mapping[str, _Side]) -> _Side:
    facts = observed.facts
    launch, code, version = facts.launch, facts.code, agreement.running_version(facts)
    if not (facts.process and launch and code and version):
        why = observed.why_missing("effective", "location", "launch", "code")
        raise CannotTell(f"{observed.worker.name}: {why}", "leave it out with --limit")
    side = releases[observed.release] if observed.release else _Side(version)
    if facts.patches:
        # An id stands for the files alone, so the manifest may be of a build whose patches had other names.
        side = replace(side, patches=[patch.name for patch in facts.patches])
    env = {name: value for name, value in launch.env.items() if name in observed.worker.settings.env}
    env |= observed.given_env
    given = {flag.name: flag.values for dest, flag in launch.flags.items() if dest != "config"}
    return replace(
        side,
        files={**side.files, **_own_files(code)},
        launch=_launch(
            observed.worker,
            facts.container.pin if facts.container else facts.process.python,
            env,
            given,
            launch.surroundings.prefix,
        )
        | _live_unit_settings(observed),
    )


def _wanted_unit_settings(observed: WorkerObservation) -> dict[str, str]:
    settings = observed.worker.settings
    service = {key: mask_directive(key, value.strip(), observed.salt) for key, value in settings.service.items()}
    own = wanted_options(observed) if settings.image else {"user": settings.user}
    return own | _chosen_folder(settings.root, settings.working_folder) | service


def _live_unit_settings(observed: WorkerObservation) -> dict[str, str]:
    settings, facts = observed.worker.settings, observed.facts
    assert facts.launch and facts.process
    around, on_disk = facts.launch.surroundings, facts.unit.service if facts.unit else {}
    service = {key: on_disk[key].value for key in settings.service if key in on_disk} | around.directives
    own = live_options(facts.container) if facts.container else {"user": facts.process.user}
    folder = settings.working_folder if settings.working_folder in around.folder_names else around.folder
    return own | _chosen_folder(settings.root, folder) | service


def _chosen_folder(root: str, folder: str | None) -> dict[str, str]:
    return {"working folder": folder} if folder and folder != "/" and not is_in_a_cache(root, folder) else {}


def _own_files(code: Code) -> dict[str, _Authored]:
    commits = code.checkout.commits if code.checkout else []
    found = {}
    for path, digest in code.own_files.items():
        authors = [f"commit {commit.id[:9]}" for commit in commits if path in commit.files]
        authors += [f"{each.kind} by hand" for each in code.differences if each.path == path]
        found[path] = _Authored(digest, ", ".join(authors))
    return found


def _wanted(fleet: Fleet, observed: WorkerObservation, release: Release) -> dict[str, str]:
    worker, launch = observed.worker, observed.facts.launch
    target = _target(fleet, worker, release)
    env = masked_env(target.env, observed.salt)
    given = {}
    if launch:
        for dest, flag in flags.expected_flags(observed, launch).items():
            # Another spelling of what runs is no difference, nor is a default that is spelled out.
            live = launch.flags.get(dest)
            if live and flags.same(flag, live):
                given[live.name] = live.values
            elif live or flag.values != [str((observed.facts.effective or {}).get(dest))]:
                given[flag.name] = flag.values
    runtime = target.runtime.image if target.runtime else target.python
    return _launch(worker, runtime, env, given, masked_words(worker.settings.launch_prefix, observed.salt))


def _launch(
    worker: Worker, python: str, env: Mapping[str, str], given: Mapping[str, list[str]], prefix: Sequence[str]
) -> dict[str, str]:
    ours = declared.changing_with_the_release(worker)
    variables = {name: value for name, value in env.items() if name not in ours and not worker.settings.ignores(name)}
    if prefix:
        variables["launch prefix"] = " ".join(word.rpartition("/bin/")[2] for word in prefix)
    return {"runtime": python, **variables, **{flag: " ".join(values) or "on" for flag, values in given.items()}}


def _between(before: _Side, after: _Side) -> Iterator[Departure]:
    yield from _changed("base", {"SGLang": before.base}, {"SGLang": after.base})
    yield from _changed("patch", dict.fromkeys(before.patches, "on"), dict.fromkeys(after.patches, "on"))
    if before.launch is not None and after.launch is not None:
        yield from _changed("setting", before.launch, after.launch)
    else:
        yield from _changed("setting", before.patch_env, after.patch_env)
    yield from _changed("file", _files(before, after), _files(after, before))


def _files(side: _Side, other: _Side) -> dict[str, _Authored]:
    """A manifest does not list what a patch has deleted. The other one does, as a file of the base."""
    are_comparable = side.base == other.base and side.paths is not None
    deleted = (other.paths or frozenset()) - (side.paths or frozenset()) - other.files.keys() if are_comparable else ()
    return {**side.files, **dict.fromkeys(deleted, _Authored(None, "deleted"))}


def _changed(
    kind: Literal["base", "patch", "setting", "file"], before: Mapping[str, object], after: Mapping[str, object]
) -> Iterator[Departure]:
    for name in dict.fromkeys([*before, *after]):
        if before.get(name) != after.get(name):
            old, new = (plain(str(side[name])) if name in side else None for side in (before, after))
            yield Departure(kind, name, old, new)
