import pytest

from orchestrator.encoding import Case
from orchestrator.probes.channel import RequestFailed
from orchestrator.probes.material import SENTENCES
from orchestrator.probes.replay import RequestReplay
from orchestrator.remote.sglang.pair import TOKENIZE, Answer
from tests.probes.kit import StandinChannel, outcome, reader_of, when, without

CHAT = {"messages": [{"role": "user", "content": "The quince is in the cellar. " + " ".join(SENTENCES)[:2000]}]}
REPLAY = RequestReplay([Case("forgot", CHAT)])


def test_it_goes_at_its_full_length_whatever_the_limit_of_the_other_probes():
    channel = StandinChannel()
    found = outcome(REPLAY, channel)
    assert (found.verdict, "nothing shows that the server loses" in found.evidence) == ("pass", True)
    assert max(len(request.body.get("input_ids", ())) for request, _ in channel.asked) > 2000


@pytest.mark.parametrize("copies", [True, False])
def test_a_loss_is_told_by_positions_and_never_by_text(copies):
    readings = REPLAY.measure(reader_of(StandinChannel(when(lambda each: each.in_decode, without(1500, 1800)), copies)))
    found = REPLAY.judge(readings, None, 0.25)
    assert found.verdict == "fail"
    assert "forgot: the server does not use all of this conversation" in found.evidence
    assert ("are lost in decode" in found.evidence) == copies
    assert "quince" not in found.evidence + readings.model_dump_json()


def test_a_request_that_does_not_fit_is_not_sent():
    channel = StandinChannel()
    found = outcome(REPLAY, channel, room=1024)
    assert (found.verdict, "at most 1024 may be sent" in found.evidence) == ("inconclusive", True)
    assert {request.path for request, _ in channel.asked} == {TOKENIZE}


def test_a_servers_complaint_is_not_repeated_since_it_may_quote_the_conversation():
    class Quoting(StandinChannel):
        def ask(self, requests, at_once=1, timeout=300):
            return [Answer(500, None, 0, f"cannot render {request.body}") for request in requests]

    with pytest.raises(RequestFailed) as raised:
        REPLAY.measure(reader_of(Quoting()))
    assert raised.value.message == "a replay through the stand-in failed: HTTP 500"
