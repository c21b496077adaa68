"""The steps of the playbooks that no Ansible module covers."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import pwd
import shutil
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.files import read_text
from orchestrator.remote.masking import is_secret, scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import run_as
from orchestrator.remote.releases.code import PatchInfo, read_manifest
from orchestrator.remote.systemd import units, unitsyntax


@dataclass
class WorkerFolder:
    """A worker's folder under the root."""

    root: str
    unit: str

    def deployment(self, identifier: str) -> Path:
        return Path(self.root, "workers", self.unit, "deployments", identifier)

    def patches(self, identifier: str) -> list[PatchInfo]:
        """From the deployment, not the manifest: a patch's name and Env: are no part of a release's id."""
        described = json.loads(read_text(self.deployment(identifier) / "deployment.json"))
        return [PatchInfo(patch["name"], patch["env"]) for patch in described["patches"]]

    def snapshot(self, run: str) -> Path:
        return Path(self.root, "workers", self.unit, "before", f"{run}.json")

    @property
    def unit_file(self) -> Path:
        return units.UNIT_FOLDER / f"{self.unit}.service"


@dataclass
class PatchCheckResult:
    patch: str
    passed: bool
    output: str


def remember(place: WorkerFolder, run: str, drop_ins: list[str]) -> bool:
    """Keep the unit as it is before this run, and say whether there is one."""
    # A resumed run must not overwrite the snapshot with its own work.
    if not place.snapshot(run).exists():
        _snapshot(place, run, drop_ins)
    return units.read_unit(place.unit) is not None or units.state(place.unit).active == "active"


def _snapshot(place: WorkerFolder, run: str, drop_ins: list[str]) -> None:
    kept: dict[str, object] = {}
    for path in (place.unit_file, *map(Path, drop_ins)):
        if path.is_symlink():
            kept[str(path)] = {"link": os.readlink(path)}
        elif path.exists():
            kept[str(path)] = {
                "data": base64.b64encode(path.read_bytes()).decode(),
                "mode": path.stat().st_mode & 0o777,
            }
        else:
            kept[str(path)] = None
    snapshot = {"format": 1, "enabled": units.state(place.unit).enabled, "files": kept}
    files.replace(place.snapshot(run), json.dumps(snapshot).encode(), 0o600)


def has_snapshot(place: WorkerFolder, run: str) -> bool:
    return place.snapshot(run).exists()


def put_back(place: WorkerFolder, run: str) -> bool:
    """Stop the worker, restore its unit's files, and say whether there is a unit to start."""
    snapshot = json.loads(read_text(place.snapshot(run)))
    if snapshot["format"] != 1:
        raise Problem(f"{place.snapshot(run)} has format {snapshot['format']}: upgrade dsv4ops")
    if units.state(place.unit).active != "inactive":
        units.systemctl("stop", f"{place.unit}.service")
    # A unit stopped between two crashes keeps its count of restarts, so its next start would look like a crash.
    with contextlib.suppress(Problem):
        units.systemctl("reset-failed", f"{place.unit}.service")
    if not snapshot["enabled"] and units.state(place.unit).enabled:
        units.systemctl("disable", f"{place.unit}.service")
    for name, kept in snapshot["files"].items():
        path = Path(name)
        if kept is None or "link" in kept:
            path.unlink(missing_ok=True)
        if kept and "link" in kept:
            path.symlink_to(kept["link"])
        elif kept and not (
            path.exists() and path.read_bytes() == base64.b64decode(kept["data"])
        ):  # the disk may be full
            files.replace(path, base64.b64decode(kept["data"]), kept["mode"])
    units.systemctl("daemon-reload")
    return units.read_unit(place.unit) is not None


def run_in_deployment(
    place: WorkerFolder, deployment: str, user: str, argv: list[str], timeout: float
) -> tuple[bool, str]:
    """Run a command as the worker would run. Returns its success and the end of its output."""
    env = unitsyntax.env_file(read_text(place.deployment(deployment) / "env"))
    account = pwd.getpwnam(user)
    cwd = f"{place.root}/cache/{env['DSV4OPS_RELEASE']}"
    try:
        result = run_as(account.pw_uid, argv, {"HOME": account.pw_dir, "USER": user, **env}, cwd, timeout)
    except Problem as problem:
        return False, str(problem)
    lines = (result.stdout + (result.stderr if result.returncode else "")).strip().splitlines()[-8:]
    secrets = [value for name, value in env.items() if is_secret(name, value)]
    return not result.returncode, scrub("\n".join(line[:240] for line in lines), secrets)


def run_checks(
    place: WorkerFolder, deployment: str, user: str, python: str, checks: dict[str, str], timeout: float
) -> list[PatchCheckResult]:
    # `python` in a patch's Check: line is the runtime's, whatever PATH is declared.
    prelude = 'PATH="${0%/*}:$PATH"; eval "$1"'
    return [
        PatchCheckResult(
            patch, *run_in_deployment(place, deployment, user, ["/bin/sh", "-c", prelude, python, line], timeout)
        )
        for patch, line in checks.items()
    ]


def prune(places: list[WorkerFolder], keep_runs: list[str]) -> None:
    """Remove what neither a unit, nor a live process, nor a rollback of one of these runs needs."""
    for place in places:
        _prune_deployments(place, keep_runs)
    for root in {place.root for place in places}:
        _prune_releases(Path(root))


def _prune_deployments(place: WorkerFolder, keep_runs: list[str]) -> None:
    needed = read_text(place.unit_file) if place.unit_file.exists() else ""
    for snapshot in place.snapshot("").parent.glob("*.json"):
        if snapshot.stem in keep_runs:
            kept = filter(None, json.loads(read_text(snapshot))["files"].values())
            needed += "".join(base64.b64decode(each.get("data", "")).decode(errors="replace") for each in kept)
        else:
            snapshot.unlink()
    for deployment in place.deployment("").glob("*"):
        if f"{deployment}/" not in needed:
            shutil.rmtree(deployment)


def _prune_releases(root: Path) -> None:
    in_use = b""
    for path in [*root.glob("workers/*/deployments/*/env"), *Path("/proc").glob("[0-9]*/environ")]:
        with contextlib.suppress(OSError):
            in_use += path.read_bytes()
    for release in root.glob("releases/[!.]*"):
        if f"releases/{release.name}".encode() not in in_use:
            shutil.rmtree(release)
            shutil.rmtree(root / "cache" / release.name, ignore_errors=True)
    with contextlib.suppress(Problem):  # with a damaged manifest we cannot tell, and keep them all
        bases = {read_manifest(release)["base"]["sha256"] for release in root.glob("releases/[!.]*")}
        for wheel in root.glob("bases/*.whl"):
            if wheel.stem not in bases:
                wheel.unlink()
