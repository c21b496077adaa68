"""Where components are compiled."""

from pathlib import Path
from typing import Protocol

from orchestrator.remote.releases import compiling


class Builder(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, job: Path) -> None:
        """Do what `remote.releases.compiling.run_job` does, on whichever machine.

        The folder holds the source archive, and the command with its variables and timeout. Afterwards its `out/`
        holds the wheels, the log and the status.
        """


class LocalBuilder:
    name = "this machine"

    def run(self, job: Path) -> None:
        compiling.run_job(str(job))
