"""A fleet's state and its history, as the operator reads them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.cli import output
from orchestrator.cli.progress import gate_lines
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.store.store import describe
from orchestrator.observe.status import FleetStatus, WorkerStatus
from orchestrator.wording import count, some

_WORDS = {True: "yes", False: "no", None: "?"}


def status_as_json(state: FleetStatus) -> dict[str, Any]:
    holder, run = state.lock, state.rollout
    return {
        "workers": [asdict(worker) for worker in state.workers],
        "lock": holder and {"owner": holder.owner, "purpose": holder.purpose, "since": holder.since},
        "rollout": run and {**run.model_dump(include={"id", "kind", "release", "owner"}), "state": state.rollout_state},
        "problems": state.problems,
        "ailments": state.ailments,
        "undeclared": state.undeclared,
    }


def show_status(state: FleetStatus) -> None:
    header = ["HOST", "ROLE", "RELEASE", "HEALTHY", *(["IN ROUTER"] if state.has_router else []), ""]
    output.table(header, [_row(worker, state.has_router) for worker in state.workers])
    for url in state.undeclared:
        output.say(f"a router also sends traffic to {url}, which is not in the inventory", "yellow")
    for problem in state.problems:
        output.say(problem, "yellow")
    if state.lock:
        output.say(describe(state.lock))
    if run := state.rollout:
        what = f"{run.noun} {run.id} of release {run.release}, by {run.owner}"
        is_attended = state.rollout_state in ("running", "undoing")
        output.say(f"{what}: {state.rollout_state}" + ("" if is_attended else f"; next: {run.next_step}"))


def _row(worker: WorkerStatus, has_router: bool) -> list[str]:
    release = worker.release or ("unmanaged" if worker.running else "-")
    in_router = [_WORDS[worker.in_router]] if has_router else []
    return [worker.host, worker.role, release, _WORDS[worker.healthy], *in_router, worker.note]


def show_history(runs: Sequence[Run], known: Sequence[Run], with_gates: bool) -> None:
    """`known` are the runs that tell which patches an earlier release had."""
    if not runs:
        output.say("no rollouts yet")
    patches = {run.release: run.patches for run in known if run.kind == "rollout"}
    for run in runs:
        what = run.noun if run.kind == "bisect" else f"release {run.release}"
        words = [run.id, f"{run.started:%Y-%m-%d %H:%M} UTC", run.owner, what, run.outcome]
        if run.kind == "rollout":
            words.append(_patch_changes(run, patches))
        words += [f"--accept {gate}: {' '.join(reason.split())}" for gate, reason in run.options.accept.items()]
        output.say("  ".join(words), "cyan" if with_gates else None)
        if with_gates:
            _show_details(run)


def _patch_changes(run: Run, patches: Mapping[str, Sequence[str]]) -> str:
    previous = Counter(step.previous for step in run.steps).most_common(1)[0][0] if run.steps else None
    if previous and previous not in patches:
        return f"{count(len(run.patches), 'patch')}; those of {previous} are not on record"
    before = patches[previous] if previous else ()
    changes = [f"+{name}" for name in run.patches if name not in before]
    changes += [f"-{name}" for name in before if name not in run.patches]
    return some(changes, 6) or "the same patches"


def _show_details(run: Run) -> None:
    previous = dict.fromkeys(step.previous or "unmanaged" for step in run.steps)
    size = f"{count(len(run.patches), 'patch')}, {count(len(run.steps), 'worker')}"
    output.say(f"  {run.stack}, {size}, from {', '.join(previous)}")
    undone = [f"undone: {run.cause}"] if run.cause else []
    for text in [*undone, *run.stuck, *run.events]:
        output.say("  " + "\n      ".join(text.splitlines()))
    for gate in run.gates:
        output.say("\n".join(gate_lines(gate)))
