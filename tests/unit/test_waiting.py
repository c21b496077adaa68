"""A command that waits says so, and one that is interrupted starts nothing more."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from orchestrator import workspace
from orchestrator.cli import heartbeat, output
from orchestrator.cli.main import make_app
from orchestrator.cli.progress import Display
from orchestrator.errors import BadInput, CannotTell, Unreachable
from orchestrator.fleet.inventory import reading
from orchestrator.fleet.inventory.reading import InventoryReader
from orchestrator.fleet.model import Machine
from orchestrator.fleet.store.record import GateResult
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Session, Sessions
from orchestrator.gates.probed import FAULTY
from orchestrator.remote import store
from orchestrator.remote.waiting import wait_until
from orchestrator.stack import locks
from tests.unit import kit


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr(heartbeat, "_PAUSE", 0.03)
    monkeypatch.setattr(heartbeat, "_LOOK", 0.01)
    monkeypatch.setattr(output, "progress", lambda text, colour=None: lines.append(text))
    return lines


def test_a_gate_that_passes_is_told_once_unless_it_has_a_fault_to_add(said):
    display = Display()
    for evidence in ("agrees", "agrees again", f"agrees\ncontext: {FAULTY}"):
        display.gate(GateResult(name="parity", verdict="pass", evidence=evidence))
    assert [line.split()[-1] for line in said] == ["agrees", "agrees", FAULTY.split()[-1]]


def test_a_long_step_is_not_silent(said):
    @heartbeat.with_heartbeat("reading")
    def work():
        assert wait_until(lambda: "  still at it: reading" in said, 30, 0.01)
        Display().workers([kit.worker()], "loading")
        assert wait_until(lambda: "  still at it: decode1: loading" in said, 30, 0.01)

    work()


def test_the_gate_that_takes_long_is_named_but_gets_no_line_of_its_own(said):
    @heartbeat.with_heartbeat("reading")
    def work():
        display = Display()
        for gate in ("env", "parity"):
            display.workers([kit.worker()], "being tested", gate)
        assert wait_until(lambda: "  still at it: decode1: being tested (parity)" in said, 30, 0.01)

    work()
    assert [line.split("]")[1].strip() for line in said if line.startswith("[")] == ["decode1: being tested"]


def test_a_quiet_command_and_an_open_question_stay_silent(said):
    work = heartbeat.with_heartbeat("reading")(lambda quiet: time.sleep(0.2))
    work(quiet=True)
    with output.asking:
        work(quiet=False)
    assert said == []


@pytest.mark.parametrize(
    "line", ["rollout", "rollback", "promote", "provision", "audit", "trace x", "bisect --gate parity"]
)
def test_a_command_that_waits_for_its_inventory_says_so(said, monkeypatch, line):
    def open_slowly(*_):
        raise BadInput("it spoke" if wait_until(lambda: said, 10, 0.01) else "it was silent")

    monkeypatch.setattr(workspace, "open_inventory", open_slowly)
    CliRunner().invoke(make_app(line.split()[0]), line)
    assert "error: it spoke" in said


def test_an_inventory_that_hangs_has_a_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_DEADLINE", 0.01)
    with pytest.raises(CannotTell, match="did not finish reading it"):
        InventoryReader(tmp_path, None, None).result()


def test_a_folder_that_stays_locked_has_a_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE", 0.1)
    with locks.locked(tmp_path), ThreadPoolExecutor(1) as other, pytest.raises(CannotTell, match="another dsv4ops"):
        other.submit(locks.locked(tmp_path).__enter__).result()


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


def test_a_playbook_that_hangs_ends_at_its_deadline():
    silent = Machine("decode1.example", ssh_arguments=("-o", "ProxyCommand=sleep 20"), become=False)
    outcome = play("prune", [Job("decode1", silent, {"prune": ""})], Sessions(), None, deadline=2)
    assert outcome.failures == {"decode1": "the playbook prune did not end in 2 s"}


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
