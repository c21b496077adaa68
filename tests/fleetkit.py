"""A lab with a workspace, driven as an operator would: through the dsv4ops command."""

import contextlib
import difflib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from orchestrator.lab import box
from orchestrator.lab.hosts import Lab
from orchestrator.lab.load import Load
from orchestrator.lab.runtime import ensure_runtime
from orchestrator.lab.serving import Layout, bring_up, front_url, take_down, unit_of
from orchestrator.paths import shipped
from orchestrator.remote.waiting import wait_until
from orchestrator.remote.web import Endpoint
from tests.standin.build import SOURCE, WHEEL

CLI = (sys.executable, "-P", "-m", "orchestrator")
WORKERS = ("prefill1", "prefill2", "decode1", "decode2")
UNTIMED = ("--accept", "latency", "--reason", "on shared cores an unchanged release can miss the default ratio")
KERNEL = "sglang/srt/kernel.py"
_PROCESS = """
import glob, json, os, sys
for folder in sorted(glob.glob("/proc/[0-9]*"), key=lambda folder: int(folder[6:])):
    try:
        argv = open(folder + "/cmdline").read().split("\\0")[:-1]
    except OSError:
        continue
    if "sglang.launch_server" in argv and sys.argv[1] in argv and "python" in os.path.basename(argv[0]):
        status = dict(line.split(":", 1) for line in open(folder + "/status"))
        print(json.dumps({
            "argv": argv,
            "env": dict(each.split("=", 1) for each in open(folder + "/environ").read().split("\\0")[:-1]),
            "cwd": os.readlink(folder + "/cwd"),
            "output": os.readlink(folder + "/fd/1"),
            "files": next(line.split()[3] for line in open(folder + "/limits") if "open files" in line),
            "placed": [open(folder + "/stat").read().rpartition(")")[2].split()[16], status["Cpus_allowed_list"]]
            + [open(path).readline().split()[1] for path in glob.glob(folder + "/numa_maps")],
            "who": [status[name].split() for name in ("Uid", "Gid", "Umask")],
        }))
        break
"""


def role(host):
    return host.rstrip("0123456789").replace("server", "unified")


def unit(host):
    return unit_of(role(host))


def replacing(source, path, old, new):
    before = (source / path).read_text()
    assert old in before
    lines = (text.splitlines(keepends=True) for text in (before, before.replace(old, new, 1)))
    return "".join(difflib.unified_diff(*lines, f"a/python/{path}", f"b/python/{path}", n=1))


@dataclass
class Fleet:
    lab: Lab
    workspace: Path
    source: Path
    """The folder that holds the unpatched `sglang/`."""
    command: Sequence[str] = CLI

    @property
    def env(self):
        return {**os.environ, "XDG_STATE_HOME": str(self.workspace / ".state"), "DSV4OPS_LAB": self.lab.name}

    def start(self, *arguments, **options):
        defaults = {"cwd": self.workspace, "env": self.env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.command, *arguments], stdin=subprocess.DEVNULL, text=True, **{**defaults, **options}
        )

    def run(self, *arguments, expect=0, **options):
        """Returns a CompletedProcess. `expect` is an exit code, several, or None for any."""
        process = self.start(*arguments, **options)
        result = subprocess.CompletedProcess(arguments, None, *process.communicate())
        result.returncode = process.returncode
        print(f"$ dsv4ops {' '.join(arguments)}\n{result.stderr}{result.stdout[:6000]}[exit {result.returncode}]")
        assert not any(sign in result.stderr for sign in ("/orchestrator/cli/", "unexpected "))
        assert expect is None or result.returncode in (expect if isinstance(expect, tuple) else (expect,))
        return result

    def json(self, *arguments, expect=0):
        answer = json.loads(self.run(*arguments, "--json", expect=expect).stdout)
        assert answer["schema"] == 1
        return answer

    def login(self, *hosts):
        """The arguments that name these hosts where there is no inventory."""
        return "-F", str(self.lab.ssh_config), *(f"root@{host}" for host in hosts)

    def process(self, host, port=30000):
        """How the server on that port was started, as the kernel has it."""
        return json.loads(self.lab.sh(host, f"python3 - {port}", stdin=_PROCESS))

    def sh(self, host, script):
        return self.lab.sh(host, script)

    def worker(self, host, key=None):
        return Endpoint(f"http://{self.lab.addresses[host]}:30000", key)

    @property
    def router(self):
        return Endpoint(front_url(self.lab))

    def members(self):
        listed = self.router.get("/workers")
        urls = {each["url"] for each in listed.body["workers"]} if listed.ok else set()
        return {host for host in self.lab.addresses if self.worker(host).url in urls}

    def load(self, **options):
        return Load(front_url(self.lab), **options)

    def restart(self, host):
        self.sh(host, f"systemctl daemon-reload && systemctl restart {unit(host)}")
        assert wait_until(lambda: self.worker(host).get("/health", 30).ok, 300, 0.2)

    def restart_router(self, expect):
        self.sh("router1", f"systemctl restart {unit('router1')}")
        assert wait_until(lambda: self.members() >= expect, 60, 0.2)
        time.sleep(1.5)  # long enough for it to take in a worker that it should not
        assert self.members() == expect

    def fingerprint(self):
        """Changes if any unit was edited or restarted."""
        script = "systemctl show --value -p InvocationID {0}; systemctl cat {0} | sha256sum"
        hosts = list(self.lab.addresses)
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda host: self.sh(host, script.format(unit(host))), hosts)
        return dict(zip(hosts, answers, strict=True))

    def releases(self):
        return {each["host"]: each["release"] for each in self.json("status", expect=None)["workers"]}

    @property
    def variables_file(self):
        return self.workspace / "inventories/lab/group_vars/all.yml"

    @property
    def variables(self):
        return yaml.safe_load(self.variables_file.read_text().replace("!unsafe ", ""))

    def declare(self, **variables):
        """A mapping is merged into the one that is there."""
        merged = self.variables
        for name, value in variables.items():
            is_merge = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = {**merged[name], **value} if is_merge else value
        self.variables_file.write_text(yaml.safe_dump(merged))

    @property
    def stack(self):
        return self.workspace / "patches" / self.variables["dsv4_stack"]

    def add_patch(self, name, path, old, new, header="", on=True):
        """A patch that replaces `old` with `new` in one file of the base."""
        self.add_patch_text(name, f"Subject: {name}\n{header}\n\n{replacing(self.source, path, old, new)}", on)

    def add_patch_text(self, name, text, on=True):
        (self.stack / f"{name}.patch").write_text(text)
        with (self.stack / "series").open("a") as series:
            series.write(f"{'' if on else '#off '}{name}.patch\n")


@contextlib.contextmanager
def _serving(name, workspace, runtimes, layout):
    lab = Lab(name)
    take_down(lab)
    bring_up(lab, layout, runtimes, workspace / "inventories/lab", print)
    try:
        fleet = Fleet(lab, workspace, runtimes[0].package.parent)
        # Tests share the cores, and must never be inconclusive. The demo and the benchmarks run at the default.
        fleet.declare(dsv4_latency_max_ratio=1.75)
        yield fleet
    finally:
        take_down(lab)


@contextlib.contextmanager
def standin_fleet(name, workspace, runtime, pairs=2, layout=None):
    """Real hosts and the real router, with stand-in workers. The stack has the stand-in's wheel and no patch."""
    with _serving(name, workspace, [runtime], layout or Layout.of_pairs(pairs)) as fleet:
        fleet.source = SOURCE
        fleet.stack.mkdir(parents=True)
        shutil.copy(runtime.venv.parent / WHEEL, fleet.stack)
        (fleet.stack / "stack.yaml").write_text(f"base: {{wheel: {WHEEL}}}\n")
        (fleet.stack / "series").touch()
        fleet.declare(dsv4_runtime_lock=None, dsv4_soak_seconds=0, dsv4_start_timeout=60, dsv4_parity_max_tokens=600)
        # The stand-in keeps no addresses, so it need not be given time to forget them.
        fleet.declare(dsv4_prefill_pause=0)
        yield fleet


@contextlib.contextmanager
def real_fleet(name, workspace, *versions, pairs=2, layout=None, hub_id=None):
    """Real SGLang of the first version, with the shipped stacks."""
    shutil.copytree(shipped("patches"), workspace / "patches")
    runtimes = [ensure_runtime(version, hub_id=hub_id) for version in versions]
    with _serving(name, workspace, runtimes, layout or Layout.of_pairs(pairs)) as fleet:
        yield fleet


@contextlib.contextmanager
def the_box(name, workspace, runtime, **options):
    """With an empty workspace."""
    lab = Lab(name)
    take_down(lab)
    box.bring_up(lab, runtime, print, **options)
    try:
        yield Fleet(lab, workspace, runtime.package.parent)
    finally:
        take_down(lab)
