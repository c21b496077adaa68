"""Putting a release and its deployments on the hosts, while every worker still serves."""

import json
from collections.abc import Sequence

from orchestrator.errors import Refused
from orchestrator.fleet.model import Inventory, Machine, Worker, names
from orchestrator.fleet.transport import parallel, rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.releases import deploy, install
from orchestrator.rollout.plan.plan import Change

# A smaller overlay rides along with the call: Ansible's copy sends some 300 kB of its own code for each file.
_INLINE_BYTES = 2**20
_IMPORT = """
import importlib, sys, traceback
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except BaseException as error:
        where = [frame for frame in traceback.extract_tb(error.__traceback__) if "/sglang/" in frame.filename][-1:]
        print(name + ":", *(f"{frame.filename}:{frame.lineno}:" for frame in where), type(error).__name__ + ":", error)
        sys.stderr = sys.stdout = None
        raise SystemExit(1)
"""


def stage(changes: Sequence[Change], sessions: Sessions) -> None:
    machines: dict[Machine, list[Change]] = {}
    for change in changes:
        machines.setdefault(change.worker.machine, []).append(change)
    play("stage", [_job(each) for each in machines.values()], sessions).require()


def _job(changes: Sequence[Change]) -> Job:
    """For the workers of one machine."""
    releases, uploads = [], []
    for root, change in {each.worker.settings.root: each for each in changes if not each.staged.intact}.items():
        release = change.target.release
        overlay = release.overlay.read_bytes() if release.overlay.stat().st_size < _INLINE_BYTES else None
        sources = [*([] if overlay else [release.overlay]), *([] if change.staged.has_base else [release.base_wheel])]
        uploads += [{"source": source, "folder": f"{root}/incoming/{release.id}"} for source in sources]
        releases.append(
            install.Parts(root, release.id, release.base_sha256, release.base_wheel.name, change.target.python, overlay)
        )
    deployments = [
        install.DeploymentFiles(worker.place, target.id, target.release.id, worker.settings.user, target.files)
        for worker, target in ((each.worker, each.target) for each in changes)
    ]
    variables = {"uploads": uploads, "install": rpc.request(install.install, (releases, deployments))}
    return Job(names(each.worker for each in changes), changes[0].worker.machine, variables)


def check_imports(changes: Sequence[Change], sessions: Sessions) -> None:
    """A patch can apply and still break every start. One host of each kind is enough to find that out."""
    new = [
        change
        for change in changes
        if not (change.observed.facts.process and change.observed.facts.process.release == change.target.release.id)
    ]
    samples = {
        change.worker: change
        for change in {(each.target.python, each.target.release.tree_digest): each for each in new}.values()
    }

    def check(worker: Worker) -> None:
        target = samples[worker].target
        files = json.loads(target.release.manifest.read_bytes())["files"]
        paths = [
            path
            for path, file in files.items()
            if file["patches"] and path.startswith("sglang/") and path.endswith(".py")
        ]
        modules = [
            path[:-3].removesuffix("/__init__").replace("/", ".") for path in paths if not path.endswith("__main__.py")
        ]
        if modules:
            argv = [target.python, "-W", "ignore", "-c", _IMPORT, *modules]
            passed, output = sessions[worker.machine].within(
                660, deploy.run_in_deployment, worker.place, target.id, worker.settings.user, argv, 600
            )
            if not passed:
                raise Refused(f"a patched module does not import: {output}", "no worker was restarted")

    parallel.each(samples, check)


def prune(inventory: Inventory, keep_runs: Sequence[str], sessions: Sessions) -> dict[str, str]:
    """Returns the hosts where it failed, and why."""
    machines: dict[Machine, list[Worker]] = {}
    for worker in inventory.chosen:
        machines.setdefault(worker.machine, []).append(worker)
    jobs = [
        Job(
            workers[0].host,
            machine,
            {"prune": rpc.request(deploy.prune, ([each.place for each in workers], list(keep_runs)))},
        )
        for machine, workers in machines.items()
    ]
    return play("prune", jobs, sessions).failures
