"""Releases and deployments as folders on hosts: sending them, trying them, and removing them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.fleet.model import Machine, Worker, names
from orchestrator.fleet.supervisors.supervisor import Deployment, Shipment
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.permit import Permit
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.releases import deploy, install, pruning

# A smaller overlay rides along with the call: Ansible's copy sends some 300 kB of its own code for each file.
_INLINE_BYTES = 2**20
_IMPORT_SECONDS = 600
_STAGE_SECONDS = 3600
"""An image is many GB to pull."""
_IMPORT = """
import argparse, importlib, json, sys, traceback
modules, command_lines = json.loads(sys.argv[1])
def fail(*words):
    print(*words, flush=True)
    sys.stderr = sys.stdout = None
    raise SystemExit(1)
for name in [*modules, "sglang.srt.server_args"]:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        where = [frame for frame in traceback.extract_tb(error.__traceback__) if "/sglang/" in frame.filename][-1:]
        places = (f"{frame.filename}:{frame.lineno}:" for frame in where)
        fail("a module does not import:", name + ":", *places, type(error).__name__ + ":", error)
parser = argparse.ArgumentParser()
parser.error = lambda message: fail("the release refuses its command line:", message)
add_flags = getattr(getattr(module, "ServerArgs", None), "add_cli_args", None)
if add_flags is None:  # an SGLang that is laid out anew must still be able to roll out
    raise SystemExit(0)
add_flags(parser)
for words in command_lines:
    try:
        parser.parse_args(words)
    except Exception as error:
        parser.error(error)
"""


def stage(permit: Permit, shipments: Sequence[Shipment], sessions: Sessions) -> None:
    by_machine: dict[Machine, list[Shipment]] = {}
    for shipment in shipments:
        by_machine.setdefault(shipment.worker.machine, []).append(shipment)
    jobs = [_staging_job(machine, each) for machine, each in by_machine.items()]
    play("stage", jobs, sessions, permit, _STAGE_SECONDS).require()


def _staging_job(machine: Machine, shipments: Sequence[Shipment]) -> Job:
    # Workers that share a root share its copy of the release.
    lacking = {shipment.worker.settings.root: shipment for shipment in shipments if not shipment.staged.intact}
    releases, uploads = [], []
    for root, shipment in lacking.items():
        parts, files = _release_parts(root, shipment)
        releases.append(parts)
        uploads += [{"source": file, "folder": f"{root}/incoming/{parts.release}"} for file in files]
    deployments = [_deployment_files(shipment.worker, shipment.deployment) for shipment in shipments]
    variables = {"uploads": uploads, "install": rpc.request(install.install, (releases, deployments))}
    return Job(names(shipment.worker for shipment in shipments), machine, variables)


def _release_parts(root: str, shipment: Shipment) -> tuple[install.Parts, list[Path]]:
    """What goes in the call, and the files that must be uploaded before it."""
    release, python = shipment.deployment.release, shipment.deployment.python
    is_small = release.overlay.stat().st_size < _INLINE_BYTES
    files = [] if is_small else [release.overlay]
    if not shipment.staged.has_base:
        files.append(release.base_wheel)
    overlay = release.overlay.read_bytes() if is_small else None
    return install.Parts(
        root, release.id, release.base_sha256, release.base_wheel.name, python, overlay, shipment.deployment.runtime
    ), files


def _deployment_files(worker: Worker, deployment: Deployment) -> install.DeploymentFiles:
    user = worker.settings.user
    return install.DeploymentFiles(
        worker.folder,
        deployment.id,
        deployment.release.id,
        user,
        deployment.files,
        deployment.python,
        deployment.runtime,
        deployment.cache,
    )


def try_import(
    worker: Worker,
    deployment: Deployment,
    modules: Sequence[str],
    command_lines: Sequence[list[str]],
    sessions: Sessions,
) -> str | None:
    argv = [deployment.python, "-W", "ignore", "-c", _IMPORT, json.dumps([modules, command_lines])]
    passed, output = sessions[worker.machine].within(
        _IMPORT_SECONDS + 60,
        deploy.run_in_deployment,
        worker.folder,
        deployment.id,
        worker.settings.user,
        argv,
        _IMPORT_SECONDS,
    )
    return None if passed else output


def run_checks(
    worker: Worker, deployment: str, python: str, checks: Mapping[str, str], sessions: Sessions
) -> list[deploy.PatchCheckResult]:
    user, timeout = worker.settings.user, worker.settings.gate_timeout
    deadline = timeout * len(checks) + 30
    return sessions[worker.machine].within(
        deadline, deploy.run_checks, worker.folder, deployment, user, python, dict(checks), timeout
    )


def prune(
    permit: Permit, workers: Sequence[Worker], finished_runs: Sequence[str], sessions: Sessions
) -> dict[str, str]:
    by_machine: dict[Machine, list[Worker]] = {}
    for worker in workers:
        by_machine.setdefault(worker.machine, []).append(worker)
    jobs = []
    for machine, residents in by_machine.items():
        folders = [worker.folder for worker in residents]
        budget = int(max(worker.settings.cache_budget_gb for worker in residents) * 2**30)
        request = rpc.request(pruning.prune, (folders, list(finished_runs), budget))
        jobs.append(Job(residents[0].host, machine, {"prune": request}))
    return play("prune", jobs, sessions, permit).failures
