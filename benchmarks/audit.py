"""`audit --only env,logging` on 32 hosts with stand-in workers, beside three other ways to read the same facts."""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.fleets import audit, standins
from benchmarks.kit import DSV4OPS, Row, faster, medians, run, scratch, within
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.environment import ansible_environment
from orchestrator.lab.runtime import built_once
from orchestrator.remote import collect
from orchestrator.remote.facts import Query
from orchestrator.remote.rpc import REPLY
from tests.fleetkit import Fleet, unit

HOSTS = 32
PEERS = Path(__file__).with_name("peers")
PYINFRA = "pyinfra==3.10.0"
WORK = f"audit --only env,logging, {HOSTS} hosts"
_IN_PARALLEL = (
    'config=$1 line=$2; shift 2; for host; do ssh -F "$config" $host "$line" <$host.in >$host.out & done; wait'
)


def workers(fleet: Fleet) -> dict[str, str]:
    return {host: address for host, address in fleet.lab.addresses.items() if host != "router1"}


def shell_lines(fleet: Fleet) -> dict[str, list[str]]:
    """The peers are told each server's process, which the audit has to find."""
    reads, lines = yaml.safe_load((PEERS / "reads.yml").read_text())["reads"].values(), {}
    for host, address in workers(fleet).items():
        pid = fleet.sh(host, "pgrep -f '^/opt/sglang/.*launch_server'").split()[0]
        lines[host] = [f"unit={unit(host)} pid={pid} url=http://{address}:30000; {read}" for read in reads]
    return lines


def with_ansible(fleet: Fleet, folder: Path, lines: dict[str, list[str]]) -> float:
    hosts = {host: {"lines": [{"__ansible_unsafe": line} for line in own]} for host, own in lines.items()}
    connection = {"ansible_ssh_common_args": f"-F {fleet.lab.ssh_config}", "ansible_python_interpreter": "python3"}
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": connection}}))
    tasks = [{"ansible.builtin.shell": f"{{{{ lines[{index}] }}}}"} for index in range(len(lines["decode1"]))]
    (folder / "reads.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    # Its default also keeps connections open for 60 s, which would carry them from one timed run into the next.
    reuse = "-C -o ControlMaster=auto -o ControlPersist=15s"
    env = {**ansible_environment(), "ANSIBLE_PIPELINING": "true", "ANSIBLE_SSH_ARGS": reuse}
    ran = run(["ansible-playbook", "--inventory=hosts.json", f"--forks={HOSTS}", "reads.yml"], folder, **env)
    assert ran.stdout.count(f"ok={len(tasks)} ") == HOSTS, ran.stdout
    return ran.seconds


def install_pyinfra() -> Path:
    """In an environment of its own, since it needs an older paramiko."""

    def build(venv: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", PYINFRA], check=True, capture_output=True)

    return built_once("pyinfra", [PYINFRA], build) / "bin/pyinfra"


def with_pyinfra(fleet: Fleet, folder: Path, lines: dict[str, list[str]]) -> float:
    login = {"ssh_config_file": str(fleet.lab.ssh_config)}
    hosts = [(address, {**login, "lines": lines[host]}) for host, address in workers(fleet).items()]
    (folder / "inventory.py").write_text(f"workers = {hosts!r}\n")
    ran = run([install_pyinfra(), "-y", f"--parallel={HOSTS}", "inventory.py", PEERS / "pyinfra_reads.py"], folder)
    assert ran.stdout.count("collected") == HOSTS, ran.stdout
    return ran.seconds


def with_ssh(fleet: Fleet, folder: Path) -> float:
    for host in workers(fleet):
        query = Query(unit(host), "/opt/dsv4ops", "salt", ["gpus", "launch", "sinks", "start"])
        (folder / f"{host}.in").write_text(rpc.request(collect.collect, [query]))
    line = shlex.join(rpc.command("/usr/bin/python3"))
    ran = run(["sh", "-c", _IN_PARALLEL, "sh", fleet.lab.ssh_config, line, *workers(fleet)], folder)
    replies = [(folder / f"{host}.out").read_text() for host in workers(fleet)]
    assert all(REPLY in reply and not rpc.reply(collect.collect, reply).unread for reply in replies)
    return ran.seconds


def rows() -> Iterator[Row]:
    install_pyinfra()
    with scratch() as folder, standins(folder, HOSTS) as fleet:
        run([DSV4OPS, "record"], fleet.workspace)
        lines = shell_lines(fleet)
        ours, pyinfra, ssh = medians(
            lambda _: audit(fleet, "--only=env,logging").seconds,
            lambda _: with_pyinfra(fleet, folder, lines),
            lambda _: with_ssh(fleet, folder),
            runs=9,
        )
        (ansible,) = medians(lambda _: with_ansible(fleet, folder, lines), runs=3, warm_up=False)
    yield faster(WORK, ours, "ansible-playbook", ansible, 10)
    yield faster(WORK, ours, "pyinfra", pyinfra, 1)
    yield within(WORK, ours, "parallel ssh with our collector", ssh, 2)
