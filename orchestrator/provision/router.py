"""The router's unit, which lists every worker."""

from orchestrator.errors import BadInput
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.supervisors.systemd.rendering import render
from orchestrator.fleet.traffic.sglang_router import access_to
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.observation import FleetObservation
from orchestrator.provision.runtimes import router_python
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.releases import readiness
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.systemd.units import UNIT_FOLDER


def router_job(router: Router, inventory: Inventory, observation: FleetObservation, sessions: Sessions) -> Job | None:
    """None if it runs, and its files are as they should be."""
    settings, key = router.settings, router.settings.router_api_key
    if PLACEHOLDER in (key, *declared.flag_words(settings.router_flags)):
        raise BadInput(f"{router.host}: a router setting is still {PLACEHOLDER}", "put the real value in the inventory")

    unit_file = f"{UNIT_FOLDER}/{settings.router_unit}.service"
    env_file = f"{router.folder}/router.env"
    command = _command(router, inventory)
    unit_text = render("router.service", user=settings.user, env_file=env_file, command=command, has_key=bool(key))
    env_text = render("env", env={"ROUTER_API_KEY": key} if key else {})

    facts = observation.routing.routers[router]
    texts = {unit_file: unit_text, env_file: env_text}
    if facts.active == "active" and sessions[router.machine].call(readiness.holds, texts):
        return None
    # A starting router takes in each listed worker as soon as it is healthy, before any gate has seen it.
    stopped = [observed.worker.url for observed in observation.workers if observed.facts.process is None]
    variables = {
        "unit": settings.router_unit,
        "unit_file": unit_file,
        "unit_text": unit_text,
        "env_file": env_file,
        "env": env_text,
        "hold": rpc.request(sglang_router.hold_at_start, (access_to(router), sorted({*facts.held, *stopped}))),
    }
    return Job(router.host, router.machine, variables)


def _command(router: Router, inventory: Inventory) -> list[str]:
    flags = {
        "--host": [router.address],
        "--port": [str(router.settings.router_port)],
        "--pd-disaggregation": [],
        **router.settings.router_flags,
    }
    command = [router_python(router), "-m", "sglang_router.launch_router", *declared.flag_words(flags)]
    for worker in inventory.workers:
        command += [f"--{worker.role}", worker.url]
        if worker.bootstrap_port:
            command.append(str(worker.bootstrap_port))
    return command
