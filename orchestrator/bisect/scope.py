"""The two ends of a bisect, and the patches and settings in which they differ."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from pydantic import BaseModel, ValidationError

from orchestrator.bisect.launches import GoodLaunches
from orchestrator.bisect.search.space import Chosen, Space
from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.dependencies import Needs, dependents_of, infer_needs, needed_by
from orchestrator.stack.bases.base import Base, open_base
from orchestrator.stack.layout import installed_path
from orchestrator.stack.release.build import release_id
from orchestrator.stack.release.built import cached_manifest
from orchestrator.stack.series.model import Stack

FindManifests = Callable[[str], Sequence[str]]
"""The texts of a release's manifests, from somewhere other than the local cache."""


class Scope(BaseModel):
    stack: str
    base_version: str
    digest: str
    """Of the base and of every patch that a trial can have: a verdict says nothing about other code."""
    good_release: str | None
    series: list[str]
    good: list[str]
    bad: list[str]
    needs: dict[str, tuple[str, ...]]
    """By candidate. One that only the good end has is chosen by turning it off."""
    notes: list[str] = []
    settings: dict[str, tuple[str, str]] = {}
    """The candidates that are no patches, each with its values at the good end and at the bad one."""
    good_rollout: str | None = None
    """If --good named a rollout, and not its release."""

    @property
    def key(self) -> str:
        """The same as long as the saved verdicts hold."""
        return json.dumps([self.stack, self.digest, self.good, self.bad, *self.settings.items()])

    @cached_property
    def space(self) -> Space:
        return Space(self.needs)

    def patches(self, chosen: Chosen) -> list[str]:
        """Those that are on in this trial."""
        on = chosen.symmetric_difference(self.good)
        return [name for name in self.series if name in on]

    def is_on(self, name: str, chosen: Chosen) -> bool:
        """A setting is on where it has the inventory's value."""
        return (name in chosen) != (name in self.good)

    def toggles(self, chosen: Chosen) -> tuple[list[str], list[str]]:
        """The --with and the --without that turn the enabled series into this trial."""
        on = self.patches(chosen)
        return [name for name in on if name not in self.bad], [name for name in self.bad if name not in on]


class _Named(BaseModel):
    name: str


class _File(BaseModel):
    sha256: str
    patches: list[str]


class _Base(BaseModel):
    version: str


class _Manifest(BaseModel):
    release: str
    base: _Base
    patches: list[_Named]
    files: dict[str, _File]


def make_scope(
    stack: Stack,
    good_release: str | None,
    elsewhere: FindManifests = lambda _: (),
    launches: GoodLaunches | None = None,
) -> Scope:
    settings = launches.described() if launches else {}
    stack.refuse_corrupt(stack.selection())
    base = open_base(stack)
    needs, bad = infer_needs(stack.patches, base), stack.selection()
    pinned = {patch.name for patch in stack.patches if patch.enabled and patch.header.pinned}
    good = pinned | (set(needed_by(pinned, needs)) & bad)
    notes: list[str] = []
    if good_release is not None:
        kept, notes = _kept(stack, base, needs, _manifest(good_release, elsewhere))
        good |= kept
    notes += launches.notes if launches else []
    if good == bad and not settings:
        why = f"the series is the same as release {good_release}" if good_release else "no patch is on and not pinned"
        raise BadInput(f"there is nothing to bisect: {why}", "\n".join([*notes, "see: dsv4ops patch list"]))

    def listed(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=list(needs).index))

    # Patches go off first, since a new one may replace them; and one goes off only after those that need it.
    dropped, added = good - bad, bad - good
    candidates = {name: listed(dropped.intersection(dependents_of([name], needs))) for name in listed(dropped)}
    candidates |= {name: listed(added.intersection(needs[name])) for name in listed(added)}
    candidates |= dict.fromkeys(settings, ())
    used = [[each.name, hashlib.sha256(each.data).hexdigest()] for each in stack.patches if each.name in good | bad]
    return Scope(
        stack=stack.name,
        base_version=base.version,
        digest=hashlib.sha256(json.dumps([base.pin, used]).encode()).hexdigest(),
        good_release=good_release,
        series=list(needs),
        good=list(listed(good)),
        bad=list(listed(bad)),
        needs=candidates,
        notes=notes,
        settings=settings,
    )


def _manifest(release: str, elsewhere: FindManifests) -> _Manifest:
    if re.fullmatch(r"[0-9a-f]{12}", release):
        cached = cached_manifest(release)
        for text in [cached] if cached else elsewhere(release):
            try:
                return _Manifest.model_validate_json(text)
            except ValidationError as error:
                raise BadInput(f"--good: the manifest of release {release} is damaged") from error
    hint = "give the id of a rollout, or of a release that was built here or is on the hosts; see: dsv4ops history"
    raise BadInput(f'--good: no release "{release}" is known', hint)


def _kept(stack: Stack, base: Base, needs: Needs, earlier: _Manifest) -> tuple[set[str], list[str]]:
    """The patches of an earlier release that are still as they were then, and notes on the others."""
    if earlier.base.version != base.version:
        message = f"--good: release {earlier.release} is on SGLang {earlier.base.version}, not {base.version}"
        raise BadInput(message, "bisect toggles patches on one base: leave out --good")
    had = {patch.name for patch in earlier.patches}
    kept = had & needs.keys()
    applied = apply_series(stack.patches, base, kept)
    if not applied.failures and release_id(base, applied) == earlier.release:
        return kept, []
    hashes, authors = applied.hashes(), {installed_path(path): names for path, names in applied.authors.items()}
    changed = {outcome.patch.name for outcome in applied.failures}
    for path in {*hashes, *(path for path, file in earlier.files.items() if file.patches)}:
        file = earlier.files.get(path)
        if hashes.get(path) != (file.sha256 if file else None):
            changed.update(authors.get(path, ()), file.patches if file else ())
    changed = changed.union(dependents_of(changed & kept, needs)) & kept
    notes = [
        f"{what} since release {earlier.release}, so the good end lacks: {', '.join(sorted(names))}"
        for what, names in (("some patches were removed", had - kept), ("some patched files changed", changed))
        if names
    ]
    return kept - changed, notes
