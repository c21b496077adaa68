"""What can go wrong, at any call that a controller makes."""

import signal
from collections import Counter
from dataclasses import dataclass

TO_THE_CONTROLLER = ("kill", "ctrl-c", "unlock", "lose-reply", "take-over")
TO_A_WORKER = ("cut", "fill-disk", "crash", "crash-loop", "hang", "long-request")
TO_A_DISK = ("lose-records", "damage-snapshots", "delete-release", "delete-release-and-overlay")
TO_A_ROUTER = ("cut", "fill-disk", "stop-router", "restart-router", "lose-records", "router-readmits", "router-forgets")
BEFOREHAND = ("hang", "stop", "leave-routers")
_SHOW_IN_A_LOOK = ("crash", "crash-loop", "hang")
_LEASE_SILENCE = 90


class Killed(BaseException):
    """The controller's process is gone."""


@dataclass(frozen=True)
class Fault:
    kind: str
    at: int | str
    """Just before this call: a number, a label such as "stop decode2", or "stop decode2 #3" for the third."""
    host: str = ""


class Injector:
    def __init__(self, world, faults, take_over):
        self.world = world
        self._take_over = take_over
        self.waiting = list(faults)
        self.struck = []
        self.calls = []
        self._counts = Counter()
        self._deleted = []

    def before(self, label, controller):
        """Returns whether the call's reply is to be lost."""
        number = len(self.calls)
        self.calls.append(label)
        if not self.waiting:
            return False
        self._counts[label] += 1
        due = [fault for fault in self.waiting if fault.at in (number, label, f"{label} #{self._counts[label]}")]
        for fault in due:
            self.waiting.remove(fault)
            self.struck.append(fault)
            self.strike(fault, controller)
        return any(fault.kind == "lose-reply" for fault in due)

    def strike(self, fault, controller=None):
        world = self.world
        world.say(f"FAULT: {fault.kind} {fault.host}")
        if fault.kind not in TO_THE_CONTROLLER:
            world.news.add(f"condition {fault.host}" if fault.kind in _SHOW_IN_A_LOOK else None)
        worker, router = world.nodes.get(fault.host), world.routers.get(fault.host)
        match fault.kind:
            case "kill":
                controller.die()
            case "ctrl-c":
                signal.raise_signal(signal.SIGINT)
            case "unlock":
                for each in world.lock_hosts.values():
                    each.lease = None
            case "take-over":
                self._suspend(controller)
            case "cut":
                world.cut_off.add(fault.host)
                if host := world.lock_hosts.get(fault.host):
                    lease = host.lease
                    world.later(_LEASE_SILENCE, lambda: host.lease is lease and setattr(host, "lease", None))
            case "fill-disk":
                world.full.add(fault.host)
            case "crash":
                worker.crash("a fault")
            case "crash-loop":
                worker.is_failing = True
                worker.crash("a fault")
            case "hang" if worker.process:
                worker.process.is_hung = True
            case "long-request" if worker.leader.is_ready and world.reaches(worker.leader):
                worker.leader.process.in_flight.append(world.now + 3 * worker.worker.settings.drain_timeout)
            case "stop":
                worker.stop()
            case "leave-routers":
                for each in world.routers.values():
                    each.members.pop(worker.leader, None)
                worker.leader.process.is_admitted = False
            case "stop-router":
                router.stop()
            case "restart-router":
                router.start()
            case "router-readmits" if router.answers:
                for each in router.held:
                    if each.serves and each.process.is_admitted:
                        router.take_in(each)
                        router.intrude(each)
            case "router-forgets":
                router.members.clear()
            case "lose-records":
                world.host(fault.host).files.clear()
            case "damage-snapshots":
                worker.has_damaged_snapshots = True
            case "delete-release" | "delete-release-and-overlay":
                self._delete_earlier_releases(worker, fault.kind.endswith("overlay"))

    def _suspend(self, controller):
        """The controller sleeps until its lease has gone and a colleague has cleaned up, and then goes on."""
        world = self.world
        if not controller.has_lease:
            return
        world.advance(_LEASE_SILENCE)
        for host in world.lock_hosts.values():
            host.lease = None
        controller.is_superseded = self._take_over() and not world.cut_off
        world.news.add(None)
        world.say("the first controller wakes")

    def _delete_earlier_releases(self, worker, with_overlays):
        earlier = {launch.release for launch in worker.snapshots.values()} - {worker.unit.release}
        self._deleted += [(worker, release) for release in worker.releases & earlier]
        worker.releases -= earlier
        worker.overlays -= earlier if with_overlays else set()

    def repair(self):
        """What an operator does before following the instructions: hosts come back, and nothing more goes wrong."""
        world = self.world
        world.say("the operator repairs what broke")
        self.waiting.clear()
        world.cut_off.clear()
        world.full.clear()
        for worker, release in self._deleted:
            worker.releases.add(release)
        for worker in world.nodes.values():
            worker.is_failing = worker.has_damaged_snapshots = False
            if worker.process and (worker.process.is_hung or worker.process.lacks_files):
                worker.crash("its watchdog")
        for router in world.routers.values():
            has_forgotten = any(fault == Fault("router-forgets", fault.at, router.name) for fault in self.struck)
            if router.state != "active" or has_forgotten:
                router.start()
