"""Compiling a component on a host of the inventory's builder group."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import HostError
from orchestrator.fleet.model import Machine
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.releases import compiling

_UNPACKING_SECONDS = 600


@dataclass(frozen=True)
class RemoteBuilder:
    """Fits `stack.release.builder.Builder`."""

    hosts: Sequence[tuple[str, Machine]]

    @property
    def name(self) -> str:
        return " or ".join(host for host, _ in self.hosts)

    def run(self, job: Path) -> None:
        order = json.loads((job / compiling.JOB).read_text())
        folder = f"/var/tmp/dsv4ops-build-{secrets.token_hex(8)}"
        seconds = order["timeout"] + _UNPACKING_SECONDS
        variables = {
            "local": str(job),
            "folder": folder,
            "request": rpc.request(compiling.run_job, [folder], timeout=seconds),
        }
        with Sessions() as sessions:
            host, machine = self._choose(order["machine"], sessions)
            jobs = [Job(host, machine, variables)]
            play("build_component", jobs, sessions, permit=None, deadline=seconds + _UNPACKING_SECONDS).require()

    def _choose(self, processor: str, sessions: Sessions) -> tuple[str, Machine]:
        """The first with the right processor. Failing that the first of all, as its command may cross-compile."""
        for host, machine in self.hosts:
            try:
                if sessions[machine].call(compiling.processor) == processor:
                    return host, machine
            except HostError as error:
                raise HostError(f"builder {host}: {error.message}", error.hint) from error
        return self.hosts[0]
