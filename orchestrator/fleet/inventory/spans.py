"""Making one worker of a leader and the hosts that its dsv4_nodes names."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.fleet.model import Span, Worker
from orchestrator.fleet.settings import SPAN_FLAGS
from orchestrator.remote.web import url_of

_RENDEZVOUS_PORT = 5000


def with_followers(nodes: Sequence[Worker]) -> list[Worker]:
    """`nodes` has every host of each role."""
    by_place = {(node.host, node.role): node for node in nodes}
    # In group_vars, the variable reaches the hosts that it names too.
    leaders = [node for node in nodes if node.settings.nodes and node.host not in node.settings.nodes]
    leader_of: dict[Worker, Worker] = {}
    for leader in leaders:
        for host in leader.settings.nodes:
            follower = by_place.get((host, leader.role))
            if follower is None:
                hint = did_you_mean(host, [node.host for node in nodes]) or f"add it to the group {leader.role}"
                raise _invalid(leader, f'"{host}" is no {leader.role} host of this inventory', hint)
            if follower in leader_of or follower in leaders:
                taken = f"a node of {leader_of[follower].name}" if follower in leader_of else "a leader itself"
                raise _invalid(leader, f"{host} is already {taken}", "set it only in the leader's host_vars")
            leader_of[follower] = leader
    for node in nodes:
        if node.settings.nodes and node not in (*leaders, *leader_of):
            raise _invalid(node, "it names that host itself", "list only the other hosts, in rank order")
    return [
        _spanning([node, *(by_place[host, node.role] for host in node.settings.nodes)]) if node in leaders else node
        for node in nodes
        if node not in leader_of
    ]


def _spanning(nodes: Sequence[Worker]) -> Worker:
    leader = nodes[0]
    for node in nodes:
        if flag := next(filter(node.settings.flags.__contains__, SPAN_FLAGS), None):
            hint = "take it out of dsv4_flags; dsv4_rendezvous names another address"
            raise _invalid(leader, f"dsv4ops sets {flag} itself, and {node.name} has it among its flags", hint)
    if leader.address.startswith(("127.", "localhost", "::1")) and not leader.settings.rendezvous:
        raise _invalid(leader, f"other hosts cannot reach it at {leader.address}", "set dsv4_rendezvous: HOST:PORT")
    rendezvous = leader.settings.rendezvous or url_of(leader.address, _RENDEZVOUS_PORT).removeprefix("http://")
    first, *others = (replace(node, span=Span(rank, len(nodes), rendezvous)) for rank, node in enumerate(nodes))
    return replace(first, followers=tuple(others))


def _invalid(leader: Worker, cause: str, hint: str) -> BadInput:
    return BadInput(f"inventory: {leader.host}: dsv4_nodes: {cause}", hint)
