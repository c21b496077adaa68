"""The router's unit, which lists every worker."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.errors import BadInput, Refused
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.supervisors.systemd.rendering import render
from orchestrator.fleet.traffic.sglang_router import access_to
from orchestrator.fleet.traffic.traffic import ForeignRouter
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.observation import FleetObservation
from orchestrator.provision.keeping import refuse_losses, told
from orchestrator.provision.runtimes import router_python, router_user
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.process.start import Start
from orchestrator.remote.routers import earlier, installed, sglang_router
from orchestrator.remote.routers.comparison import KEY_VARIABLE, NewUnit, RouterComparison, RouterDifference, compare
from orchestrator.remote.routers.facts import RouterFacts
from orchestrator.remote.store import Fence
from orchestrator.remote.systemd import units

_SMG = re.compile(r"(\S*/)?smg(?![a-z_]|-[a-z])", re.IGNORECASE)
"""A requirement, or the path of a wheel."""


@dataclass(frozen=True)
class RouterWork:
    router: Router
    unit: NewUnit
    comparison: RouterComparison
    held: list[str]

    @property
    def summary(self) -> list[str]:
        lines = ["write the router's unit; a running router keeps running as it is"]
        lines += [f"set aside {path}, which would override it" for path in self.comparison.overriding]
        lines += [f"at its next start {told(difference)}" for difference in self.comparison.differences]
        lines += [f"replace without having read it all: {doubt}" for doubt in self.comparison.doubts[:1]]
        return [f"{self.router.host}: {line}" for line in lines]

    def job(self, token: str, number: int) -> Job:
        """`number` names the record of the earlier files."""
        router, unit, comparison = self.router, self.unit, self.comparison
        paths = [unit.path, unit.env_path, *comparison.overriding]
        record = None if comparison.is_current else number
        keep = (Fence(router.folder, token), unit.name, record, paths, comparison.fingerprint)
        variables = {
            "keep": rpc.request(earlier.keep, keep),
            "unit": unit.name,
            "unit_file": unit.path,
            "unit_text": unit.text,
            "unit_mode": f"{comparison.unit_mode:04o}",
            "env_file": unit.env_path,
            "env": unit.env_text,
            "drop_ins": comparison.overriding,
            "hold": rpc.request(sglang_router.hold_at_start, (access_to(router), self.held)),
        }
        return Job(router.host, router.machine, variables)


def plan_router(
    router: Router, inventory: Inventory, observation: FleetObservation, sessions: Sessions, replace_unread: bool
) -> RouterWork | None:
    """None if it runs, and its files are as they should be."""
    facts = observation.routing.routers[router]
    if facts.is_foreign:
        raise ForeignRouter.on(router, facts)
    unit = new_unit(router, inventory, _package(router, sessions))
    comparison = sessions[router.machine].call(compare, unit)
    _add_what_answers(comparison, router, inventory, facts)
    refuse_losses(router, inventory, comparison, replace_unread)
    _refuse_shared_drop_ins(router, comparison)
    # A starting router takes in each listed worker as soon as it is healthy, before any gate has seen it.
    stopped = [observed.worker.url for observed in observation.workers if observed.facts.process is None]
    # One that was held while it was stopped, and that somebody has started since.
    returned = {member.url for member in facts.members or () if member.healthy and member.url in facts.held}
    returned -= set(stopped)
    if facts.active == "active" and comparison.is_current and not returned:
        return None
    held = [worker.url for worker in inventory.workers if worker.url in {*facts.held, *stopped} - returned]
    return RouterWork(router, unit, comparison, sorted(held))


def _package(router: Router, sessions: Sessions) -> str:
    """As Python imports it. The wrong one would show only at the router's next start, which may be months away."""
    settings = router.settings
    named = "smg" if _SMG.match(settings.router_package) else "sglang_router"
    if not settings.router_python:
        return named
    present = sessions[router.machine].call(installed.packages_of, settings.router_python, settings.router_unit)
    if not present:
        return named
    if "router_package" not in settings.model_fields_set:
        return present[0]
    if named not in present:
        raise Refused(
            f"{router.host}: dsv4_router_package names {named}, and {settings.router_python} has only {present[0]}",
            "leave dsv4_router_python unset to have a runtime built, or name a Python that has it",
        )
    return named


def new_unit(router: Router, inventory: Inventory, package: str = "sglang_router") -> NewUnit:
    settings, key = router.settings, router.settings.router_api_key
    directives = [(name, value) for name, values in settings.router_service.items() for value in values]
    texts = [key or "", *declared.flag_words(settings.router_flags), *settings.router_env.values()]
    if any(PLACEHOLDER in text for text in (*texts, *(value for _, value in directives))):
        raise BadInput(f"{router.host}: a router setting is still {PLACEHOLDER}", "put the real value in the inventory")

    sections: dict[str, list[tuple[str, str]]] = {"Unit": [], "Service": [], "Install": []}
    for name, value in directives:
        section, _, directive = name.rpartition(".")
        sections[section or "Service"].append((directive, value))
    user, python, arguments = router_user(router), router_python(router), _arguments(router, inventory)
    env = {**settings.router_env, **({KEY_VARIABLE: key} if key else {})}
    env_path = f"{router.folder}/router.env"
    text = render(
        "router.service",
        user=user,
        env_file=env_path,
        command=[python, "-m", f"{package}.launch_router", *arguments],
        has_key=bool(key),
        directives=sections,
    )
    return NewUnit(
        name=settings.router_unit,
        path=f"{units.UNIT_FOLDER}/{settings.router_unit}.service",
        text=text,
        env_path=env_path,
        env_text=render("env", env=env),
        start=Start(user, [*arguments, f"--api-key={key}"] if key else arguments, python, env),
        declared=[*settings.router_service, *(["User"] if settings.router_user else [])],
    )


def _arguments(router: Router, inventory: Inventory) -> list[str]:
    is_unified = inventory.workers[0].is_unified
    flags = {
        "--host": [router.address],
        "--port": [str(router.settings.router_port)],
        **({} if is_unified else {"--pd-disaggregation": []}),
        **router.settings.router_flags,
    }
    arguments = declared.flag_words(flags)
    if is_unified:
        return [*arguments, "--worker-urls", *(worker.url for worker in inventory.workers)]
    for worker in inventory.workers:
        arguments += [f"--{worker.role}", worker.url]
        if worker.bootstrap_port:
            arguments.append(str(worker.bootstrap_port))
    return arguments


def _add_what_answers(comparison: RouterComparison, router: Router, inventory: Inventory, facts: RouterFacts) -> None:
    """The live router tells some of what its files do not."""
    if facts.is_unit_down and (facts.members is not None or "HTTP 401" in (facts.problem or "")):
        comparison.doubts.append(
            f"a router that {router.settings.router_unit} did not start answers at {router.url}; "
            "if another unit did, name it in dsv4_router_unit"
        )
    if comparison.doubts:
        known = {*(worker.url for worker in inventory.workers), *(each.name for each in comparison.differences)}
        roles = {member.url: member.role for member in facts.members or () if member.url not in known}
        comparison.differences += [RouterDifference("worker", url, [role], None) for url, role in roles.items()]


def _refuse_shared_drop_ins(router: Router, comparison: RouterComparison) -> None:
    for path in comparison.overriding:
        if PurePosixPath(path).parent.name != f"{router.settings.router_unit}.service.d":
            raise Refused(
                f"{router.host}: {path} would override the new unit, and other units use it too",
                "move it into the drop-in folder of each unit that needs it, the router's included",
            )
