"""What the hosts of a drifted fleet return, without what differs from one boot or one machine to the next.

recorded.yaml has one clean worker in full. Every other entry has only what differs from the entry that it follows
from: the clean decode worker from the clean prefill worker, and a row from the clean worker of its role.
"""

import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.observe.gather import gather
from tests.drift.table import CHECKS, role_of

FILE = Path(__file__).with_name("recorded.yaml")
HOW_TO_RECORD = "run: make record-drift"
OWN_ADDRESS = "<address>"
ABSENT = "<absent>"
# By the name of the field or of the environment variable. A value that is empty or zero stays so.
STEADY_VALUES = {
    "pid": 100,
    "main_pid": 100,
    "SYSTEMD_EXEC_PID": "100",
    "started": 1_800_000_000.0,
    "oldest": 1_800_000_010.0,
    "newest": 1_800_000_010.0,
    "age": 60.0,
    "invocation": "invocation",
    "INVOCATION_ID": "invocation",
    "JOURNAL_STREAM": "8:100",
    "sha256": "digest",
}


def read_facts(fleet, limit=None):
    """By host, as plain data."""
    inventory = load_inventory(fleet.workspace / "inventories/lab", limit)
    with connected(inventory) as live:
        observation = gather(live, inventory.chosen, CHECKS, inventory.routers, against_record="sampled").require_all()
    facts = {each.worker.host: _worker(each.facts, each.worker.address) for each in observation.workers}
    facts["router1"] = _router(observation.routers[0].facts, fleet.lab.addresses)
    return facts


def _worker(facts, address):
    facts.cut_off = {}  # which partners it tries depends on the size of the fleet
    text = json.dumps(_steady(asdict(facts)))
    text = text.replace(address, OWN_ADDRESS).replace(sys.base_prefix + "/bin", "/python/bin")
    text = re.sub(r"<secret:\w+>", "<secret:000000000000>", text)
    if facts.process and facts.process.release:
        text = text.replace(facts.process.release, "a" * 12).replace(facts.process.deployment, "b" * 12)
    return json.loads(text)


def _router(facts, addresses):
    """Each address becomes its host's name."""
    hosts = {address: host for host, address in addresses.items()}
    text = re.sub(r"\d+\.\d+\.\d+\.\d+", lambda found: hosts.get(found[0], found[0]), json.dumps(asdict(facts)))
    data = json.loads(text)
    # By URL, so that a difference names one member and does not repeat the rest.
    data["members"] = {member.pop("url"): member for member in data["members"]}
    return data


def _steady(data):
    if isinstance(data, list):
        return [_steady(each) for each in data]
    if not isinstance(data, dict):
        return data
    return {
        key: STEADY_VALUES[key] if value and key in STEADY_VALUES else _steady(value) for key, value in data.items()
    }


def difference(old, new):
    changes = dict.fromkeys(old.keys() - new.keys(), ABSENT)
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        is_nested = isinstance(value, dict) and isinstance(old.get(key), dict)
        changes[key] = difference(old[key], value) if is_nested else value
    return changes


def changed(old, changes):
    new = dict(old)
    for key, value in changes.items():
        if value == ABSENT:
            del new[key]
        elif isinstance(value, dict) and isinstance(old.get(key), dict):
            new[key] = changed(old[key], value)
        else:
            new[key] = value
    return new


@dataclass
class Recording:
    variables: dict
    """The inventory's."""
    clean_prefill: dict
    clean_decode: dict
    clean_router: dict
    drifted_router: dict
    rows: dict

    @classmethod
    def of(cls, fleet, hosts, clean, drifted):
        variables = {name: value for name, value in fleet.variables.items() if not name.startswith("ansible_")}
        for base in variables["lab_bases"].values():
            del base["lock"]  # a path in this checkout, which the stand-in does not use
        return cls(
            variables=variables,
            clean_prefill=clean["prefill1"],
            clean_decode=difference(clean["prefill1"], clean["decode1"]),
            clean_router=clean["router1"],
            drifted_router=difference(clean["router1"], drifted["router1"]),
            rows={name: difference(clean[f"{role_of(name)}1"], drifted[host]) for name, host in hosts.items()},
        )

    @classmethod
    def load(cls):
        return cls(**yaml.safe_load(FILE.read_text()))

    def save(self):
        text = yaml.safe_dump(asdict(self), default_flow_style=None, width=120)
        FILE.write_text(f"# Written by `make record-drift`. recording.py says how to read it.\n{text}")

    def clean(self, role):
        return changed(self.clean_prefill, self.clean_decode if role == "decode" else {})

    def drifted(self, name):
        assert name in self.rows, f'"{name}" has no recording; {HOW_TO_RECORD}'
        return changed(self.clean(role_of(name)), self.rows[name])
