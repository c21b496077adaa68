"""Workers and facts made by hand, for the pure checks."""

from pathlib import Path

from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Machine, Router, Worker
from orchestrator.fleet.settings import read_settings
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.facts import Process, WorkerFacts
from orchestrator.remote.logs.marker import Marker
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.process.flags import parse_flags
from orchestrator.remote.releases.code import Code, Location
from orchestrator.remote.sglang.launch import Launch
from orchestrator.remote.sglang.model import Model
from orchestrator.remote.sglang.registry import EnvRules
from orchestrator.remote.systemd.units import Unit, UnitSetting, UnitState


def worker(host="decode1", **settings):
    role = "prefill" if host.startswith("p") else "decode"
    variables = {f"dsv4_{name}": value for name, value in settings.items()}
    return Worker(host, role, Machine(f"{host}.example"), read_settings(host, variables, role))


def router(**settings):
    variables = {f"dsv4_{name}": value for name, value in settings.items()}
    return Router("router1", Machine("router1.example"), read_settings("router1", variables, None))


def inventory(*workers):
    return Inventory("test", Path("/test"), workers, (router(),), frozenset(each.host for each in workers))


def observed(host="decode1", **settings):
    """A hand-run worker that is just as declared."""
    subject = worker(host, **settings)
    words = declared.arguments(subject)
    dests = {word: word[2:].replace("-", "_") for word in words if word.startswith("--")}
    env = subject.settings.env
    facts = WorkerFacts(
        state=UnitState("active", "running", 0, 7, "invocation", "/unit", True),
        unit=Unit("/unit", "sha", env={name: UnitSetting(value, "/unit") for name, value in env.items()}),
        process=Process(7, 0, 5000, "sglang", "/venv/bin/python", None, None, True),
        location=Location("/venv/sglang"),
        effective={"page_size": 1, "version": "0.5.13.post1", "log_requests": False, "log_requests_level": 2},
        model=Model("/model", ["DeepseekV4ForCausalLM"], {}),
        launch=Launch(
            dict(env),
            parse_flags(words, dests),
            parse_flags(words, dests),
            dests,
            {"log_requests": False},
            EnvRules(),
            False,
        ),
        sinks=Sinks(Marker([], []), saw_startup=True),
        code=Code("/venv/sglang", True, [], []),
        gpus=[],
    )
    return WorkerObservation(subject, facts, "salt")
