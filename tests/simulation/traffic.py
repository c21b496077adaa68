"""Driving simulated routers."""

from dataclasses import replace

from orchestrator.fleet.traffic.routers import Routers
from orchestrator.remote.routers.facts import ChangeReceipt, RouterFacts
from tests.simulation import invariants

_ROUTER_PATIENCE = 60


class SimulatedRouters(Routers):
    def __init__(self, connection, inventory, clock):
        super().__init__(inventory, clock)
        self._connection = connection
        self._world = connection.world

    def describe(self, router, salt="", deadline=120):
        with self._connection.call("describe", router.host) as host:
            host.seen = set(host.intruders)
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
            if not host.is_leased_to(token):
                return ChangeReceipt(has_lease=False)
            invariants.on_task(self._connection, f"{verb} {router.host}")
            held = {*host.held, *leaving} - {*joining, *(by_url[url] for url in wanted.let_go)}
            if held and held != host.held:
                self._connection.need_space(router.host)
            host.held = held
            if host.state != "active":
                return ChangeReceipt(is_running=False)
            self._world.wait_for(lambda: host.answers, _ROUTER_PATIENCE)
            invariants.on_withdrawal(self._world, host, leaving)
            for worker in leaving:
                host.members.pop(worker, None)
            host.intruders -= {*leaving, *joining}
            for worker in joining:
                if worker.process:
                    worker.process.is_admitted = True
            return self._take_in(host, [worker for worker in joining if not host.members.get(worker)])

    def _take_in(self, host, joining):
        """The router is asked only for a worker that is healthy."""
        for worker in joining:
            host.members.pop(worker, None)

        def are_in():
            for worker in joining:
                if worker.serves and host.answers:
                    host.take_in(worker)
            return all(worker in host.members for worker in joining)

        self._world.wait_for(are_in, _ROUTER_PATIENCE)
        absent = [worker.worker.url for worker in joining if worker not in host.members]
        return ChangeReceipt(failures={url: f"after 60 s: {url} is not healthy" for url in absent})
