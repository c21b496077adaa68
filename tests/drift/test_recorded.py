"""The whole table, with no lab: the real audit and its reports, over what the hosts were recorded to return."""

import json
from dataclasses import dataclass, replace

import pytest
import yaml
from pydantic import TypeAdapter

from orchestrator.audit.audit import AuditScope, Delivery, run_audit
from orchestrator.audit.checks.code import Target
from orchestrator.audit.reports.machine import as_json
from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.routers.facts import RouterFacts
from tests.drift.audits import Audits
from tests.drift.recording import HOW_TO_RECORD, OWN_ADDRESS, Recording, changed
from tests.drift.table import CHECKS, DRIFTS, ROLES, declare, hosts_for, pairs_for
from tests.fleetkit import role

HOSTS = hosts_for(DRIFTS)
WORKERS = [f"{each}{number}" for each in ROLES for number in range(1, pairs_for(DRIFTS) + 1)]
WORKER_FACTS = TypeAdapter(WorkerFacts)
SCOPE = AuditScope(CHECKS, target=Target("a" * 12))


@dataclass
class Replay:
    """All that an audit asks of the hosts, of the router and of the store."""

    workers: dict
    router: dict

    def facts(self, worker, query, deadline):
        text = json.dumps(self.workers[worker.host])
        return WORKER_FACTS.validate_json(text.replace(OWN_ADDRESS, worker.address))

    def describe(self, router, salt, deadline):
        members = [{"url": url, **member} for url, member in self.router["members"].items()]
        return TypeAdapter(RouterFacts).validate_python({**self.router, "members": members})

    def router_closure(self, router, is_deep, deadline):
        return RouterClosure(Boot(is_enabled=True), ClosureFacts(is_recorded=True))

    def holder_on(self, router, deadline):
        return None

    def runs(self, required, deadline):
        return []


def write_inventory(folder, variables):
    groups = {}
    for host in (*WORKERS, "router1"):
        groups.setdefault(role(host), {"hosts": {}})["hosts"][host] = {"ansible_host": host}
    (folder / "group_vars").mkdir(parents=True)
    (folder / "hosts.yml").write_text(yaml.safe_dump(groups, sort_keys=False))
    (folder / "group_vars/all.yml").write_text(yaml.safe_dump(variables))


def audit(folder, replay, delivery):
    with connected(load_inventory(folder)) as fleet:
        report, undelivered = run_audit(replace(fleet, hosts=replay, traffic=replay, store=replay), SCOPE, delivery)
    assert undelivered == []
    return as_json(report)


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    recording, workspace = Recording.load(), tmp_path_factory.mktemp("recorded")
    workers = {host: recording.clean(role(host)) for host in WORKERS}
    drifted_workers = workers | {host: recording.drifted(name) for name, host in HOSTS.items()}
    drifted_router = changed(recording.clean_router, recording.drifted_router)
    files = Delivery(html=workspace / "audit.html", junit=workspace / "audit.xml", prometheus=workspace / "audit.prom")
    folder = workspace / "inventories/lab"
    write_inventory(folder, recording.variables)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(workspace / ".state"))
        patch.chdir(workspace)
        clean = audit(folder, Replay(workers, recording.clean_router), Delivery())
        declare(folder, HOSTS)
        drifted = audit(folder, Replay(drifted_workers, drifted_router), files)
    return Audits(HOSTS, clean, drifted, workspace)


def test_the_recording_has_the_rows_of_the_table():
    assert Recording.load().rows.keys() == DRIFTS.keys(), HOW_TO_RECORD


def test_the_clean_fleet_has_no_finding(audits):
    audits.check_clean()


@pytest.mark.parametrize("name", DRIFTS)
def test_the_drift_is_found_and_nothing_else(audits, name):
    audits.check_row(name)


def test_only_the_dead_workers_are_unchecked(audits):
    audits.check_unchecked()


def test_no_secret_and_no_prompt_is_in_any_output_or_stored_file(audits):
    audits.check_no_secret()
