"""Planting rows of the table on lab hosts, one on each."""

from concurrent.futures import ThreadPoolExecutor

from orchestrator.remote.waiting import wait_until
from tests.drift.audits import Audits
from tests.drift.recording import Recording, read_facts
from tests.drift.table import CHECKS, DRIFTS, PRELUDE, declare, hosts_for, pairs_for
from tests.fleetkit import KERNEL, standin_fleet, unit

AUDIT = ("audit", "--only", ",".join(CHECKS))
FILES = ("--html", "audit.html", "--junit", "audit.xml", "--prometheus", "audit.prom")


def audit_on_hosts(lab_name, workspace, runtime, names):
    """The audits before and after these rows were planted, and a recording of what the hosts returned."""
    hosts = hosts_for(names)
    with standin_fleet(lab_name, workspace, runtime, pairs_for(names)) as fleet:
        clean = fleet.json(*AUDIT)
        clean_facts = read_facts(fleet, "prefill1,decode1")
        _plant(fleet, hosts)
        before = fleet.fingerprint()
        drifted = fleet.json(*AUDIT, *FILES, expect=1)
        assert fleet.fingerprint() == before
        recording = Recording.of(fleet, hosts, clean_facts, read_facts(fleet))
    return Audits(hosts, clean, drifted, workspace), recording


def _plant(fleet, hosts):
    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
    managed = [host for name, host in hosts.items() if DRIFTS[name].managed]
    fleet.run("rollout", "--yes", "--limit", ",".join(managed))
    if recorded := [host for name, host in hosts.items() if DRIFTS[name].recorded]:
        fleet.run("record", "--limit", ",".join(recorded))
    declare(fleet.workspace / "inventories/lab", hosts)

    def plant(name):
        host = hosts[name]
        script = f"U={unit(host)} A={fleet.lab.addresses[host]}\n{PRELUDE}{DRIFTS[name].plant}\n"
        fleet.lab.sh(host, "bash", stdin=script)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plant, hosts))
    _remove_from_router(fleet, hosts["out of the router"])


def _remove_from_router(fleet, host):
    ids = {each["url"]: each["id"] for each in fleet.router.get("/workers").body["workers"]}
    fleet.router.call("DELETE", f"/workers/{ids[fleet.worker(host).url]}")
    assert wait_until(lambda: host not in fleet.members(), 10)
