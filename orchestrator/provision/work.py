"""Making bare hosts ready: the service's user, a runtime, and the router's unit. No worker is started or stopped."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestrator.errors import BadInput, Refused
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Router, Worker
from orchestrator.fleet.supervisors.systemd.rendering import render
from orchestrator.fleet.transport import parallel, rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.releases import readiness
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.systemd import units
from orchestrator.rollout.plan.plan import refuse_if_busy
from orchestrator.stack import Platform
from orchestrator.userfiles import read_text

Pins = Callable[[Platform], Sequence[str]]
"""The base's requirements on a platform."""


@dataclass(frozen=True)
class Work:
    summary: list[str]
    runtimes: list[Job]
    routers: list[Job]

    def carry_out(self, sessions: Sessions) -> None:
        # One machine's jobs in turn: two at once could both create its user.
        pending = list(self.runtimes)
        while pending:
            batch = list({job.machine: job for job in pending}.values())
            play("provision", batch, sessions).require()
            pending = [job for job in pending if job not in batch]
        play("router", self.routers, sessions).require()


def plan_work(inventory: Inventory, sessions: Sessions, base_version: str, pins: Pins) -> Work:
    routers = [each for each in inventory.routers if each.host in inventory.selected]
    observation = require_all(gather(sessions, inventory.chosen, [], inventory.routers))
    refuse_if_busy(observation)
    places: list[Worker | Router] = [*inventory.chosen, *routers]
    jobs = parallel.each(places, lambda place: _runtime_job(place, sessions, base_version, pins))
    runtimes = list(
        {(job.machine, job.variables["user"], job.variables["venv"]): job for job in jobs.values() if job}.values()
    )
    summary = []
    for job in runtimes:
        summary += [f"{job.name}: create the user {job.variables['user']}"] if job.variables["create_user"] else []
        summary += [f"{job.name}: build the runtime {job.variables['venv']}"] if job.variables["venv"] else []
    router_jobs = list(filter(None, (_router_job(each, inventory, observation, sessions) for each in routers)))
    summary += [f"{job.name}: write the router's unit; a running router keeps running as it is" for job in router_jobs]
    return Work(summary, runtimes, router_jobs)


def _router_python(place: Router) -> str:
    version = "".join(each if each.isalnum() or each == "." else "-" for each in place.settings.router_package)
    return place.settings.router_python or f"{place.settings.root}/runtimes/{version.replace('--', '-')}/bin/python"


def _runtime_job(place: Worker | Router, sessions: Sessions, base_version: str, pins: Pins) -> Job | None:
    settings, session = place.settings, sessions[place.machine]
    python = declared.runtime_python(place, base_version) if isinstance(place, Worker) else _router_python(place)
    is_theirs = settings.python if isinstance(place, Worker) else settings.router_python
    venv = "" if is_theirs else str(PurePosixPath(python).parents[1])
    host = session.call(
        readiness.survey, settings.root, python if is_theirs else settings.system_python, settings.user, ""
    )
    if host.runtime is None and is_theirs:
        raise Refused(
            f"{python} does not exist", "leave dsv4_python or dsv4_router_python unset to have a runtime built"
        )
    if host.runtime is None:
        raise Refused(f"{settings.system_python} is not installed", "install it, or set dsv4_system_python")
    if venv and session.call(readiness.holds, {f"{venv}/.complete": ""}):
        venv = ""
    if host.has_user and not venv:
        return None
    options = ["--index-url", settings.index_url] if settings.index_url else []
    if isinstance(place, Router):
        requirements = settings.router_package
    elif settings.runtime_lock:
        requirements, options = read_text(Path(settings.runtime_lock)), [*options, "--no-deps"]
    else:
        requirements = "\n".join(pins(Platform(host.runtime.python, host.runtime.machine, host.runtime.glibc)))
    wheelhouse, wheels_from = settings.wheelhouse or "", ""
    if wheelhouse and not wheelhouse.startswith("/"):
        if not Path(wheelhouse).is_dir():
            raise BadInput(f"dsv4_wheelhouse: the workspace has no folder {wheelhouse}")
        wheelhouse, wheels_from = f"{settings.root}/wheelhouse", str(Path(wheelhouse).resolve())
    if wheelhouse:
        options += ["--no-index", "--find-links", wheelhouse]
    # An index's URL can hold a password, so it goes in a file that only root reads and not on a command line.
    index, arguments = (options[:2], options[2:]) if settings.index_url else ([], options)
    variables = {
        "user": settings.user,
        "create_user": not host.has_user,
        "venv": venv,
        "system_python": settings.system_python,
        "requirements": f"{' '.join(index)}\n{requirements}\n",
        "pip_arguments": shlex.join(arguments),
        "wheelhouse": wheelhouse,
        "wheels_from": wheels_from,
    }
    return Job(place.host, place.machine, variables)


def _router_job(place: Router, inventory: Inventory, observation: FleetObservation, sessions: Sessions) -> Job | None:
    settings = place.settings
    if PLACEHOLDER in (settings.router_api_key, *declared.flag_words(settings.router_flags)):
        raise BadInput(f"{place.host}: a router setting is still {PLACEHOLDER}", "put the real value in the inventory")
    flags = {
        "--host": [place.address],
        "--port": [str(settings.router_port)],
        "--pd-disaggregation": [],
        **settings.router_flags,
    }
    command = [_router_python(place), "-m", "sglang_router.launch_router", *declared.flag_words(flags)]
    for worker in inventory.workers:
        command += [
            f"--{worker.role}",
            worker.url,
            *([str(worker.member.bootstrap_port)] if worker.role == "prefill" else []),
        ]
    unit_file, env_file = f"{units.UNIT_FOLDER}/{settings.router_unit}.service", f"{place.ledger}/router.env"
    texts = {
        unit_file: render(
            "router.service",
            user=settings.user,
            env_file=env_file,
            command=command,
            has_key=bool(settings.router_api_key),
        ),
        env_file: render("env", env={"ROUTER_API_KEY": settings.router_api_key} if settings.router_api_key else {}),
    }
    facts = next(observed.facts for observed in observation.routers if observed.router == place)
    if facts.active == "active" and sessions[place.machine].call(readiness.holds, texts):
        return None
    # A starting router takes in each listed worker as soon as it is healthy, before any gate has seen it.
    stopped = [observed.worker.url for observed in observation.workers if observed.facts.process is None]
    variables = {
        "unit": settings.router_unit,
        "unit_file": unit_file,
        "unit_text": texts[unit_file],
        "env_file": env_file,
        "env": texts[env_file],
        "hold": rpc.request(sglang_router.hold_at_start, (place.access, sorted({*facts.held, *stopped}))),
    }
    return Job(place.host, place.machine, variables)
