"""A rollout's plan and its end, as the operator reads them."""

import shlex
from collections.abc import Callable

from orchestrator.cli import output
from orchestrator.cli.command import Exit
from orchestrator.fleet.model import Inventory, Worker, names
from orchestrator.fleet.store.record import INTERRUPTED, STAGE_NAMES, GateResult, Run
from orchestrator.gates.registry import CAPACITY, START
from orchestrator.rollout.plan.capacity import has_no_spare
from orchestrator.rollout.plan.losses import ADOPT
from orchestrator.rollout.plan.plan import Plan
from orchestrator.stack.applying.applier import is_only_an_offset
from orchestrator.wording import count

_MOST_REASONS = 25
_WHAT_DOWNTIME_MEANS = (
    "  that needs --allow-downtime, and lasts while the model loads\n"
    "  if a gate then fails or cannot tell, going back takes as long again"
)


def _show_losses(plan: Plan, inventory: str | None, say: Callable[..., None]) -> None:
    sections: dict[str, list[str]] = {}
    for loss, workers in plan.losses.items():
        keep = f"{ADOPT} -i {shlex.quote(inventory)}" if inventory and loss.keep == ADOPT else loss.keep
        sections.setdefault(keep, []).append(f"  {names(workers)}: {loss.what}")
    if sections:
        say("after this rollout, the workers would run WITHOUT:", "yellow")
    for keep, lines in sections.items():
        say("\n".join([*lines, f"    to keep {'it' if len(lines) == 1 else 'them'}: {keep}"]), "yellow")


def _show_unrepaired(plan: Plan, say: Callable[..., None]) -> None:
    lines = [f"  {names(workers)}: {what}" for what, workers in plan.unrepaired.items()]
    if lines:
        more = [f"  and {len(lines) - _MOST_REASONS} more"] if len(lines) > _MOST_REASONS else []
        advice = "    dsv4ops audit tells how to put that right; dsv4ops record accepts a change that is meant"
        say(
            "\n".join(
                ["a rollout does NOT repair, and a restart puts into effect:", *lines[:_MOST_REASONS], *more, advice]
            ),
            "yellow",
        )


def show_plan(plan: Plan, inventory: str | None, as_json: bool) -> None:
    say = output.progress if as_json else output.say
    _show_losses(plan, inventory, say)
    release = plan.release
    say(f"release {release.id}: SGLang {release.base_version} with {count(len(release.patches), 'patch')}")
    offsets = list(filter(is_only_an_offset, release.notes))
    for note in release.notes:
        if note not in offsets:
            say(f"  note: {note}")
    if offsets:
        say(f"  note: {count(len(offsets), 'hunk')} matched in full, at other line numbers")
    reasons: dict[str, list[Worker]] = {}
    for change in plan.changes:
        if change.worker not in plan.pending:
            continue
        for reason in change.reasons or ["is put back in the router"]:
            reasons.setdefault(reason, []).append(change.worker)
    groups: dict[str, list[str]] = {}
    for reason, workers in reasons.items():
        groups.setdefault(names(workers), []).append(reason)
    for workers_named, lines in groups.items():
        say(f"{workers_named}:")
        for line in lines[:_MOST_REASONS]:
            say(f"  {line}")
        if len(lines) > _MOST_REASONS:
            say(f"  and {len(lines) - _MOST_REASONS} more")
    _show_unrepaired(plan, say)
    for url in plan.undeclared:
        say(f"note: a router also has {url}, which is not in the inventory, and stays as it is", "yellow")
    if plan.canary:
        soak, longest = plan.canary.settings.soak_seconds, plan.canary.settings.parity_max_tokens
        say(f"canary: {plan.canary}" + (f", with a soak of {soak:.0f} s" if soak else ""))
        say(f"  most of the gates' time goes to long prompts: up to {longest} tokens (dsv4_parity_max_tokens)")
    for number, wave in enumerate(plan.waves, 1):
        say(f"wave {number}: {names(wave)}")
    if plan.downtime:
        say(f"downtime: {plan.downtime}", "yellow")
        say(_WHAT_DOWNTIME_MEANS, "yellow")


def show_rollback(run: Run, inventory: Inventory, as_json: bool) -> None:
    say = output.progress if as_json else output.say
    say(f"undoing {run.noun} {run.id} of release {run.release}, by {run.owner} ({run.outcome})")
    declared = {(worker.host, worker.role): worker for worker in inventory.workers}
    without_spare = []
    for step in run.steps:
        if not step.restart or step.stage in ("pending", "out", "restored"):
            continue
        if worker := declared.get((step.host, step.role)):
            earlier = (
                f"release {step.previous}" if step.previous else "what ran there before dsv4ops, started as it was then"
            )
            say(f"  {step.host} ({step.role}) goes back to {earlier}")
            if has_no_spare(worker, inventory):
                without_spare.append(worker)
        else:
            say(f"  {step.host} ({step.role}) is no longer in the inventory, and cannot be restored", "yellow")
    if run.options.allow_downtime:
        say("downtime: that rollout was allowed a gap in service, and its rollback may have one too", "yellow")
    elif without_spare:
        say(f"downtime: the inventory has no spare for {names(without_spare)}, so service may have a gap", "yellow")


def not_rolled_back(run: Run, inventory: Inventory, as_json: bool) -> Exit:
    show_rollback(run, inventory, as_json)
    if as_json:
        output.emit_json({"release": run.release, "outcome": "planned", "gates": [], "rollout": run.id})
    else:
        output.say("nothing was changed")
    return Exit.OK


def not_started(plan: Plan, problems: list[str], as_json: bool) -> Exit:
    for problem in problems:
        output.error(f"preflight: {problem}")
    if as_json:
        gates = [GateResult(name="preflight", verdict="fail", evidence=problem).model_dump() for problem in problems]
        changes = [
            {"host": each.worker.host, "role": each.worker.role, "reasons": each.reasons} for each in plan.restarts
        ]
        output.emit_json(
            {
                "release": plan.release.id,
                "outcome": "planned" if plan.pending and not problems else "unchanged",
                "gates": gates,
                "changes": changes,
                "downtime": plan.downtime,
                "unrepaired": [
                    {"what": what, "workers": [worker.name for worker in workers]}
                    for what, workers in plan.unrepaired.items()
                ],
                "losses": [
                    {"what": loss.what, "keep": loss.keep, "workers": [worker.name for worker in workers]}
                    for loss, workers in plan.losses.items()
                ],
            }
        )
    elif plan.pending:
        output.say("nothing was changed")
    else:
        output.say("unchanged: every worker already runs this" + ("" if plan.unrepaired else ", as declared"))
    return Exit.NO if problems else Exit.OK


def ended(run: Run, as_json: bool, asked_to_undo: bool = False) -> Exit:
    who = f"the workers that --limit {run.options.limit} chose run" if run.options.limit else "the fleet runs"
    texts = {
        "done": f"done: {who} release {run.release}",
        "held": f"held: the canary passed on release {run.release}, and is out of the router\n"
        "  next: dsv4ops promote, or dsv4ops rollback",
        "rolled-back": "rolled back: every worker runs what it ran before"
        + ("" if asked_to_undo else f"\n  because {run.cause}{_after_a_doubt(run)}"),
    }
    if run.outcome == "stuck":
        output.error(
            f"the rollout of {run.release} is stuck: the fleet is not in a known good state", _instructions(run)
        )
    elif not as_json:
        output.say(texts[run.outcome])
    if as_json:
        gates = [gate.model_dump() for gate in run.gates]
        output.emit_json(
            {
                "release": run.release,
                "outcome": run.outcome,
                "gates": gates,
                "rollout": run.id,
                "cause": run.cause,
                "stuck": run.stuck,
            }
        )
    if run.outcome == "stuck":
        return Exit.STUCK
    if run.outcome != "rolled-back" or asked_to_undo:
        return Exit.OK
    if run.cause == INTERRUPTED:
        return Exit.INTERRUPTED
    return Exit.NO if any(gate.blocks and gate.verdict == "fail" for gate in run.gates) else Exit.UNKNOWN


def _after_a_doubt(run: Run) -> str:
    """A gate that could not tell has found nothing against the release."""
    blocking = [gate for gate in run.gates if gate.blocks]
    if [gate.verdict for gate in blocking] != ["inconclusive"] or blocking[0].name in (START, CAPACITY):
        return ""
    override = f"--accept {shlex.quote(blocking[0].name)} --reason TEXT"
    return f"\n  next: run it again; or, to go on whatever that gate says, add {override}"


def _instructions(run: Run) -> str:
    unsure = [
        f"{step.host} ({step.role}): {STAGE_NAMES[step.stage]}"
        for step in run.steps
        if step.stage not in ("pending", "restored")
    ]
    return "\n".join(
        [
            *([f"it was being undone because {run.cause}"] if run.cause else []),
            *run.stuck,
            *([f"not known to be as they were: {', '.join(unsure)}"] if unsure else []),
            "1. fix what is named above; dsv4ops status shows what serves meanwhile",
            f"2. run dsv4ops rollback --run {run.id}, which takes up where this stopped",
            "if that cannot work, dsv4ops unlock --abandon lets a new rollout start from the fleet as it is",
        ]
    )
