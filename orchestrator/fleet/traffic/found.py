"""Telling which of the balancers that run on some hosts stand in front of the workers that were found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.fleet.inventory.found import DiscoveredServer
from orchestrator.fleet.inventory.logins import Login
from orchestrator.fleet.traffic.traffic import COMMANDS_WAY_OUT
from orchestrator.remote.discover import Discovery, Listener
from orchestrator.remote.routers.balancers import Balancer
from orchestrator.remote.routers.facts import Member


def with_balancer(
    seen: Sequence[DiscoveredServer], login: Login, there: Discovery, balancer: Balancer
) -> list[DiscoveredServer]:
    """One that shares requests among workers becomes their router, so that no rollout takes them for unbalanced.

    Of a proxy for one worker there is only a note: it has no other to send clients to.
    """
    unit = balancer.unit if balancer.unit and " " not in balancer.unit else balancer.program
    front = DiscoveredServer(login, there, Listener("router", balancer.bind or "", balancer.port or 0, unit))
    pools = [pool for pool in balancer.pools if any(_workers_at(url, front, seen) for url in pool)]
    shared = list(dict.fromkeys(url for pool in pools if len(pool) > 1 for url in pool))
    if shared and balancer.port:
        note = f"{login.host}: {balancer.program} is in front of the workers. Before a rollout, {COMMANDS_WAY_OUT}"
        listener = replace(front.listener, members=list(_members(shared, front, seen)))
        return [*seen, replace(front, listener=listener, notes=(note,))]

    behind = [worker for pool in pools for url in pool for worker in _workers_at(url, front, seen)]
    note = (
        f"{login.host}: {balancer.program} sends requests to the workers, and no rollout will tell it of a restart. "
        f'To change that, put the host in the group "router", and {COMMANDS_WAY_OUT}'
    )
    return [replace(each, notes=(*each.notes, note)) if each in behind[:1] else each for each in seen]


def _workers_at(url: str, front: DiscoveredServer, seen: Sequence[DiscoveredServer]) -> list[DiscoveredServer]:
    return [each for each in seen if each.listener.role != "router" and each.is_at(url, front)]


def _members(urls: Sequence[str], front: DiscoveredServer, seen: Sequence[DiscoveredServer]) -> Iterator[Member]:
    for url in urls:
        role = next((worker.listener.role for worker in _workers_at(url, front, seen)), "unified")
        yield Member(url, "regular" if role == "unified" else role)
