"""Fleets as they were found running, each as an inventory. Nothing here touches a host or a file."""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.fleet.inventory.logins import Login
from orchestrator.fleet.inventory.spans import with_followers
from orchestrator.fleet.model import Inventory, Router, Worker
from orchestrator.fleet.settings import ROLES, read_settings
from orchestrator.remote import defaults
from orchestrator.remote.discover import Discovery, Listener

_ANYWHERE = ("0.0.0.0", "::")
_KINDS = {"pairs": ("prefill", "decode"), "unified": ("unified",)}


@dataclass(frozen=True)
class DiscoveredServer:
    login: Login
    found_there: Discovery
    listener: Listener
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        found = self.listener
        started = "started by hand"
        if found.unit or found.other_unit:
            started = f"unit {found.unit}" if found.unit else f"run by {found.other_unit}, with no unit of its own"
        what = (
            f"node {found.rank} of a {found.role} worker"
            if found.rank
            else f"{found.role} on {found.bind}:{found.port}"
        )
        return (
            f"{self.login.host}: {what}, "
            + (f"in the container {found.container}, " if found.container else "")
            + started
        )

    def follows(self, leader: "DiscoveredServer") -> bool:
        mine, theirs = self.listener, leader.listener
        if not mine.rank or theirs.rank or (mine.role, mine.nodes) != (theirs.role, theirs.nodes):
            return False
        # A leader may spell its own address in any way.
        where, there = (urlsplit(f"//{each.rendezvous}") for each in (mine, theirs))
        return where.port == there.port and (
            leader.has_name(where.hostname or "") or mine.rendezvous == theirs.rendezvous
        )

    def has_name(self, host: str) -> bool:
        names = (*self.found_there.names, self.login.machine.address)
        return host in names or host.partition(".")[0] in names

    def is_at(self, url: str, seen_from: "DiscoveredServer") -> bool:
        parts = urlsplit(url)
        if parts.port != self.listener.port or not parts.hostname:
            return False
        if _is_loopback(parts.hostname) or parts.hostname in _ANYWHERE:
            return self.login == seen_from.login
        return self.has_name(parts.hostname)


@dataclass
class FoundFleet:
    """One kind of worker, with the routers that serve it."""

    kind: str
    groups: dict[str, list[str]] = field(default_factory=dict)
    logins: dict[str, Login] = field(default_factory=dict)
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By host: how to log in, and which unit and address each role has."""
    listening: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By host: ports, which `adopt` puts with the other settings."""
    notes: list[str] = field(default_factory=list)
    incomplete: list[tuple[str, str]] = field(default_factory=list)
    """By host, a worker of which not every node was found."""

    def inventory(self, name: str, path: Path) -> Inventory:
        def place(host: str, role: str | None) -> tuple[Any, Any]:
            return self.logins[host].machine, read_settings(host, self.variables[host] | self.listening[host], role)

        nodes = [
            Worker(host, role, *place(host, role), is_declared=False)
            for role in ROLES
            for host in self.groups.get(role, ())
        ]
        routers = (Router(host, *place(host, None)) for host in self.groups.get("router", ()))
        return Inventory(name, path, tuple(with_followers(nodes)), tuple(routers), frozenset(self.logins))

    def document(self) -> dict[str, Any]:
        hosts = {host: variables or None for host, variables in self.variables.items()}
        groups = {group: {"hosts": dict.fromkeys(members)} for group, members in self.groups.items()}
        return {"all": {"hosts": hosts}, **groups}

    def add(self, sighting: DiscoveredServer) -> str:
        """A second one of a role on a machine gets another name for that machine."""
        login, found = sighting.login, sighting.listener
        members = self.groups.setdefault(found.role, [])
        host = f"{login.host}-{found.port}" if login.host in members else login.host
        members.append(host)
        self.logins[host] = login
        alias = {"ansible_host": login.machine.address} if host != login.host else {}
        self.variables.setdefault(host, {**alias, **login.variables})
        self.listening.setdefault(host, {})
        return host


def fleets_of(seen: Sequence[DiscoveredServer]) -> list[FoundFleet]:
    """A router takes pairs or unified workers and never both, so those are two fleets."""
    kinds = {kind: [each for each in seen if each.listener.role in roles] for kind, roles in _KINDS.items()}
    kinds = {kind: workers for kind, workers in kinds.items() if workers}
    routers = [each for each in seen if each.listener.role == "router"]
    return [
        _fleet(kind, workers, [router for router in routers if _kind_of(router, list(kinds)) == kind])
        for kind, workers in kinds.items()
    ]


def _kind_of(router: DiscoveredServer, present: Sequence[str]) -> str:
    roles = {member.role for member in router.listener.members}
    if not roles:
        return present[0]
    return "pairs" if roles & set(_KINDS["pairs"]) else "unified"


def _fleet(kind: str, workers: Sequence[DiscoveredServer], routers: Sequence[DiscoveredServer]) -> FoundFleet:
    fleet = FoundFleet(kind, notes=[note for each in (*workers, *routers) for note in each.notes])
    hosts = [fleet.add(worker) for worker in workers]
    for host, worker in zip(hosts, workers, strict=True):
        found = worker.listener
        if found.nodes > 1 and not found.rank:
            _add_followers(fleet, host, worker, zip(hosts, workers, strict=True))
        # With no unit of its own it gets one at the first rollout, which must not be another server's.
        unit = found.unit or _new_unit(worker, workers)
        address = next(_listed_as(worker, routers), None) or (None if found.bind in _ANYWHERE else found.bind)
        given = {f"{found.role}_unit": unit, f"{found.role}_address": address, "root": found.root}
        fleet.variables[host] |= _declared(given, worker)
        fleet.listening[host] |= _declared({f"{found.role}_port": found.port}, worker)
        if found.role == "prefill":
            fleet.listening[host] |= _declared({"bootstrap_port": found.bootstrap_port}, worker)
    for router in routers:
        host, found = fleet.add(router), router.listener
        fleet.variables[host] |= _declared({"router_unit": found.unit, "router_port": found.port}, router)
        fleet.listening[host]["dsv4_router_flags"] = {"host": found.bind}
        if not found.unit:
            fleet.notes.append(f"{host}: the router has no unit of its own, so its flags cannot be read")
        for url in dict.fromkeys(member.url for member in found.members):
            if not any(worker.is_at(url, router) for worker in workers):
                fleet.notes.append(f"the router on {host} also has {url}, which was not found: name its host too")
    return fleet


def _add_followers(
    fleet: FoundFleet, host: str, leader: DiscoveredServer, nodes: Iterable[tuple[str, DiscoveredServer]]
) -> None:
    found = leader.listener
    by_rank = {node.listener.rank: (name, node) for name, node in nodes if node.follows(leader)}
    if missing := [str(rank) for rank in range(1, found.nodes) if rank not in by_rank]:
        what = f"its server spans {found.nodes} machines, and node {', '.join(missing)} was not found"
        fleet.incomplete.append((host, f"{what}: it is down, or its host was not named"))
        return
    fleet.variables[host][f"dsv4_{found.role}_nodes"] = [by_rank[rank][0] for rank in sorted(by_rank)]
    fleet.variables[host][f"dsv4_{found.role}_rendezvous"] = by_rank[1][1].listener.rendezvous


def without_strays(seen: Sequence[DiscoveredServer]) -> tuple[list[DiscoveredServer], list[tuple[str, str]]]:
    """A further node is no worker. It is kept only with its leader and all the others."""

    def is_whole(leader: DiscoveredServer) -> bool:
        return {each.listener.rank for each in seen if each.follows(leader)} == set(range(1, leader.listener.nodes))

    strays = [
        each for each in seen if each.listener.rank and not any(each.follows(one) and is_whole(one) for one in seen)
    ]
    why = "of a server that spans machines, whose other nodes were not all found: name their hosts too"
    return [each for each in seen if each not in strays], [
        (each.login.host, f"node {each.listener.rank} {why}") for each in strays
    ]


def _declared(settings: Mapping[str, Any], sighting: DiscoveredServer) -> dict[str, Any]:
    defaults = (None, sighting.login.machine.address)
    return {f"dsv4_{name}": value for name, value in settings.items() if value not in defaults}


def _new_unit(worker: DiscoveredServer, workers: Sequence[DiscoveredServer]) -> str | None:
    """None is the default name."""
    found = worker.listener
    usual = defaults.unit_of(found.role)
    is_alone = sum((each.login, each.listener.role) == (worker.login, found.role) for each in workers) == 1
    return None if is_alone and usual not in worker.found_there.units else f"{usual}-{found.port}"


def _listed_as(worker: DiscoveredServer, routers: Sequence[DiscoveredServer]) -> Iterator[str]:
    for router in routers:
        for member in router.listener.members:
            if worker.is_at(member.url, router):
                yield str(urlsplit(member.url).hostname)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
