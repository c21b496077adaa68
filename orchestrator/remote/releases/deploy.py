"""A worker's deployments on its host, and running commands as one of them would."""

from __future__ import annotations

import json
import os
import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.remote.containers import options
from orchestrator.remote.containers.container import UNIT_LABEL
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.files import read_text
from orchestrator.remote.layout import cache_folder
from orchestrator.remote.masking import is_secret, masked_env, masked_values, scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.flags import server_arguments, split_flags
from orchestrator.remote.process.server import ServerRef, run_as, without_unit
from orchestrator.remote.releases.code import PatchInfo
from orchestrator.remote.systemd import units, unitsyntax


@dataclass
class WorkerFolder:
    """A worker's folder under the root."""

    root: str
    unit: str
    port: int = ServerRef.port

    @property
    def ref(self) -> ServerRef:
        return ServerRef(self.unit, self.port)

    def deployment(self, identifier: str) -> Path:
        return Path(self.root, "workers", self.unit, "deployments", identifier)

    def patches(self, identifier: str) -> list[PatchInfo]:
        """From the deployment, not the manifest: a patch's name and Env: are no part of a release's id."""
        return [PatchInfo(patch["name"], patch["env"]) for patch in self._described(identifier)["patches"]]

    def container_options(self, identifier: str) -> list[str]:
        """Those that the inventory gave."""
        return list(self._described(identifier)["container_args"])

    def cache(self, identifier: str) -> str:
        """The name of its JIT caches."""
        described = self._described(identifier)
        return str(described.get("cache", described["release"]))

    def _described(self, identifier: str) -> dict[str, Any]:
        return dict(json.loads(read_text(self.deployment(identifier) / "deployment.json")))

    def snapshot(self, run: str) -> Path:
        return Path(self.root, "workers", self.unit, "before", f"{run}.json")

    @property
    def records(self) -> Path:
        """Its copy of the fleet's, if it keeps one."""
        return Path(self.root, "workers", self.unit, "records")

    @property
    def spare_output(self) -> Path:
        return Path(self.root, "workers", self.unit, "output.log")

    @property
    def unit_file(self) -> Path:
        return units.UNIT_FOLDER / f"{self.unit}.service"


@dataclass
class KeptLaunch:
    """A deployment as it was written. Secrets are masked."""

    python: str
    env: dict[str, str]
    patch_env: dict[str, str]
    flags: dict[str, list[str]]
    """Those on the command line, where no secret one is."""
    image: str | None = None
    cache: str | None = None


def _command(deployment: Path) -> list[str]:
    line = next(value for _, key, value in unitsyntax.directives(read_text(deployment / "unit")) if key == "ExecStart")
    return [word.replace("%%", "%").replace("$$", "$") for word in unitsyntax.words(line)]


def runtime_in_command(command: list[str]) -> ImageRuntime | None:
    """Of the command of a unit of ours, if that runs a container."""
    if not any(word.startswith(f"--label={UNIT_LABEL}=") for word in command):
        return None
    given, rest = options.split(command[2:])
    kept = [option for option in given if options.name_of(option) not in options.OURS.keys() - {"env", "workdir"}]
    return ImageRuntime(command[0], rest[0], kept)


def kept_launch(place: WorkerFolder, deployment: str, salt: str) -> KeptLaunch | None:
    """None once it has been pruned."""
    folder = place.deployment(deployment)
    if not folder.is_dir():
        return None
    argv = _command(folder)
    arguments = server_arguments(argv) or []
    patch_env = {name: value for patch in place.patches(deployment) for name, value in patch.env.items()}
    return KeptLaunch(
        python=argv[-len(arguments) - 3],
        env=masked_env(unitsyntax.env_file(read_text(folder / "env")), salt),
        patch_env=masked_env(patch_env, salt),
        flags={flag.name: masked_values(flag.name, flag.values, salt) for flag in split_flags(arguments)},
        image=runtime.image if (runtime := runtime_in_command(argv)) else None,
        cache=place.cache(deployment),
    )


@dataclass
class PatchCheckResult:
    patch: str
    passed: bool
    output: str


def run_in_deployment(
    place: WorkerFolder, deployment: str, user: str, argv: list[str], timeout: float
) -> tuple[bool, str]:
    """Run a command as the worker would run. Returns its success and the end of its output."""
    env = unitsyntax.env_file(read_text(place.deployment(deployment) / "env"))
    try:
        if runtime := runtime_in_command(_command(place.deployment(deployment))):
            with runtime.beside("/bin/sh") as entry:
                inside = ["-c", 'set -a; . "$0"; exec "$@"', str(place.deployment(deployment) / "env"), *argv]
                result = run_as(os.geteuid(), [runtime.engine, *entry, *inside], dict(os.environ), "/", timeout)
        else:
            account, cwd = pwd.getpwnam(user), cache_folder(place.root, place.cache(deployment))
            result = run_as(account.pw_uid, argv, {"HOME": account.pw_dir, "USER": user, **env}, cwd, timeout)
    except Problem as problem:
        return False, str(problem)
    secrets = [value for name, value in env.items() if is_secret(name, value)]
    output = scrub(result.stdout + (result.stderr if result.returncode else ""), secrets)
    return not result.returncode, "\n".join(line[:240] for line in output.strip().splitlines()[-8:])


def run_checks(
    place: WorkerFolder, deployment: str, user: str, python: str, checks: dict[str, str], timeout: float
) -> list[PatchCheckResult]:
    if units.state(place.unit).active not in ("inactive", "failed") or without_unit(place.ref):
        raise Problem(f"{place.unit} was started again by someone else, so its GPUs are not free for the checks")
    # `python` in a patch's Check: line is the runtime's, whatever PATH is declared.
    prelude = 'PATH="${0%/*}:$PATH"; eval "$1"'
    return [
        PatchCheckResult(
            patch, *run_in_deployment(place, deployment, user, ["/bin/sh", "-c", prelude, python, line], timeout)
        )
        for patch, line in checks.items()
    ]
