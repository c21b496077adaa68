"""Checking what an operator asks of a rollout."""

from collections.abc import Sequence

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.gates.registry import CAPACITY, START, WAY_BACK, Suite


def overrides(gates: Sequence[str], reason: str | None) -> dict[str, str]:
    """For `RolloutOptions.accept`. An override goes on the record, so it needs a reason."""
    if bool(gates) != bool(reason and reason.strip()):
        raise BadInput("--accept and --reason go together")
    return dict.fromkeys(gates, reason or "")


def check_gates(options: RolloutOptions, inventory: Inventory, suite: Suite) -> None:
    own = inventory.own_gates
    if taken := own & {*suite.names, START, CAPACITY}:
        raise BadInput(f'dsv4_gate_commands: "{min(taken)}" is the name of a built-in gate')
    known = [*suite.names, *own, WAY_BACK]
    for gate in options.accept:
        if gate in (START, CAPACITY):
            raise BadInput(f'--accept: the gate "{gate}" cannot be overridden')
        if gate not in known:
            raise BadInput(f'--accept: there is no gate "{gate}"', did_you_mean(gate, known) or ", ".join(suite.names))


def require_router_for(options: RolloutOptions, inventory: Inventory) -> None:
    if options.hold and not inventory.routers:
        raise BadInput("--hold keeps the canary out of the router, and this fleet has none", "leave it out")


def check_start(options: RolloutOptions, inventory: Inventory, suite: Suite) -> None:
    if options.hold and not options.canary:
        raise BadInput("--hold needs --canary")
    require_router_for(options, inventory)
    if options.baseline and not options.canary:
        raise BadInput("--baseline needs --canary")
    inventory.require_workers(options.limit)
    check_gates(options, inventory, suite)
