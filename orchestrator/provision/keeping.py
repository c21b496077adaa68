"""Refusing a unit that would take something from a router, and naming the inventory lines that keep it."""

import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import yaml

from orchestrator.errors import CannotTell, Refused
from orchestrator.fleet.model import Inventory, Router
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.routers.comparison import RouterComparison, RouterDifference
from orchestrator.wording import some

_INVENTORY_NAMES = {
    "--port": "dsv4_router_port",
    "--api-key": "dsv4_router_api_key",
    "User": "dsv4_router_user",
    "python": "dsv4_router_python",
}
_MAPPINGS = {"flag": "dsv4_router_flags", "variable": "dsv4_router_env", "directive": "dsv4_router_service"}


def refuse_losses(router: Router, inventory: Inventory, comparison: RouterComparison, replace_unread: bool) -> None:
    losses = [each for each in comparison.differences if not _is_meant(each, router, inventory, comparison)]
    advice = list(_advice(losses, router, inventory))
    if comparison.doubts and not replace_unread:
        reasons = "".join(f"\n       {doubt}" for doubt in list(dict.fromkeys(comparison.doubts))[:5])
        way_on = [
            "read it yourself, and declare what matters in dsv4_router_flags, dsv4_router_env and dsv4_router_service",
            "then: dsv4ops provision --replace-unread",
        ]
        message = f"{router.host}: cannot tell all that the router has now, so a new unit might lose some{reasons}"
        raise CannotTell(message, "\n".join([*way_on, *advice]))
    if losses:
        names = some([each.name for each in losses], 8)
        raise Refused(f"{router.host}: the new unit would lose or change the router's {names}", "\n".join(advice))


def told(difference: RouterDifference) -> str:
    """One line for the summary: a diff does not show what a script or a variable held."""
    now = " ".join(difference.now)
    if difference.new is None:
        return f"the router loses {difference.name} {now}".rstrip()
    new = difference.new[-1:] if difference.kind == "directive" else difference.new
    return f"the router's {difference.name} changes from {now or 'no value'} to {' '.join(new) or 'no value'}"


def _is_meant(difference: RouterDifference, router: Router, inventory: Inventory, comparison: RouterComparison) -> bool:
    """dsv4_user and dsv4_address do not count: they are mostly set for the workers."""
    settings, name = router.settings, difference.name
    given = settings.model_fields_set
    if name in settings.router_drop:
        return True
    match difference.kind:
        case "flag":
            is_own = {"--port": "router_port" in given, "--api-key": bool(settings.router_api_key)}
            return name in settings.router_flags or is_own.get(name, False)
        case "variable":
            return name in settings.router_env
        case "directive":
            return name in settings.router_service
        case "user":
            return "router_user" in given
        case "python":
            return bool({"router_python", "router_package"} & given)
        case "worker":
            if comparison.was_provisioned:
                return True
            return any(
                worker.member.role != difference.now[0] or "bootstrap_port" in worker.settings.model_fields_set
                for worker in inventory.workers
                if worker.url == name
            )


def _advice(losses: Sequence[RouterDifference], router: Router, inventory: Inventory) -> Iterator[str]:
    if lines := _inventory_lines([each for each in losses if each.kind != "worker"]):
        yield f"to keep what it has, set these for {router.host}, adding to any mapping that the inventory has already:"
        yield from (f"  {line}" for line in lines)
        if any(PLACEHOLDER in line for line in lines):
            yield f"put the real value in place of each {PLACEHOLDER}, in Ansible Vault"
    for loss in losses:
        if loss.kind == "worker":
            yield _keeping_worker(loss, inventory)
    if losses:
        yield f"to go without some of it, name that in dsv4_router_drop: {json.dumps([each.name for each in losses])}"


def _keeping_worker(loss: RouterDifference, inventory: Inventory) -> str:
    kind, *bootstrap = loss.now
    role = "unified" if kind == "regular" else kind
    lines = [f"dsv4_bootstrap_port: {port}" for port in bootstrap]
    for worker in inventory.workers:
        if worker.url == loss.name:
            return f"to keep the bootstrap port of {loss.name}, set for {worker.host}: {', '.join(lines)}"
    address, _, port = urlsplit(loss.name).netloc.rpartition(":")
    lines = [f"dsv4_address: {_scalar(address.strip('[]'))}", f"dsv4_port: {port}", *lines]
    return f"to keep {loss.name}, declare a {role} worker with {', '.join(lines)}"


def _inventory_lines(losses: Sequence[RouterDifference]) -> list[str]:
    lines = []
    mappings: dict[str, list[str]] = {}
    for loss in losses:
        if loss.name in _INVENTORY_NAMES and loss.kind != "variable":
            lines.append(f"{_INVENTORY_NAMES[loss.name]}: {_value(loss.now)}")
        else:
            entry = f"  {_scalar(loss.name.removeprefix('--'))}: {_value(loss.now)}"
            mappings.setdefault(_MAPPINGS[loss.kind], []).append(entry)
    for variable, entries in mappings.items():
        lines += [f"{variable}:", *entries]
    return lines


def _value(values: Sequence[str]) -> str:
    if not values:
        return "true"
    text = _scalar(values[0]) if len(values) == 1 else json.dumps(values, ensure_ascii=False)
    # Ansible would evaluate it.
    return f"!unsafe {text}" if any(re.search(r"\{[{%#]", value) for value in values) else text


def _scalar(text: str) -> str:
    """Bare only if YAML reads it back as it is."""
    is_bare = re.fullmatch(r"[A-Za-z/][\w./-]*|\d+(\.\d+){3}|0|[1-9]\d*", text) and str(yaml.safe_load(text)) == text
    return text if is_bare and text not in ("True", "False") else json.dumps(text, ensure_ascii=False)
