"""A secret in dsv4_flags or dsv4_service reaches no file that every user of the host can read."""

import os
import pwd
import stat
import sys
from types import SimpleNamespace

import pytest
import yaml

from orchestrator.audit.checks import check_worker
from orchestrator.fleet import declared
from orchestrator.fleet.supervisors.systemd.rendering import deployment_for
from orchestrator.paths import shipped
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases import install
from orchestrator.remote.sglang import launch, registry
from orchestrator.remote.systemd import units, unitsyntax
from tests.unit import kit

RELEASE = SimpleNamespace(id="release", env={}, patches=(), image=None)
SECRET_FLAGS = [
    {"ssl-keyfile-password": "hunter2"},
    {"hicache-storage-backend-extra-config": {"host": "cache.example", "password": "hunter2"}},
    {"tokenizer-path": "https://store.example/t?sig=hunter2"},
]


@pytest.fixture
def staged(tmp_path):
    def stage(**settings):
        observed = kit.observed(root=str(tmp_path), model_path="/model", **settings)
        deployment = deployment_for(observed.worker, RELEASE, sys.executable)
        place, user = observed.worker.folder, pwd.getpwuid(os.geteuid()).pw_name
        install.install([], [install.DeploymentFiles(place, deployment.id, RELEASE.id, user, deployment.files)])
        return observed, place.deployment(deployment.id)

    return stage


def public_text(folder):
    return "".join(path.read_text() for path in folder.iterdir() if path.stat().st_mode & stat.S_IROTH)


def command_line(folder):
    directives = unitsyntax.directives((folder / "unit").read_text())
    service = {key: units.UnitSetting(value, "/unit") for _, key, value in directives}
    return units.command("unit", units.Unit("/unit", "", service=service))


def audited_with(argv, observed, monkeypatch):
    """The ids of what the audit finds in a server that was started so."""
    known = {flag: {"dest": dest, "default": None} for flag, dest in observed.facts.launch.flag_dests.items()}
    monkeypatch.setattr(launch, "flag_registry", lambda package: known)
    monkeypatch.setattr(registry, "env_rules", lambda package, names: registry.EnvRules())
    monkeypatch.setattr(units, "manager_variables", list)
    server = Server(1, argv, {}, float("inf"), os.geteuid(), "/", [])
    observed.facts.launch = launch.describe("unit", None, server, "/package", observed.salt)
    return [finding.id for finding in check_worker(observed, ["env", "logging"])]


@pytest.mark.parametrize("flags", SECRET_FLAGS)
def test_a_secret_flag_goes_in_the_config_file_and_audits_as_declared(staged, flags, monkeypatch):
    observed, folder = staged(flags=flags)
    assert "hunter2" not in public_text(folder) + " ".join(command_line(folder))
    assert yaml.safe_load((folder / "keys.yaml").read_text()).keys() == flags.keys()
    assert audited_with(command_line(folder), observed, monkeypatch) == []


def test_the_audit_finds_a_secret_flag_on_a_command_line(monkeypatch):
    observed = kit.observed(flags=SECRET_FLAGS[0])
    argv = ["python", "-m", "sglang.launch_server", *declared.arguments(observed.worker)]
    assert audited_with(argv, observed, monkeypatch) == ["logging.key-in-argv"]


@pytest.mark.parametrize(
    "settings",
    [
        {"service": {"SetCredential": "db:hunter2"}},
        {"service": {"ExecStartPre": "/usr/bin/env PGPASS=hunter2 /bin/register"}},
        {"flags": {"lora-paths": "https://user:hunter2@store.example/lora"}},
        {"flags": {"ssl-keyfile-password": "-hunter2"}},
    ],
)
def test_a_unit_that_has_to_hold_a_secret_is_for_root_alone(staged, settings):
    _, folder = staged(**settings)
    assert "hunter2" in (folder / "unit").read_text()
    assert "hunter2" not in public_text(folder)


def test_the_unit_is_installed_with_the_mode_that_it_was_staged_with():
    (play,) = yaml.safe_load((shipped("playbooks") / "switch.yml").read_text())
    (copy,) = (task["ansible.builtin.copy"] for task in play["tasks"] if "ansible.builtin.copy" in task)
    assert copy["mode"] == "preserve"


def test_what_only_resembles_a_secret_stays_in_a_unit_that_all_can_read(staged):
    flags = {
        "speculative-token-map": "/maps/hot.pt",
        "speculative-draft-model-revision": "0123456789abcdef" * 2,
        "tokenizer-path": "/data/hf_checkpoints/v4",
        "bucket-time-to-first-token": [0.1, 0.5],
        "json-model-override-args": {"num_experts_per_token": 8},
        "hicache-storage-backend-extra-config": {"prefetch_threshold": 256},
    }
    service = {"LoadCredential": "key:/etc/key", "ExecStartPre": "/bin/register --token ${TOKEN}"}
    observed, folder = staged(flags=flags, service=service)
    assert command_line(folder)[3:] == declared.arguments(observed.worker)
    assert public_text(folder).count("WantedBy=") == 1
