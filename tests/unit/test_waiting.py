"""A command that waits says so, and one that is interrupted starts nothing more."""

import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from orchestrator.cli import output
from orchestrator.cli.progress import Display
from orchestrator.errors import BadInput, Unreachable
from orchestrator.fleet.inventory.reading import InventoryReader
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Session
from orchestrator.lab.hosts import wait_until
from orchestrator.remote import store
from tests.unit import kit


def test_a_long_step_is_not_silent(monkeypatch):
    said = []
    monkeypatch.setattr(output, "progress", lambda text, colour=None: said.append(text))
    with Display(longest_silence=0.05).shown() as display:
        display.workers([kit.worker()], "loading")
        assert wait_until(lambda: any("still at it: decode1: loading" in line for line in said), 30, 0.01)


def test_threads_take_no_new_host_after_ctrl_c():
    workers, begun, go_on = [kit.worker(f"decode{number}") for number in range(100)], [], threading.Event()
    before = set(threading.enumerate())

    def work(worker):
        begun.append(worker)
        if worker == workers[31]:
            os.kill(os.getpid(), signal.SIGINT)
        go_on.wait(30)

    with pytest.raises(KeyboardInterrupt):
        parallel.attempt(workers, work)
    go_on.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
    assert len(begun) == 32


def test_a_call_that_times_out_leaves_the_connection_that_holds_the_lock_open(monkeypatch):
    closed = []

    class SilentChannel:
        settimeout = sendall = staticmethod(lambda _: None)

        def recv(self, size):
            raise TimeoutError

        def close(self):
            closed.append("the channel")

    session = Session(kit.worker().machine)
    monkeypatch.setattr(session, "_connect", lambda seconds: None)
    monkeypatch.setattr(session, "_start", lambda client, seconds: (SilentChannel(), ""))
    monkeypatch.setattr(session, "close", lambda: closed.append("the connection"))
    with pytest.raises(Unreachable, match="no answer in 1 s"):
        session.within(1, store.holder, "/folder")
    assert closed == ["the channel"]


def test_a_closed_terminal_does_not_change_the_exit_code():
    program = "from orchestrator.cli import output; input(); output.say('rolled back'); raise SystemExit(130)"
    ours, theirs = pty.openpty()
    process = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.close(ours)
    process.communicate(b"\n")
    assert process.returncode == 130


@pytest.mark.parametrize("limit", [",", " , ", ":"])
def test_a_limit_that_names_nothing_is_not_the_whole_fleet(tmp_path, limit):
    with pytest.raises(BadInput, match="--limit is empty"):
        InventoryReader(tmp_path, limit, None)
