"""Stand-in workers as plain processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

from orchestrator.remote.process.server import Server
from orchestrator.remote.waiting import wait_until
from tests.standin.build import SOURCE


@dataclass
class LocalWorker:
    process: subprocess.Popen
    server: Server
    bootstrap_port: int

    @property
    def info(self):
        return self.server.endpoint().get("/server_info").body

    @property
    def is_alive(self):
        return self.server.endpoint().get("/health").ok


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@pytest.fixture
def launch():
    processes = []

    def start(role, *flags, source=SOURCE):
        bootstrap_port = free_port()
        argv = [sys.executable, "-B", "-m", "sglang.launch_server", f"--disaggregation-mode={role}", *flags]
        argv += [f"--port={free_port()}", f"--disaggregation-bootstrap-port={bootstrap_port}"]
        process = subprocess.Popen(argv, env={**os.environ, "PYTHONPATH": str(source)}, stdout=subprocess.DEVNULL)
        processes.append(process)
        server = Server(process.pid, argv, {}, time.time(), os.getuid(), "/", [process.pid])
        worker = LocalWorker(process, server, bootstrap_port)
        assert wait_until(lambda: worker.is_alive, 30, 0.05)
        return worker

    yield start
    for process in processes:
        process.kill()
        process.wait()
