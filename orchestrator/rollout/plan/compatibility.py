"""Whether workers, on their new deployments, can still exchange KV with the workers that serve now."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from orchestrator.audit.checks import flags
from orchestrator.fleet import agreement
from orchestrator.fleet.model import Worker, names, of_role
from orchestrator.fleet.topology import Topology
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.masking import masked_env
from orchestrator.remote.process.flags import Flag
from orchestrator.rollout.plan.change import Change


def incompatibility(topology: Topology, changes: Sequence[Change], serving: Sequence[WorkerObservation]) -> str | None:
    """What is known to stand in the way. `serving` is all that serves, whether or not the rollout takes it in."""
    # Most workers are alike, and comparing each with each would take long on a large fleet.
    kinds = {(observed.worker.role, _launch_text(observed)): observed for observed in serving}.values()
    by_worker = {observed.worker: observed for observed in serving}
    for change in changes:
        itself = by_worker.get(change.worker)
        for other in [itself, *kinds] if itself else kinds:
            # Workers of a role may differ in a setting on purpose, so one that serves is held only to its own.
            is_its_past = other is itself if itself else other.worker.role == change.worker.role
            if why := _difference(topology, other, change, is_its_past):
                return why
    return None


def unjudged(busy: Collection[Worker], serving: Sequence[WorkerObservation]) -> str | None:
    """Why it is not known what the workers that serve would accept."""
    known = [observed.worker for observed in serving if observed.facts.effective and observed.facts.launch]
    unknown = sorted((worker for worker in busy if not of_role(known, worker.role)), key=lambda worker: worker.name)
    return f"{names(unknown)} may be serving, and did not say with what settings" if unknown else None


def _launch_text(observed: WorkerObservation) -> str:
    launch = observed.facts.launch
    terms = agreement.WIRE_TERMS.values()
    given = (
        [(_text(launch.flags.get(term.key)), agreement.in_env(term, launch.env)) for term in terms] if launch else []
    )
    return repr([agreement.live_wire([observed.facts]), given])


def _difference(topology: Topology, other: WorkerObservation, change: Change, is_its_past: bool) -> str | None:
    before, after = _wires(other, change)
    terms = [key for key in before if is_its_past or not agreement.WIRE_TERMS[key].per_role]
    fit = topology.compatibility({key: before[key] for key in terms}, after)
    if fit.verdict != "no":
        return None
    term = agreement.WIRE_TERMS[fit.term]
    if term is agreement.VERSION:
        return f"the base changes from {before[term.key]} to {after[term.key]}"
    return f"{term.as_declared} changes"


def _wires(other: WorkerObservation, change: Change) -> tuple[agreement.Wire, agreement.Wire]:
    """What a serving worker has, and what the changed one will have. What cannot be read is in neither."""
    before, after = {}, {}
    if version := agreement.running_version(other.facts):
        before[agreement.VERSION.key] = version
        after[agreement.VERSION.key] = change.target.release.base_version
    launch, effective = other.facts.launch, other.facts.effective or {}
    if launch is None:
        return before, after
    # Secrets are compared by digests, which must have one salt.
    declared = flags.expected_flags(replace(other, worker=change.worker), launch)
    env = masked_env(change.target.env, other.salt)
    for key, term in agreement.WIRE_TERMS.items():
        if term.env_name:
            before[key], after[key] = agreement.in_env(term, launch.env), agreement.in_env(term, env)
        elif term.flag:
            old, new = launch.flags.get(key), declared.get(key)
            # Spelling out what the server had chosen by itself changes nothing.
            was_default = new is not None and new.values == [str(effective.get(key))]
            before[key] = _text(old)
            after[key] = _text(old if was_default or flags.same(new, old) else new)
    return before, after


def _text(flag: Flag | None) -> str:
    return " ".join(flag.values) if flag else "unset"
