"""Our own requests against one real pair that serves clients: above the chunk size, and at the KV pool's limit."""

import contextlib
import json
import threading

import pytest

from orchestrator.errors import HostError
from orchestrator.fleet.connect import connected
from orchestrator.gates.builtin import parity
from orchestrator.gates.candidate import Candidate
from orchestrator.lab import serving
from orchestrator.probes.channel import WorkerHarmed, generate, token_ids
from orchestrator.workspace import open_inventory
from tests.fleetkit import real_fleet

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full]
# Small, so that the limits are reached in seconds on a CPU.
CHUNK, POOL = 256, 3072


@pytest.fixture(scope="module", params=["0.5.13.post1", "1.0.1"])
def fleet(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(serving._FLAGS, "chunked-prefill-size", CHUNK)
        patch.setitem(serving._FLAGS, "max-total-tokens", POOL)
        patch.setitem(serving._FLAGS, "log-requests", True)
        with real_fleet("test-real-probes", tmp_path_factory.mktemp("real"), request.param, pairs=1) as fleet:
            variables = fleet.variables
            del variables["dsv4_parity_max_tokens"]
            fleet.variables_file.write_text(json.dumps(variables))
            yield fleet


@contextlib.contextmanager
def unharmed(fleet):
    """Clients are served throughout, one of them with prompts that fill most of a chunk, and nothing restarts."""
    before, stop, statuses = fleet.fingerprint(), threading.Event(), []

    def send_long_prompts():
        while not stop.wait(1):
            body = generate(token_ids(2 * CHUNK - 10, len(statuses)), 1).body
            statuses.append(fleet.router.post("/generate", body, 120).status)

    client = threading.Thread(target=send_long_prompts)
    client.start()
    try:
        with fleet.load(pause=1) as load:
            yield
    finally:
        stop.set()
        client.join()
    assert load.sent
    assert (load.failures, set(statuses)) == ([], {200})
    assert all(fleet.worker(host).get("/health", 30).ok for host in ("prefill1", "decode1"))
    assert fleet.fingerprint() == before


@contextlib.contextmanager
def candidate_of(fleet):
    inventory = open_inventory(str(fleet.workspace / "inventories/lab"), None)
    with connected(inventory) as live:
        (group,) = live.topology.groups(inventory.workers)
        yield Candidate(live, group)


def test_long_saved_requests_are_judged_and_hurt_nobody(fleet):
    (fleet.workspace / "cases").mkdir()
    lengths = {"above-the-chunk": CHUNK + 50, "at-the-pools-limit": POOL - 100, "above-the-pool": 3 * POOL}
    for name, tokens in lengths.items():
        request = {"messages": [{"role": "user", "content": " jam" * tokens}]}
        (fleet.workspace / f"cases/{name}.json").write_text(json.dumps(request))
    with unharmed(fleet):
        report = fleet.json("audit", "--only", "encoding,logging", expect=1)
    assert report["unchecked"] == []
    assert "encoding.workers-disagree" not in {finding["id"] for finding in report["findings"]}
    assert not [name for name in lengths if name in json.dumps(report["findings"])]
    # It would read as level 1 if the marker's text had not reached the log.
    assert [each["actual"] for each in report["findings"] if each["id"] == "logging.requests"] == ["level 2"] * 2


def test_the_longest_prompt_at_the_default_limit_comes_through(fleet):
    with candidate_of(fleet) as candidate, unharmed(fleet):
        limit = candidate.measured.limit
        assert POOL - 600 < limit < POOL - 512
        # A worker that serves refuses to flush.
        traces = parity.decode(candidate.channel, parity.ladder(limit), repeats=1, flush=False)
        assert traces[-1].length == limit
        with pytest.raises(HostError, match="could hang the decode worker"):
            candidate.channel.require([generate(token_ids(POOL - 100, 0), 8)])


def test_verify_passes_beside_clients_through_the_pair_and_through_the_router(fleet):
    chat = {"messages": [{"role": "user", "content": " jam" * 3 * CHUNK}]}
    (fleet.workspace / "long.json").write_text(json.dumps(chat))
    with unharmed(fleet):
        asked = ("--only", "context,consistency,burst,replay", "--request", "long.json", "--burst", "12")
        direct = fleet.json("verify", *asked)
        routed = fleet.json("verify", "--url", fleet.router.url, "--max-tokens", "700", *asked, expect=(0, 3))
    assert [each["verdict"] for each in direct["probes"]] == ["not-applicable", "pass", "pass", "pass"]
    assert "a router is in between" in routed["notes"][0]


def test_the_gates_probes_fit_the_whole_pool(fleet):
    before = fleet.fingerprint()
    with candidate_of(fleet) as candidate:
        gate = parity.Parity()
        result = gate.judge_alone(gate.measure(candidate, None), candidate.group.settings)
    assert result.verdict == "pass", result.evidence
    assert fleet.fingerprint() == before


def test_a_schedulers_death_is_called_one(fleet):
    crash = (
        "kill -KILL $(for pid in $(cat /sys/fs/cgroup$(systemctl show --value -p ControlGroup sglang-dsv4-prefill)"
        "/cgroup.procs); do grep -qa ^sglang::scheduler /proc/$pid/cmdline && echo $pid; done)"
    )
    requests = [generate(token_ids(1000, seed), 8, flush_first=True) for seed in range(200)]
    with candidate_of(fleet) as candidate:
        candidate.channel.require(requests[:1])
        killer = threading.Timer(3, fleet.sh, ["prefill1", crash])
        killer.start()
        with pytest.raises(WorkerHarmed, match="prefill: the worker died after our request"):
            candidate.channel.require(requests)
        killer.join()
