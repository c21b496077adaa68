"""Whatever happens to a log, trace does not crash, and its verdicts have evidence."""

import io
import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.encoding import render
from orchestrator.remote.logs import lines as loglines
from orchestrator.remote.logs.events import parse_event
from orchestrator.remote.logs.join import Joiner, Search
from orchestrator.remote.logs.phrase import Phrase
from orchestrator.remote.logs.search import Found
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.trace import machine, text
from orchestrator.trace.advice import Advice
from orchestrator.trace.search import Given, LogSource, judged
from tests.trace.kit import ANSWER, FOLLOW_UP, chat, logged

JUNK = [b"'", b'"', b"\\", b"[", b"}", b" ... ", b"\xff", b"\0", b"None", b", ", b"\n", b"9" * 30, b"Finish: obj="]
LETTERS = "aZ9 ,:=.'\"\\()[]{}<>\n\r\t\0\x7f\xa0éÉßİ井\u2028\u200b😀\U000e0001"
TEXT = st.text(LETTERS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)

REMEDIES = Remedies()


def traced(data):
    joiner, tally = Joiner(Search(most=99)), loglines.Tally()
    joiner.read(loglines.request_lines(loglines.saved(io.BufferedReader(io.BytesIO(data)), tally), tally), tally)
    joiner.finish()
    requests = judged([LogSource("log", Found(joiner.found))], Given(), 99).requests
    for request in requests:
        advice = Advice(request, None, REMEDIES)
        assert list(text.request_lines(advice, False))
        json.dumps(machine.request_json(advice, True))
    return requests


def damaged(line, rng):
    at = rng.randrange(len(line))
    return rng.choice([b"", line[:at], line[at:], line[:at] + rng.choice(JUNK) + line[at + rng.randrange(4) :]])


def test_cut_interleaved_and_invalid_lines_never_make_a_faulty_request_intact():
    verdicts = set()
    for seed in range(120):
        rng = random.Random(seed)
        form, routed, queues, prompts = rng.choice(["text", "json"]), rng.random() < 0.5, [], {}
        for number in range(4):
            request = chat(f"question {'abcd'[number] * 9}", ANSWER, FOLLOW_UP, stream=rng.random() < 0.5)
            prompts[f"r{number}"] = render(request if number % 2 else chat(FOLLOW_UP))
            lines = logged(request, prompts[f"r{number}"], rid=f"r{number}", room=routed and number + 1, form=form)
            queues.append([line.encode() for line in lines])
        log = []
        while queues := [queue for queue in queues if queue]:
            line = rng.choice(queues).pop(0)
            log.append(damaged(line, rng) if rng.random() < 0.25 else line)
        for request in traced(b"\n".join(log)):
            verdicts.add(request.judgement.verdict)
            if request.judgement.verdict in ("intact", "no-history"):
                sent = request.served.request["messages"]
                assert request.judgement.prompt in (render(chat(*sent, thinking=each)) for each in (True, False)), seed
                assert request.rid not in ("r0", "r2"), seed
    assert verdicts == {"intact", "differs", "unknown"}


def test_a_request_with_its_messages_or_its_prompt_cut_short_is_unknown():
    for form in ("text", "json"):
        lines = [line.encode() for line in logged(chat(), form=form)]
        for index in (0, 2):
            for length in range(0, len(lines[index]), 9):
                log = b"\n".join([*lines[:index], lines[index][:length], *lines[index + 1 :]])
                assert {request.judgement.verdict for request in traced(log)} == {"unknown"}


@settings(max_examples=40)
@given(VALUES)
def test_the_parser_reads_back_what_repr_wrote(value):
    assert parse_event(f"Finish: obj=Request(value={value!r}), out={{}}").obj == {"value": value}


@settings(max_examples=30)
@given(st.sampled_from(["messages", "tools", "tool_choice", "response_format", "reasoning"]), VALUES)
def test_a_request_of_any_shape_gets_a_verdict(field, value):
    requests = traced("\n".join(logged(chat() | {field: value}, "no prompt")).encode())
    assert requests
    assert {request.judgement.verdict for request in requests} <= {"differs", "unknown"}


@settings(max_examples=60)
@given(st.text(LETTERS, min_size=1, max_size=12), st.sampled_from(["text", "json"]))
def test_any_phrase_that_was_sent_is_found(phrase, form):
    line = logged(chat(f"'{phrase}\""), "", form=form)[0].partition("] ")[2]
    assert Phrase(phrase).is_in(line.encode())
