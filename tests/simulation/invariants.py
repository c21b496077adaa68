"""What no controller may do, judged at each step by what is really so in the world."""

import json


def _staying(world, role, leaving):
    routers = [router for router in world.routers.values() if router.answers]
    return [
        worker
        for worker in world.workers.values()
        if worker.worker.role == role and worker not in leaving and worker.serves
        if all(router.members.get(worker) for router in routers)
    ]


def _require_capacity(world, worker, leaving, deed):
    if world.allows_gap or world.has_news:
        return
    staying = _staying(world, worker.worker.role, leaving)
    if len(staying) < min(worker.worker.settings.min_serving, world.served_before[worker.worker.role]):
        world.violate(f"{worker.name} was {deed}, and only {len(staying)} of its role serve")


def on_withdrawal(world, router, leaving):
    for worker in leaving:
        # One that a starting router took in of its own accord was never meant to serve.
        if worker.serves and router.members.get(worker) and worker.process.is_admitted:
            _require_capacity(world, worker, leaving, "withdrawn")


def on_stop(world, worker, is_switch):
    """`is_switch` is for a rollout's or a bisect's stop. A rollback may stop what is not fit to serve."""
    if not worker.serves or world.has_news:
        return
    if not (world.routers or world.allows_gap):
        world.violate(f"{worker.name} was stopped, and no router covers for it")
    for router in world.routers.values():
        if router.members.get(worker):
            world.violate(f"{worker.name} was stopped while {router.name} sent it traffic")
    if is_switch and worker.process.is_admitted:
        _require_capacity(world, worker, [worker], "stopped")


def _is_stranded(worker, run):
    earlier = worker.snapshots.get(run)
    return earlier and worker.lacks(earlier.release) and earlier.release not in worker.overlays


def before_rollback(world, worker, run):
    world.stranded[worker] = _is_stranded(worker, run)


def on_put_back(world, worker, run):
    if (
        worker.leader.serves
        and world.stranded.get(worker)
        and _is_stranded(worker, run)
        and _served_before(world, worker, run)
    ):
        world.violate(f"{worker.name} was stopped, though it was plain from the start that it could not go back")


def _records(world):
    hosts = [*world.routers.values(), *world.workers.values()]
    return [json.loads(text) for host in hosts for name, text in host.files.items() if name.startswith("runs/")]


def _served_before(world, worker, run):
    steps = [step for record in _records(world) if record["id"] == run for step in record["steps"]]
    return any(step["was_serving"] for step in steps if step["host"] == worker.leader.name)


def on_change(connection, what):
    """A playbook begins only when the lease was just checked."""
    recent = connection.injector.calls[-1]
    if not connection.has_lease and not recent.startswith("holder"):
        connection.world.violate(f"{what} began without the lease")


def on_task(connection, what):
    if connection.is_superseded:
        connection.world.violate(f"{what} was done after another controller had taken over")


def on_mismatch(world, group):
    if not any(worker in router.intruders for router in world.routers.values() for worker in group):
        world.mismatches.append(f"{group[0].name} sent KV that crashed {group[-1].name}")


def on_prune(world, worker, removed):
    recorded = {record["id"] for record in _records(world)}
    if set(removed) - recorded and not world.has_news:
        world.violate(f"{worker.name} lost the snapshot of a run that no record accounts for")


def on_success(world, run):
    """For a run that has just ended as done or as rolled back."""
    if world.has_news:
        return
    routers = [router for router in world.routers.values() if router.answers]
    for step in run.steps:
        worker = world.workers.get(step.host)
        is_due = run.outcome == "done" or (step.stage == "restored" and step.was_serving)
        if worker is None or not is_due:
            continue
        release = run.release if run.outcome == "done" else step.previous
        if not (worker.serves and all(worker in router.members for router in routers)):
            world.violate(f"it says {run.outcome}, and {worker.name} does not serve")
        elif any(node.process.launch.release != release or node.process.lacks_files for node in worker.nodes):
            world.violate(f"it says {run.outcome}, and {worker.name} does not run the files of {release}")
