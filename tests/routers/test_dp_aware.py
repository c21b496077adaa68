"""Taking data-parallel workers out of the real sglang-router and smg, which run on loopback."""

import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from orchestrator.lab.runtime import ensure_router
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.facts import ChangeReceipt, Member, MembershipChange
from orchestrator.remote.waiting import wait_until
from orchestrator.remote.web import Endpoint
from tests.routers.packages import smg_venv

pytestmark = pytest.mark.runtime
ROLES = ("prefill", "decode", "decode")
HELD_LEASE = SimpleNamespace(holds=lambda: True)


class TwoRanks(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"dp_size": 2, "data": [{"id": "model", "owned_by": "sglang"}]}).encode()
        self.send_response(200 if self.server.is_up else 503)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


# smg takes 5 s over each withdrawal.
@pytest.fixture(params=["sglang_router", pytest.param("smg", marks=pytest.mark.full)])
def fleet(request, monkeypatch, tmp_path):
    monkeypatch.setattr(sglang_router, "_PATIENCE", 20)
    workers = [ThreadingHTTPServer(("127.0.0.1", 0), TwoRanks) for _ in ROLES]
    urls = [f"http://127.0.0.1:{worker.server_port}" for worker in workers]
    for worker in workers:
        worker.is_up = True
        threading.Thread(target=worker.serve_forever, daemon=True).start()

    port = free_port()
    python = (smg_venv() if request.param == "smg" else ensure_router()) / "bin/python"
    command = [python, "-m", f"{request.param}.launch_router", "--pd-disaggregation", "--dp-aware"]
    command += ["--host", "127.0.0.1", "--port", port]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    for role, url in zip(ROLES, urls, strict=True):
        command += [f"--{role}", url]
    access = sglang_router.RouterAccess("no-such-router", f"http://127.0.0.1:{port}")

    def ranks():
        reply = Endpoint(access.url).get("/workers")
        return {each["url"] for each in reply.body["workers"]} if reply.ok else set()

    def change(lease=HELD_LEASE, **wanted):
        return sglang_router.change(access, lease, MembershipChange(**wanted), None)

    # The router looks for a tokenizer on the Hub, so that is a closed port here.
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HOME": str(tmp_path), "HOME": str(tmp_path)}
    with subprocess.Popen(command, env=env) as router:
        try:
            assert wait_until(lambda: ranks() == ranks_of(urls), 90, 0.2)
            yield SimpleNamespace(workers=workers, urls=urls, ranks=ranks, change=change, api=Endpoint(access.url))
        finally:
            router.kill()
            for worker in workers:
                worker.shutdown()
                worker.server_close()


def ranks_of(urls):
    return {f"{url}@{rank}" for url in urls for rank in (0, 1)}


def test_a_worker_leaves_with_all_its_ranks_and_comes_back(fleet):
    *others, url = fleet.urls
    for _ in range(2):
        assert fleet.change(hold=[url]) == ChangeReceipt()
        time.sleep(1)
        assert fleet.ranks() == ranks_of(others)
        assert fleet.change(admit=[Member(url, "decode")]) == ChangeReceipt()
        assert wait_until(lambda: fleet.ranks() == ranks_of(fleet.urls), 5, 0.1)


@pytest.mark.full
@pytest.mark.parametrize("fleet", ["smg"], indirect=True)
def test_smg_gets_back_every_rank_of_a_worker_whose_withdrawal_was_cut_short(fleet):
    url = fleet.urls[-1]
    rank = next(each for each in fleet.api.get("/workers").body["workers"] if each["url"] == f"{url}@0")
    fleet.api.call("DELETE", f"/workers/{rank['id']}")
    assert wait_until(lambda: "draining" in str(fleet.api.get("/workers").body), 5)
    assert fleet.change(admit=[Member(url, "decode")]) == ChangeReceipt()
    listed = fleet.api.get("/workers").body["workers"]
    assert {each["url"] for each in listed if each["is_healthy"]} == ranks_of(fleet.urls)


def test_a_worker_that_left_while_it_was_down_stays_out_when_it_is_up_again(fleet):
    *others, url = fleet.urls
    fleet.workers[-1].is_up = False
    assert fleet.change(hold=[url]) == ChangeReceipt()
    fleet.workers[-1].is_up = True
    time.sleep(7)  # the router tries a worker that it was asked to take in every 5 s at the least
    assert fleet.ranks() == ranks_of(others)


def test_a_worker_that_was_not_healthy_when_it_was_admitted_is_not_taken_in_later(fleet, monkeypatch):
    *others, url = fleet.urls
    assert fleet.change(hold=[url]) == ChangeReceipt()
    fleet.workers[-1].is_up = False
    monkeypatch.setattr(sglang_router, "_PATIENCE", 1)
    assert "is not healthy, as seen from the router" in fleet.change(admit=[Member(url, "decode")]).failures[url]
    assert fleet.change(hold=[url]) == ChangeReceipt()
    fleet.workers[-1].is_up = True
    time.sleep(7)
    assert fleet.ranks() == ranks_of(others)


def test_a_lease_that_is_lost_while_a_worker_is_checked_admits_nobody(fleet):
    *others, url = fleet.urls
    assert fleet.change(hold=[url]) == ChangeReceipt()
    answers = iter([True, True])
    lease = SimpleNamespace(holds=lambda: next(answers, False))
    assert fleet.change(lease, admit=[Member(url, "decode")]) == ChangeReceipt(has_lease=False)
    time.sleep(1)
    assert fleet.ranks() == ranks_of(others)
