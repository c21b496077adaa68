"""What dsv4ops relies on in a worker. Real SGLang and the stand-in both pass this."""

from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.model import Group
from orchestrator.gates.builtin import parity
from orchestrator.probes.channel import GroupChannel
from orchestrator.remote.own_requests import FAKE_BOOTSTRAP_HOST, OWN_RID
from orchestrator.remote.waiting import wait_until


def check_contract(fleet, stack=None):
    inventory = load_inventory(fleet.workspace / "inventories/lab", stack=stack)
    prefill, decode = (
        next(each for each in inventory.workers if each.host == host) for host in ("prefill1", "decode1")
    )
    key = decode.settings.api_key
    for worker in (prefill, decode):
        endpoint = fleet.worker(worker.host, key)
        assert endpoint.get("/health", 30).ok
        info = endpoint.get("/server_info").body
        assert (info["disaggregation_mode"], info["disaggregation_transfer_backend"]) == (worker.role, "mooncake")
        assert info["max_req_input_len"] > 4000
        request = {"rid": OWN_RID + "contract", "input_ids": [5, 6, 7], "sampling_params": {"max_new_tokens": 2}}
        assert (
            "bootstrap room"
            in endpoint.post("/generate", {**request, "bootstrap_host": prefill.address}).problem.lower()
        )
        assert endpoint.post("/generate", {**request, "bootstrap_host": FAKE_BOOTSTRAP_HOST, "bootstrap_room": 7}).ok
    with connected(inventory) as live:
        before = live.hosts.counters(decode)
        cold, warm, other, _ = parity.decode(GroupChannel(live, Group((prefill, decode))), [8, 200], repeats=1)
        assert cold.tokens == warm.tokens != other.tokens
        assert all(
            len(row) == 5 and max(row.values()) == row[token] for row, token in zip(cold.top, cold.tokens, strict=True)
        )
        after = live.hosts.counters(decode)
        assert (after.requests - before.requests, after.errors - before.errors) == (4, 0)
        assert live.hosts.await_idle(decode, 10, must_answer=True) == 0
    with fleet.load(pause=0.05, key=key) as load:
        assert wait_until(lambda: load.sent >= 4, 60, 0.05)
    assert load.failures == []
