"""A real generation with real KV transfer, which no health check makes."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.probes.channel import GroupChannel, RequestFailed, arbitrary, verdict_on
from orchestrator.wording import some

_NEW_TOKENS = 4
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
        for group in groups:
            _ask_patiently(GroupChannel(fleet, group))
    except Dsv4Error as error:
        return SentRequests(groups, error)
    return SentRequests(groups, None)


def _ask_patiently(channel: GroupChannel) -> None:
    for _ in range(_TRIES - 1):
        try:
            return _ask(channel)
        except RequestFailed:
            channel.fleet.clock.sleep(_PAUSE)
    return _ask(channel)


def _ask(channel: GroupChannel) -> None:
    (answer,) = channel.require([arbitrary(96, 0, _NEW_TOKENS)], timeout=60)
    made = len(answer.body.get("output_ids") or ())
    if made != _NEW_TOKENS:
        raise RequestFailed(f"{channel.group} made {made} of {_NEW_TOKENS} tokens")
