"""Changing hosts with the playbooks, through ansible-runner."""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.errors import HostError
from orchestrator.fleet.model import Machine
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.environment import ansible_environment
from orchestrator.fleet.transport.permit import Permit
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.fleet.transport.sshconfig import STRICT
from orchestrator.paths import shipped
from orchestrator.remote import permits
from orchestrator.remote.rpc import REPLY

_FORKS = 32
_DEADLINE = 3600


@dataclass(frozen=True)
class Job:
    """One run of a playbook's tasks on one machine. The playbook sees `variables` as `job`."""

    name: str
    machine: Machine
    variables: Mapping[str, Any]


@dataclass
class PlayOutcome:
    failures: dict[str, str] = field(default_factory=dict)
    results: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    """By job and task name."""

    def require(self) -> "PlayOutcome":
        if self.failures:
            raise HostError("\n       ".join(f"{job}: {why}" for job, why in self.failures.items()))
        return self


def play(
    playbook: str, jobs: list[Job], sessions: Sessions, permit: Permit | None, deadline: float = _DEADLINE
) -> PlayOutcome:
    """Run every job at once. Failure is reported for each job, not raised. Only a build needs no permit."""
    import ansible_runner  # slow to import, and a command that only reads hosts plays nothing

    refusals = permit.refusals if permit else {}
    outcome = PlayOutcome({job.name: refusals[job.machine].message for job in jobs if job.machine in refusals})
    aliases = {f"job{index}": job for index, job in enumerate(jobs) if job.machine not in refusals}
    if not aliases:
        return outcome
    finished: set[str] = set()
    complaints: list[str] = []

    def note(event: dict[str, Any]) -> bool:
        data = event.get("event_data", {})
        if event["event"] == "playbook_on_stats":
            finished.update(data["processed"])
        elif event["event"] in ("runner_on_ok", "runner_on_failed", "runner_on_unreachable"):
            name = aliases[data["host"]].name
            outcome.results[name, data["task"]] = data["res"]
            if event["event"] != "runner_on_ok" and not data.get("ignore_errors"):
                outcome.failures[name] = f"{data['task']}: {_reason(data['res'], permit)}"
        elif "ERROR" in event.get("stdout", ""):
            complaints.append(event["stdout"].strip().splitlines()[0])
        return False  # keeps the event off the disk

    # Jobs carry keys, so their file lives in a private folder, in memory where there is such a place.
    with tempfile.TemporaryDirectory(
        prefix="dsv4ops-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    ) as private:
        hosts = {alias: _host_variables(job, sessions, permit) for alias, job in aliases.items()}
        Path(private, "hosts.json").write_text(json.dumps({"all": {"hosts": dict.fromkeys(hosts)}}))
        # The default wakes a thousand times a second while a task runs.
        Path(private, "ansible.cfg").write_text("[defaults]\ninternal_poll_interval = 0.02\n")
        # Given as an argument instead, these would be dropped without a word.
        settings = {"pexpect_timeout": 0.2, "suppress_output_file": True, "job_timeout": deadline}
        Path(private, "env").mkdir()
        Path(private, "env/settings").write_text(json.dumps(settings))
        Path(private, "host_vars").mkdir()
        for alias, variables in hosts.items():
            Path(private, "host_vars", f"{alias}.json").write_text(json.dumps(_inert(variables)))
        config = ansible_runner.RunnerConfig(
            private_data_dir=private,
            project_dir=os.getcwd(),  # paths in ssh options are relative to the workspace
            playbook=str(shipped("playbooks") / f"{playbook}.yml"),
            inventory=f"{private}/hosts.json",
            forks=_FORKS,
            envvars=_environment(private),
            quiet=True,
        )
        config.prepare()
        # ansible-runner adds our whole environment, and then writes it to a file.
        config.env = {
            name: value for name, value in config.env.items() if name not in os.environ or name in config.envvars
        }
        # Without a cancel callback it would take over SIGINT and SIGTERM.
        status, _ = ansible_runner.Runner(config, cancel_callback=lambda: False, event_handler=note).run()
    if status == "timeout":
        complaints.append(f"the playbook {playbook} did not end in {deadline:.0f} s")
    for alias in aliases.keys() - finished:
        why = "".join(complaints[-1:]) or "ansible-playbook ended without running it"
        outcome.failures.setdefault(aliases[alias].name, why)
    return outcome


def _environment(private: str) -> dict[str, str]:
    return {
        **ansible_environment(),
        "ANSIBLE_CONFIG": f"{private}/ansible.cfg",
        "ANSIBLE_HOST_KEY_CHECKING": "true",
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_RETRY_FILES_ENABLED": "false",
        "ANSIBLE_LOG_PATH": os.devnull,
        "ANSIBLE_LOCAL_TEMP": f"{private}/tmp",
        "ANSIBLE_SSH_CONTROL_PATH_DIR": f"{private}/ssh",
        # A module would log its arguments, and so our keys, to the host's journal.
        "ANSIBLE_NO_TARGET_SYSLOG": "true",
    }


def _host_variables(job: Job, sessions: Sessions, permit: Permit | None) -> dict[str, Any]:
    """The connection exactly as Fabric's was resolved, so that both reach the same machine as the same user."""
    machine = job.machine
    # ssh takes the first value that it is given for an option.
    options = [*STRICT, *machine.ssh_arguments, "-o", "ControlMaster=auto", "-o", "ControlPersist=5s"]
    options += ["-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=6", "-o", "Compression=yes"]
    variables = {
        "ansible_host": machine.address,
        "ansible_port": machine.port,
        "ansible_user": machine.user,
        "ansible_ssh_private_key_file": machine.key_file,
        "ansible_ssh_args": shlex.join(options),
        "ansible_python_interpreter": machine.python,
        "ansible_shell_executable": permits.shell(permit.token) if permit else None,
        "ansible_become": sessions[machine].needs_sudo,
        "ansible_become_password": machine.become_password,
        "rpc": rpc.command(machine.python),
        "job": job.variables,
    }
    return {name: value for name, value in variables.items() if value is not None}


def _inert(value: Any) -> Any:
    """Ansible would evaluate any {{ }} in a plain string, on the controller."""
    if isinstance(value, Mapping):
        return {key: _inert(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_inert(each) for each in value]
    return {"__ansible_unsafe": str(value)} if isinstance(value, str | Path) else value


def _reason(result: Mapping[str, Any], permit: Permit | None) -> str:
    if permit and re.search(rf"{permit.token}/sh: (not found|No such file)", json.dumps(result)):
        return "the lock was broken or taken over, or the host has rebooted"
    result = next((item for item in result.get("results", []) if item.get("failed") or item.get("unreachable")), result)
    if REPLY in result.get("stdout", ""):
        return str(json.loads(result["stdout"].rpartition(REPLY)[2]).get("problem"))
    text = result.get("stderr") or result.get("msg") or "it failed, and its output is hidden because it may hold keys"
    # A module that cannot even start says why only on its own stderr.
    if crash := str(result.get("module_stderr") or "").strip().splitlines()[-1:]:
        text = crash[0] + (" (is the disk full?)" if "temporary directory" in crash[0] else "")
    return " ".join(str(text).split())[-400:]
