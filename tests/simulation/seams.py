"""One controller's way into a simulated world: an implementation of each seam. All above them is the real code."""

import hashlib
import json
import time
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase

from orchestrator.errors import Dsv4Error, HostError, Unreachable
from orchestrator.fleet import declared
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.store.store import Store
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation
from orchestrator.fleet.traffic.routers import Routers
from orchestrator.fleet.transport import parallel
from orchestrator.remote.releases.deploy import PatchCheckResult
from orchestrator.remote.routers.facts import ChangeReceipt, RouterFacts
from orchestrator.remote.sglang.watch import StartState
from tests.simulation.faults import Killed
from tests.simulation.hosts import SimulatedHosts
from tests.simulation.worker import Launch

MOST_CALLS = 20_000
_CALL_SECONDS = 0.02
_CONNECT_TIMEOUT = 10
_ROUTER_PATIENCE = 60


class Endless(BaseException):
    pass


class Connection:
    """What one run of dsv4ops has. Every call to a host goes through `call`, which is where faults strike."""

    def __init__(self, world, injector, inventory):
        self.world = world
        self.injector = injector
        self.is_dead = False
        self.leases = {}
        clock = SimulatedClock(self)
        self.fleet = Fleet(
            inventory=inventory,
            topology=world.topology,
            hosts=SimulatedHosts(self),
            supervisor=SimulatedSupervisor(self, clock),
            traffic=SimulatedRouters(self, inventory, clock),
            store=SimulatedStore(self, inventory.routers, clock),
            clock=clock,
        )

    @contextmanager
    def call(self, what, host):
        world = self.world
        if self.is_dead:
            raise Killed
        if len(self.injector.calls) > MOST_CALLS:
            raise Endless
        world.say(f"#{len(self.injector.calls)} {what} {host}")
        loses_reply = self.injector.before(f"{what} {host}", self)
        if host in world.cut_off:
            world.advance(_CONNECT_TIMEOUT)
            self.hang_up(host)
            raise Unreachable(f"cannot reach {host}")
        world.advance(_CALL_SECONDS)
        yield world.workers.get(host) or world.routers[host]
        if loses_reply:
            self.hang_up(host)
            raise Unreachable("connection lost")

    def hang_up(self, host):
        """The lease lives as long as the connection. A host that is cut off notices that only later."""
        router, mine = self.world.routers.get(host), self.leases.pop(host, None)
        if mine and router.lease is mine and host not in self.world.cut_off:
            router.lease = None

    def die(self):
        self.is_dead = True
        for host in list(self.leases):
            self.hang_up(host)
        raise Killed

    def need_space(self, host):
        if host in self.world.full:
            raise HostError("[Errno 28] No space left on device")


class SimulatedClock(Clock):
    def __init__(self, connection):
        self._world = connection.world

    def now(self):
        return self._world.now

    def sleep(self, seconds):
        self._world.advance(seconds)

    def attempt(self, items, work):
        """One after another, in an order that the seed chooses."""
        results = dict.fromkeys(items)
        turns = sorted(results, key=lambda item: item.host)
        self._world.random.shuffle(turns)
        for item in turns:
            try:
                results[item] = work(item)
            except Dsv4Error as error:
                results[item] = error
        return results


class SimulatedStore(Store):
    def __init__(self, connection, places, clock):
        super().__init__(places, clock)
        self._connection = connection

    @contextmanager
    def acquire_on(self, place, mine):
        with self._connection.call("acquire", place.host) as host:
            other = host.lease
            if other is None:
                host.lease = self._connection.leases[place.host] = replace(mine, since=time.time())
        try:
            yield other
        finally:
            self._connection.hang_up(place.host)

    def holder_on(self, place, deadline=120):
        with self._connection.call("holder", place.host) as host:
            return host.lease

    def break_on(self, place):
        with self._connection.call("break", place.host) as host:
            host.lease = None

    def read_from(self, place, pattern, newest):
        with self._connection.call("read", place.host) as host:
            return [host.files[name] for name in sorted(host.files) if fnmatchcase(name, pattern)][-newest:]

    def write_to(self, place, token, name, text):
        with self._connection.call("write", place.host) as host:
            if not _holds(host, token):
                return False
            self._connection.need_space(place.host)
            host.files[name] = text
            return True


def _holds(host, token):
    return host.lease is not None and host.lease.token == token


class SimulatedRouters(Routers):
    def __init__(self, connection, inventory, clock):
        super().__init__(inventory, clock)
        self._connection = connection
        self._world = connection.world

    def describe(self, router, salt="", deadline=120):
        with self._connection.call("describe", router.host) as host:
            members = [replace(each.worker.member, healthy=is_healthy) for each, is_healthy in host.members.items()]
            return RouterFacts(
                active=host.state,
                members=members if host.answers else None,
                problem=None if host.answers else "the router's /workers: Connection refused",
                starts_with=[each.worker.url for each in self._world.workers.values()],
                held=[each.worker.url for each in host.held],
                flags={},
                python=None,
                key_in_unit=False,
            )

    def change(self, router, token, wanted):
        by_url = {each.worker.url: each for each in self._world.workers.values()}
        leaving = [by_url[url] for url in wanted.hold]
        joining = [by_url[member.url] for member in wanted.admit]
        verb = "withdraw" if leaving else "admit" if joining else "let-go"
        with self._connection.call(verb, router.host) as host:
            if not _holds(host, token):
                return ChangeReceipt(has_lease=False)
            held = {*host.held, *leaving} - {*joining, *(by_url[url] for url in wanted.let_go)}
            if held and held != host.held:
                self._connection.need_space(router.host)
            host.held = held
            if host.state != "active":
                return ChangeReceipt(is_running=False)
            self._world.wait_for(lambda: host.answers, _ROUTER_PATIENCE)
            for worker in leaving:
                host.members.pop(worker, None)
            return self._take_in(host, [worker for worker in joining if not host.members.get(worker)])

    def _take_in(self, host, joining):
        """The router lists a new worker only once that is healthy, and goes on waiting after we have given up."""
        for worker in joining:
            host.members.pop(worker, None)
            if worker.serves:
                host.take_in(worker)
            elif worker not in host.awaited:
                host.awaited.append(worker)
        self._world.wait_for(lambda: all(worker in host.members for worker in joining), _ROUTER_PATIENCE)
        absent = [worker.worker.url for worker in joining if worker not in host.members]
        return ChangeReceipt(failures={url: f"after 60 s: the router did not take in {url}" for url in absent})


class SimulatedSupervisor:
    def __init__(self, connection, clock):
        self._connection = connection
        self._clock = clock
        self._world = connection.world

    def render(self, worker, release, python):
        env = declared.environment(worker, release.id, python, release.env)
        text = json.dumps([declared.arguments(worker), env, python])
        identifier = hashlib.sha256(text.encode()).hexdigest()[:12]
        env[declared.DEPLOYMENT_VARIABLE] = identifier
        return Deployment(identifier, release, python, env, {"launch": text})

    def installation(self, worker, facts, target):
        return Installation(is_target=facts.unit.sha256 == target.id)

    def liveness(self, facts):
        return "running" if facts.process else "stopped"

    def stage(self, shipments):
        deployments = {shipment.worker: shipment.deployment for shipment in shipments}
        self._clock.each(deployments, lambda worker: self._stage(worker, deployments[worker]))

    def _stage(self, worker, deployment):
        release = deployment.release
        patches = tuple(patch.name for patch in release.patches)
        arguments = tuple(declared.arguments(worker))
        with self._connection.call("stage", worker.host) as host:
            self._connection.need_space(worker.host)
            host.releases.add(release.id)
            host.staged[deployment.id] = Launch(
                release.base_version, arguments, deployment.env, deployment.python, patches
            )

    def try_import(self, worker, deployment, modules):
        with self._connection.call("import", worker.host):
            return "sglang.bad_import: ModuleNotFoundError" if "sglang.bad_import" in modules else None

    def run_checks(self, worker, deployment, python, checks):
        with self._connection.call("check", worker.host) as host:
            if host.process:
                self._world.violate(f"a patch's check ran on {worker.host} while its GPUs were in use")
            return [PatchCheckResult(patch, line == "true", "") for patch, line in checks.items()]

    def stop(self, run, switches):
        self._for_each(switches, lambda switch: self._stop(run, switch))

    def activate(self, run, switches):
        self._for_each(switches, self._activate)

    def restart(self, run, switches):
        self._for_each(switches, lambda switch: (self._stop(run, switch), self._activate(switch)))

    def _for_each(self, switches, work):
        by_worker = {switch.worker: switch for switch in switches}
        results = self._clock.attempt(by_worker, lambda worker: work(by_worker[worker]))
        parallel.require(results)

    def _stop(self, run, switch):
        with self._connection.call("snapshot", switch.worker.host) as host:
            self._connection.need_space(host.name)
            host.snapshots.setdefault(run, host.unit)
        with self._connection.call("stop", switch.worker.host) as host:
            self._stop_process(host)

    def _stop_process(self, host):
        listing = [router.name for router in self._world.routers.values() if router.members.get(host)]
        if listing and host.serves:
            self._world.violate(f"{host.name} was stopped while {listing[0]} sent it traffic")
        host.stop()

    def _activate(self, switch):
        with self._connection.call("start", switch.worker.host) as host:
            self._connection.need_space(host.name)
            host.unit = host.staged[switch.deployment]
            host.start()

    def await_start(self, worker, seconds):
        with self._connection.call("await-start", worker.host) as host:

            def has_crashed():
                return host.process is None or host.restarts > 0

            self._world.wait_for(lambda: has_crashed() or host.is_ready, seconds)
            return StartState(False, "RuntimeError: planted") if has_crashed() else StartState(host.is_ready)

    def has_snapshot(self, worker, run):
        with self._connection.call("has-snapshot", worker.host) as host:
            return run in host.snapshots

    def restore(self, run, workers):
        return self._clock.attempt(workers, lambda worker: self._restore(run, worker))

    def _restore(self, run, worker):
        with self._connection.call("put-back", worker.host) as host:
            self._stop_process(host)
            if host.unit != host.snapshots[run]:
                self._connection.need_space(host.name)
            host.unit = host.snapshots[run]
        with self._connection.call("start-again", worker.host) as host:
            host.start()

    def prune(self, workers, keep_runs):
        results = self._clock.attempt(workers, lambda worker: self._prune(worker, keep_runs))
        return {worker.host: error.message for worker, error in results.items() if error}

    def _prune(self, worker, keep_runs):
        with self._connection.call("prune", worker.host) as host:
            host.snapshots = {run: launch for run, launch in host.snapshots.items() if run in keep_runs}
            needed = [host.unit, *host.snapshots.values()]
            host.staged = {identifier: launch for identifier, launch in host.staged.items() if launch in needed}
            host.releases &= {launch.release for launch in needed}
