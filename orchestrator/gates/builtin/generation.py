"""A real generation with real KV transfer, which no health check makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.probes.channel import GroupChannel, RequestFailed, WorkerHarmed, arbitrary, verdict_on
from orchestrator.remote.sglang.pair import Answer
from orchestrator.wording import some

_NEW_TOKENS = 4
_REQUEST = arbitrary(96, 0, _NEW_TOKENS)
_TIMEOUT = 60
_MANY = 8
_TRIES = 3
# A decode worker forgets a prefill worker's old address after two missed heartbeats, 5 s apart.
_PAUSE = 6


@dataclass(frozen=True)
class SentRequests:
    groups: Sequence[Group]
    error: Dsv4Error | None
    """The first. The groups after it were not asked."""


class Generation(Inspection[SentRequests]):
    name = "generation"
    fails_if = "No tokens come through the pair, with real KV transfer"

    def measure(self, candidate: Candidate) -> SentRequests:
        return send(candidate.fleet, [candidate.group])

    def judge(self, measured: SentRequests, settings: Settings) -> GateResult:
        return self._verdict(measured)

    def through(self, fleet: Fleet, groups: Sequence[Group]) -> GateResult:
        """The same test of any groups, such as those that a router could form with a wave's workers."""
        return self._verdict(send(fleet, groups))

    def _verdict(self, sent: SentRequests) -> GateResult:
        if not sent.groups:
            return self.says("not-applicable", "no worker of the other role is up")
        if sent.error:
            return self.says(verdict_on(sent.error), sent.error.message)
        return self.says("pass", f"tokens came through {some([str(group) for group in sent.groups])}")


def send(fleet: Fleet, groups: Sequence[Group]) -> SentRequests:
    try:
        for group in _not_yet_shown(fleet, groups):
            _ask_patiently(GroupChannel(fleet, group))
    except Dsv4Error as error:
        return SentRequests(groups, error)
    return SentRequests(groups, None)


def _not_yet_shown(fleet: Fleet, groups: Sequence[Group]) -> Iterator[Group]:
    """Where many differ only in their responder, one host asks them all. One that fails so is asked on its own."""
    alike: dict[tuple[Worker, ...], list[Group]] = {}
    for group in groups:
        alike.setdefault(group.workers[:-1], []).append(group)
    for partners, (first, *rest) in alike.items():
        yield first  # one that harms its responder must harm no more
        if partners and len(rest) >= _MANY:
            route, responders = fleet.topology.route(first), [group.responder for group in rest]
            answers = fleet.hosts.exchange_with_each(first.responder, route, responders, _REQUEST, _TIMEOUT)
            if harmed := [(group, answer) for group, answer in zip(rest, answers, strict=True) if answer.harmed]:
                raise WorkerHarmed(f"in {harmed[0][0]}, {harmed[0][1].problem}", "see why in that worker's journal")
            rest = [group for group, answer in zip(rest, answers, strict=True) if _made(answer) != _NEW_TOKENS]
        yield from rest


def _made(answer: Answer) -> int:
    return 0 if answer.problem else len(answer.body.get("output_ids") or ())


def _ask_patiently(channel: GroupChannel) -> None:
    for _ in range(_TRIES - 1):
        try:
            return _ask(channel)
        except RequestFailed:
            channel.fleet.clock.sleep(_PAUSE)
    return _ask(channel)


def _ask(channel: GroupChannel) -> None:
    (answer,) = channel.require([_REQUEST], timeout=_TIMEOUT)
    if (made := _made(answer)) != _NEW_TOKENS:
        raise RequestFailed(f"{channel.group} made {made} of {_NEW_TOKENS} tokens")
