"""Whether a worker, once restarted, can still exchange KV with the workers that it served with."""

from orchestrator.audit.checks import flags
from orchestrator.fleet import agreement
from orchestrator.fleet.topology import Topology
from orchestrator.remote.process.flags import Flag
from orchestrator.rollout.plan.change import Change


def incompatibility(topology: Topology, change: Change) -> str | None:
    """What is known to stand in the way."""
    before, after = _wire_before_and_after(change)
    fit = topology.compatibility(before, after)
    if fit.verdict != "no":
        return None
    term = agreement.WIRE_TERMS[fit.term]
    if term is agreement.VERSION:
        return f"the base changes from {before[term.key]} to {after[term.key]}"
    return f"{term.as_declared} changes"


def _wire_before_and_after(change: Change) -> tuple[agreement.Wire, agreement.Wire]:
    facts = change.observed.facts
    version = agreement.running_version(facts)
    if version is None or facts.effective is None or facts.launch is None:
        return {}, {}
    before = {agreement.VERSION.key: version}
    after = {agreement.VERSION.key: change.target.release.base_version}
    declared = flags.expected_flags(change.observed, facts.launch)
    for dest in (term.flag for term in agreement.WIRE_TERMS.values() if term.flag):
        old, new = facts.launch.flags.get(dest), declared.get(dest)
        # Spelling out what the server had chosen by itself changes nothing.
        was_default = new is not None and new.values == [str(facts.effective.get(dest))]
        before[dest] = _text(old)
        after[dest] = _text(old if was_default or flags.same(new, old) else new)
    return before, after


def _text(flag: Flag | None) -> str:
    return " ".join(flag.values) if flag else "unset"
