"""Putting every worker that a run changed back on what it ran before. No gates, no build, no download."""

from collections.abc import Mapping, Sequence

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.transport import parallel
from orchestrator.gates.builtin import generation
from orchestrator.remote.releases import deploy
from orchestrator.rollout.plan import waves
from orchestrator.rollout.run.transaction import Fleet


def undo(fleet: Fleet) -> dict[Worker, str]:
    """Returns the workers that could not be restored, and why. One of them does not stop the others."""
    fleet.undoing = True
    stuck: dict[Worker, str] = {}
    changed = _changed(fleet, stuck)
    fleet.mark(
        [worker for worker in fleet.at("out", "switching", "proven", "done") if worker not in (*changed, *stuck)],
        "restored",
    )
    _readmit(fleet, [*changed, *stuck])
    while pending := [worker for worker in changed if worker not in stuck and fleet.step(worker).stage != "restored"]:
        wave = waves.next_wave(pending, fleet.serving() - _dead(fleet, pending))
        fleet.progress.step(f"rolling back: {names(wave)}")
        _restore(fleet, wave, stuck)
        _readmit(fleet, [worker for worker in (*changed, *stuck) if fleet.step(worker).stage != "restored"])
    if stuck and len(stuck) < len(fleet.inventory.workers):
        # It may still run the release that is being undone. It stays in only if nothing else could serve.
        serving = fleet.serving()
        fleet.route(out=[each for each in stuck if any(other.role == each.role for other in serving - stuck.keys())])
    return stuck


def _changed(fleet: Fleet, stuck: dict[Worker, str]) -> list[Worker]:
    """The snapshot is written first, so a worker without one was never touched."""
    suspects = fleet.restarting(fleet.at("switching", "proven", "done", "restoring"))
    has = parallel.attempt(
        suspects, lambda each: fleet.sessions[each.machine].call(deploy.has_snapshot, each.place, fleet.run.id)
    )
    for worker in _survivors(has, stuck):
        if not has[worker] and fleet.step(worker).stage != "switching":
            stuck[worker] = f"{worker.place.snapshot(fleet.run.id)} is gone, so what it ran before is not known"
    return [worker for worker in suspects if has[worker] is True]


def _dead(fleet: Fleet, workers: Sequence[Worker]) -> set[Worker]:
    return {worker for worker, healthy in parallel.attempt(workers, fleet.is_healthy).items() if healthy is not True}


def _restore(fleet: Fleet, wave: Sequence[Worker], stuck: dict[Worker, str]) -> None:
    fleet.mark(wave, "restoring")
    drained = _survivors(fleet.drain(wave), stuck)
    failures = fleet.restore(drained).failures
    stuck.update({worker: failures[worker.name] for worker in drained if worker.name in failures})
    # One that was down before the rollout is as it was, and is not waited for.
    alive = [worker for worker in drained if worker not in stuck and fleet.step(worker).was_healthy]
    started = _survivors(fleet.await_start(alive), stuck)
    # Not a gate: a decode worker must meet a restarted prefill once before a client's request does.
    partners = set() if fleet.run.incompatible else fleet.serving() - stuck.keys()
    met = generation.judge(
        fleet.sessions, generation.crossings(started, [each for each in fleet.inventory.workers if each in partners])
    )
    if met.blocks:
        fleet.progress.step(f"warning: {met.evidence}")
    fleet.mark([worker for worker in wave if worker not in stuck], "restored")


def _readmit(fleet: Fleet, still_new: Sequence[Worker]) -> None:
    old = fleet.at("pending", "restored")
    ready = [worker for worker in old if fleet.step(worker).was_serving]
    outsiders = [worker for worker in fleet.at("restored") if worker not in ready]
    fleet.route(out=outsiders)
    fleet.route(free=[worker for worker in old if worker not in ready])
    # Only those that this run took out: one that was never touched may have died meanwhile.
    fleet.serve(
        [worker for worker in ready if fleet.run.incompatible or fleet.step(worker).stage == "restored"], still_new
    )


def _survivors(results: Mapping[Worker, object], stuck: dict[Worker, str]) -> list[Worker]:
    stuck.update({worker: result.message for worker, result in results.items() if isinstance(result, Dsv4Error)})
    return [worker for worker in results if worker not in stuck]
