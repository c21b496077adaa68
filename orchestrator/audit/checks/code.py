"""The files that a worker serves from."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.audit.finding import CheckOutcome, Finding, Severity, gap
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.releases.checkout import Checkout
from orchestrator.wording import count, some

_MOST_FILES = 20
_BACKUPS = ("~", ".swp", ".orig", ".rej", ".bak")
_WORDING = {"modified": "was edited", "missing": "was deleted", "extra": "was added"}


@dataclass(frozen=True)
class Target:
    """What the workspace would roll out."""

    release: str


@dataclass(frozen=True)
class UnknownTarget:
    """The workspace has a stack, and it does not build."""

    reason: str


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    code, location, process = observed.facts.code, observed.facts.location, observed.facts.process
    if location:
        yield from _plugins(observed, location.plugins)
    if code is None or location is None or process is None:
        yield gap(observed, "code", "location", "code")
        return
    owner = f"release {process.release}" if process.release else "the installed wheel"
    repair = "roll out, which restores it" + ("" if process.release else "; dsv4ops adopt saves the edit as a patch")
    if (container := observed.facts.container) and not process.deployment:
        owner = f"the container {container.name}, against " + (owner if process.release else "its image")
        repair = "make the container anew without that" + (
            "" if process.release else "; dsv4ops adopt saves it as a patch"
        )
    if checkout := code.checkout:
        owner = f"the checkout {checkout.top}, since its commit {checkout.head[:9]}"
        repair = "commit it or revert it; dsv4ops adopt saves it as a patch"
        yield from _commits(checkout)
    if location.package != code.expected_package:
        message = f"the server imports {location.package}, which shadows {owner}"
        fix = "remove that copy from PYTHONPATH or the working folder, then roll out"
        yield Finding("code.shadowed", "fail", "sglang", message, fix, code.expected_package, location.package)
    if not code.manifest_intact:
        yield Finding("code.manifest", "fail", "manifest.json", f"the manifest of {owner} was edited", repair)
    differences = [each for each in code.differences if not (each.kind == "extra" and each.path.endswith(_BACKUPS))]
    for each in differences[:_MOST_FILES]:
        patches = f", which the patch {', '.join(each.patches)} changes," if each.patches else ""
        message = f"{each.path}{patches} {_WORDING[each.kind]} in {owner}"
        yield Finding(f"code.{each.kind}", "fail", each.path, message, repair, source=each.origin)
    if rest := differences[_MOST_FILES:]:
        yield Finding(
            "code.modified", "fail", "more files", f"{count(len(rest), 'more file')} differ from {owner}", repair
        )
    if code.newer_than_process:
        files = code.newer_than_process
        message = f"the process is older than {count(len(files), 'file')}, so it may run code that is no longer on disk"
        yield Finding(
            "code.stale-process", "warn", "sglang", message, "roll out, which restarts it", detail=some(files)
        )


def _commits(checkout: Checkout) -> Iterator[Finding]:
    for commit in checkout.commits:
        changed = some([*commit.files, *commit.elsewhere]) or "nothing"
        message = f"the commit {commit.label}, on top of SGLang {checkout.base_version}, changes {changed}"
        fix = "dsv4ops adopt makes a patch of each commit, which can then be bisected and turned off"
        yield Finding("code.commit", "warn", commit.id[:9], message, fix, source=checkout.top)


def _plugins(observed: WorkerObservation, installed: dict[str, str]) -> Iterator[Finding]:
    for name, distribution in sorted(installed.items()):
        if name not in observed.worker.settings.plugins:
            message = f"the SGLang plugin {name}, from {distribution}, is loaded but not declared"
            severity: Severity = "fail" if observed.worker.is_declared else "warn"
            fix = "uninstall it, leave it out of SGLANG_PLUGINS, or add it to dsv4_plugins"
            yield Finding("code.plugin", severity, name, message, fix)


def check_currency(observed: WorkerObservation, target: Target) -> Iterator[Finding]:
    process = observed.facts.process
    if process and process.release != target.release:
        runs = f"release {process.release}" if process.release else "an SGLang that dsv4ops did not deploy"
        message = f"it runs {runs}; the workspace builds {target.release}"
        fix = "dsv4ops rollout --canary"
        yield Finding("code.behind", "warn", "release", message, fix, target.release, process.release)
