"""A fleet's state and its history, as the operator reads them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.cli import output
from orchestrator.cli.progress import gate_lines
from orchestrator.fleet.store.record import AFTER_BISECT, Run
from orchestrator.fleet.store.store import describe
from orchestrator.observe.status import FleetStatus, WorkerStatus

_WORDS = {True: "yes", False: "no", None: "?"}


def status_as_json(state: FleetStatus) -> dict[str, Any]:
    holder, run = state.lock, state.rollout
    return {
        "workers": [asdict(worker) for worker in state.workers],
        "lock": holder and {"owner": holder.owner, "purpose": holder.purpose, "since": holder.since},
        "rollout": run and {**run.model_dump(include={"id", "kind", "release", "owner"}), "state": state.rollout_state},
        "problems": state.problems,
        "ailments": state.ailments,
    }


def show_status(state: FleetStatus) -> None:
    output.table(["HOST", "ROLE", "RELEASE", "HEALTHY", "IN ROUTER", ""], [_row(worker) for worker in state.workers])
    for problem in state.problems:
        output.say(problem, "yellow")
    if state.lock:
        output.say(describe(state.lock))
    if run := state.rollout:
        what = f"{run.kind} {run.id} of release {run.release}, by {run.owner}"
        output.say(f"{what}: {state.rollout_state}{_way_on(run, state.rollout_state)}")


def _row(worker: WorkerStatus) -> list[str]:
    release = worker.release or ("unmanaged" if worker.running else "-")
    return [worker.host, worker.role, release, _WORDS[worker.healthy], _WORDS[worker.in_router], worker.note]


def _way_on(run: Run, state: str | None) -> str:
    if state in ("running", "undoing"):
        return ""
    if run.kind == "bisect":
        return f"; {AFTER_BISECT}"
    if state == "held":
        return "; next: dsv4ops promote, or rollback"
    return "; next: dsv4ops rollout --resume, or rollback"


def show_history(runs: Sequence[Run]) -> None:
    if not runs:
        output.say("no rollouts yet")
    for run in runs:
        what = "bisect" if run.kind == "bisect" else f"release {run.release}"
        output.say(f"{run.id}  {run.started:%Y-%m-%d %H:%M} UTC  {run.owner}  {what}  {run.outcome}", "cyan")
        previous = dict.fromkeys(step.previous or "unmanaged" for step in run.steps)
        output.say(f"  {run.stack}, {len(run.patches)} patches, {len(run.steps)} workers, from {', '.join(previous)}")
        undone = [f"undone: {run.cause}"] if run.cause else []
        overrides = [f"--accept {gate}: {' '.join(reason.split())}" for gate, reason in run.options.accept.items()]
        for text in [*overrides, *undone, *run.stuck, *run.events]:
            output.say("  " + "\n      ".join(text.splitlines()))
        for gate in run.gates:
            output.say("\n".join(gate_lines(gate)))
