"""Lab hosts with real engines, on which an operator has started the stand-in in one way or another."""

import json
import shlex
from contextlib import contextmanager
from dataclasses import dataclass, field

import yaml

from orchestrator.lab import containers, serving
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import LabRuntime
from orchestrator.lab.serving import MODEL_NAME, Layout
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import KERNEL, Fleet
from tests.standin.build import SOURCE

HOST = "server1"
MANAGED = "dsv4ops-sglang-dsv4"
PACKAGE = "/sgl-workspace/sglang/python/sglang"
CHECKS = ("--only", "env,logging,code,fleet")
ALONE = ("--allow-downtime", "--yes")
"""For a fleet of one worker."""


@dataclass
class Engines(Fleet):
    runtime: LabRuntime = field(kw_only=True)

    def options(self, *more):
        return shlex.join([*containers.run_options(self.runtime), *more])

    def server(self, host=HOST, **flags):
        """The command in the container."""
        flags = serving.worker_flags("unified", self.runtime, self.lab.addresses[host], 30000) | flags
        return " ".join(["python3 -m sglang.launch_server", *serving.as_words(flags)])

    def run_line(self, *options, engine="docker", image=containers.IMAGE, command=None, host=HOST):
        own = f"--name {containers.NAME} {self.options(*options)} -e TEAM=search"
        return f"{engine} run {own} {image} {command or self.server(host)}"

    def start_container(self, *options, host=HOST, **more):
        self.sh(host, self.run_line("--detach", "--network=host", *options, host=host, **more))
        self.await_health(host)

    def await_health(self, host=HOST):
        assert wait_until(lambda: self.worker(host).get("/health", 2).ok, 60, 0.2), self.sh(host, "journalctl -n 30")

    def described(self, name=containers.NAME, engine="docker", host=HOST):
        return json.loads(self.sh(host, f"{engine} container inspect {name}"))[0]

    def running(self, engine="docker", host=HOST):
        return self.sh(host, f"{engine} ps --format '{{{{.Names}}}}'").split()

    def adopt(self):
        """As the inventory `lab`, with settings that keep a rollout short."""
        said = self.run("adopt", *self.login(*self.lab.addresses), "-i", "lab", "--yes").stdout
        assert "equals the files that run" in said
        self.declare(dsv4_soak_seconds=0, dsv4_start_timeout=60, dsv4_parity_max_tokens=600, dsv4_latency_max_ratio=10)
        return said

    def findings(self, *arguments):
        """By id, those that are more than information. Nothing may be unchecked."""
        report = self.json("audit", *CHECKS, *arguments, expect=(0, 1))
        assert report["unchecked"] == []
        found = {}
        for finding in report["findings"]:
            if finding["severity"] != "info":
                found.setdefault(finding["id"], []).append(finding)
        return found

    def add_harmless_patch(self):
        self.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")

    def add_forgetful_patch(self):
        self.add_patch("forgetful", KERNEL, "WINDOW = None", "WINDOW = 64")

    def trace_a_conversation(self):
        worker, messages = self.worker(HOST), [{"role": "user", "content": "Where did I leave the quince?"}]
        worker.post("/configure_logging", {"log_requests": True, "log_requests_level": 3})
        worker.post("/v1/chat/completions", {"model": MODEL_NAME, "messages": messages, "max_tokens": 2})
        worker.post("/configure_logging", {"log_requests": False})
        assert len(self.json("trace", "leave the quince", expect=None)["requests"]) == 1
        shown = self.run("logs", HOST).stdout
        assert ("/v1/chat/completions" in shown, "quince" in shown) == (True, False)

    def write_yaml(self, path, document, host=HOST):
        self.lab.write(host, path, yaml.safe_dump(document))


@contextmanager
def engine_hosts(name, workspace, runtime, hosts=(HOST,), has_router=False, packages=()):
    """Docker runs and has the image. Nothing serves yet, and the workspace is empty."""
    lab = Lab(name)
    lab.down()
    layout = Layout(dict.fromkeys(hosts, "unified"), has_router)
    try:
        with serving.booted(lab, layout, [runtime], workspace / "none", print, [containers.engines(), *packages]):
            containers.prepare(lab, hosts, runtime)
            yield Engines(lab, workspace, SOURCE, runtime=runtime)
    finally:
        lab.down()
