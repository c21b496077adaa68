"""A capture ends, or says that it could not."""

import subprocess
import threading
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

from orchestrator.errors import HostError, Unreachable
from orchestrator.remote.logs import capture as remote
from orchestrator.remote.logs import state
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.web import Endpoint
from orchestrator.trace.capture import capture
from tests.unit import kit

ALL_WELL = "request logging is back as it was; what it logged stays in the logs"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Gives the host a server. Returns its timers, and each value of log_requests that was sent from here."""
    seen = SimpleNamespace(timers=set(), switched=[], before_switching=lambda: None)
    post = Endpoint.post

    def recording(endpoint, path, body):
        seen.before_switching()
        seen.switched.append(body["log_requests"])
        return post(endpoint, path, body)

    monkeypatch.setattr(Endpoint, "post", recording)
    monkeypatch.setattr(remote, "_FOLDER", tmp_path)
    monkeypatch.setattr(remote.os, "geteuid", lambda: 0)
    monkeypatch.setattr(remote, "_arm", lambda unit, token, seconds: seen.timers.add(token))
    monkeypatch.setattr(remote, "_disarm", lambda unit, token: seen.timers.discard(token))
    monkeypatch.setattr(state, "current", lambda *_: state.Logging(False, 2))

    def serve(worker):
        monkeypatch.setattr(remote, "require_server", lambda unit: worker.server)
        return seen

    return serve


def test_with_several_tokenizer_processes_logging_is_never_turned_on(host, launch):
    seen = host(launch("decode", "--tokenizer-worker-num=4"))
    with pytest.raises(Problem, match="4 tokenizer processes"):
        remote.start(ServerRef("unit"), "ops", "token", 60)
    assert (seen.switched, remote.read("unit")) == ([], None)


def test_an_end_that_overtakes_a_slow_start_waits_for_it(host, launch):
    seen = host(launch("decode"))
    ender = threading.Thread(target=subprocess.run, args=[remote._ender("unit")])

    def overtake():
        ender.start()
        time.sleep(1.5)
        assert remote.read("unit"), "the capture was ended before logging was turned on"

    seen.before_switching = overtake
    remote.start(ServerRef("unit"), "ops", "token", 60)
    ender.join()
    assert remote.read("unit") is None


def told(start, stop):
    """What the operator reads when the second of two hosts answers like this."""
    workers, lines = [kit.worker("prefill1"), kit.worker("decode1")], []

    def well(function, unit, *arguments):
        return remote.Capture("ops", arguments[1], 0, 60, False) if function is remote.start else True

    def troubled(function, *_):
        outcome = start if function is remote.start else stop
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    sessions = defaultdict(lambda: SimpleNamespace(call=well), {workers[1].machine: SimpleNamespace(call=troubled)})
    with pytest.raises(HostError):
        capture(sessions, workers, None, 60, lines.append)
    return lines


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        (Unreachable("no answer in 120 s"), Unreachable("no answer in 120 s")),
        (Unreachable("no answer in 120 s"), False),
        (HostError("/configure_logging: timed out"), HostError("the server did not accept the call")),
    ],
)
def test_a_host_that_may_still_be_logging_is_named(start, stop):
    lines = told(start, stop)
    assert lines[0].startswith("decode1: request logging may be on until the host's timer ends it")
    assert ALL_WELL not in lines


@pytest.mark.parametrize(("start", "stop"), [(Unreachable("no answer"), True), (HostError("needs root"), False)])
def test_all_is_well_once_every_host_has_said_so(start, stop):
    assert told(start, stop) == [ALL_WELL]
