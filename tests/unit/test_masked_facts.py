"""Masking hides a value from the controller, and changes no verdict."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from orchestrator.audit.checks import check_worker
from orchestrator.remote import collect
from orchestrator.remote.facts import Query
from orchestrator.remote.process.server import Server
from orchestrator.remote.systemd.units import Unit, UnitSetting
from orchestrator.remote.web import HttpReply
from tests.unit import kit

LOOKS_SECRET = "hf_" + "Checkpoints0" * 3


def messages(observed, check="env"):
    return [finding.message for finding in check_worker(observed, [check])]


def with_directives(declared, on_disk, source="/unit"):
    observed = kit.observed(service=declared)
    unit = Unit("/unit", "sha", service={key: UnitSetting(value, source) for key, value in on_disk.items()})
    observed.facts.unit = collect._masked_unit(unit, observed.salt)
    return observed


@pytest.mark.parametrize("key", ["SetCredential", "SetCredentialEncrypted", "ExecStartPre"])
def test_a_hidden_directive_is_compared_and_never_shown(key):
    declared = {key: "db:hunter2"}
    assert messages(with_directives(declared, declared)) == []
    assert messages(with_directives(declared, {key: "db:other"})) == [f'{key}= is "<secret>", declared another value']
    assert messages(with_directives(declared, {})) == [f'{key}= is unset, declared "<secret>"']


def test_a_command_that_a_drop_in_adds_does_not_replace_the_declared_one():
    assert messages(with_directives({"ExecStartPre": "/bin/one"}, {"ExecStartPre": "/bin/two"}, "/drop-in")) == []


def test_a_python_whose_path_looks_like_a_secret_is_as_declared():
    observed = kit.observed(python=f"/{LOOKS_SECRET}/python")
    observed.facts.process.python = f"/{LOOKS_SECRET}/python"
    assert messages(observed) == []


@pytest.mark.parametrize("parent", ["hf_checkpoints", LOOKS_SECRET])
def test_a_host_works_with_the_true_settings_and_returns_the_masked_ones(tmp_path, monkeypatch, parent):
    folder = tmp_path / parent / "model"
    folder.mkdir(parents=True)
    info = {
        "model_path": str(folder),
        "tokenizer_path": str(folder),
        "crash_dump_folder": str(folder),
        "served_model_name": "DeepSeekV4FlashPreview2030",
        "preferred_sampling_params": json.dumps({"temperature": 0.6, "custom_params": {"token": "hunter2"}}),
    }
    endpoint = SimpleNamespace(get=lambda path, timeout: HttpReply(200, info))
    server = Server(1, ["python", "-m", "sglang.launch_server"], {}, 0, 0, "/", [])
    server.endpoint = lambda: endpoint
    usual, used = kit.observed().facts, []
    monkeypatch.setattr(collect.units, "state", lambda unit: usual.state)
    monkeypatch.setattr(collect.units, "read_unit", lambda unit: None)
    monkeypatch.setattr(collect, "find_server", lambda ref, state: server)
    monkeypatch.setattr(collect, "_process", lambda server: usual.process)
    monkeypatch.setattr(collect.capture, "read", lambda unit: None)
    monkeypatch.setattr(collect.sinks, "inspect", lambda *arguments: used.append(arguments[3]))
    monkeypatch.setattr(collect, "_encoding", lambda *arguments: used.append(arguments[2]))

    facts = collect.collect(Query("unit", "/root", "salt", ["sinks", "encoding"]))
    assert (facts.unread, facts.model.folder, facts.model.sampling) == ({}, str(folder), {"temperature": 0.6})
    assert used == [info, info]
    assert "hunter2" not in json.dumps(asdict(facts))
