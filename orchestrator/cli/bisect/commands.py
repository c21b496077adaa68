"""`dsv4ops bisect`, with a command or a gate as the test."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.bisect import by_hand
from orchestrator.cli.bisect.options import (
    Broken,
    Flaky,
    Good,
    Local,
    OnBroken,
    Relaunch,
    check_relaunch,
    confirm_trials,
    open_ends,
    reservations_on,
)
from orchestrator.cli.cases import encoding_case, encoding_cases, saved_requests
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AllowDowntime, AsJson, DryRun, InventoryName, Limit, StackName, Yes
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.encoding import Case
    from orchestrator.fleet.model import Inventory

app = group("Find the patch, or the set of patches, that causes a regression.")
app.add_typer(by_hand.app)


class OnTimeout(StrEnum):
    ABORT = "abort"
    SKIP = "skip"
    BAD = "bad"


def _unless_subcommand(run: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(run)
    def callback(context: typer.Context, **options: Any) -> None:
        if (name := context.invoked_subcommand) is None:
            return run(context=context, **options)
        if any((source := context.get_parameter_source(each)) and source.name == "COMMANDLINE" for each in options):
            context.fail(f'options go after "{name}"')
        return None

    return callback


@app.callback(invoke_without_command=True)
@_unless_subcommand
@command
@with_heartbeat("bisecting")
def bisect(
    context: typer.Context,
    run: Annotated[
        str | None, typer.Option(metavar="CMD", help="A shell line: 0 is good, 125 skip, 128 and up abort, else bad.")
    ] = None,
    gate: Annotated[str | None, typer.Option(metavar="NAME", help="A rollout gate, against the good end.")] = None,
    case: Annotated[str | None, typer.Option(metavar="NAME", help="The encoding gate, on this one case.")] = None,
    request: Annotated[
        Path | None, typer.Option(metavar="REQUEST.json", help="The encoding gate, or replay, on this saved request.")
    ] = None,
    good: Good = None,
    local: Local = False,
    flaky: Flaky = False,
    relaunch: Relaunch = False,
    parallel: Annotated[int, typer.Option(min=1, metavar="N", help="Use this many spare pairs at once.")] = 1,
    timeout: Annotated[
        float | None, typer.Option(min=0.01, metavar="SECONDS", help="For one run of CMD. Default: dsv4_gate_timeout.")
    ] = None,
    on_timeout: Annotated[OnTimeout, typer.Option(help="What it means if CMD hangs.")] = OnTimeout.ABORT,
    on_broken: Broken = OnBroken.SKIP,
    allow_downtime: AllowDowntime = False,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    from orchestrator.bisect.automatic import AutomaticBisect
    from orchestrator.bisect.trials.script import Script
    from orchestrator.cli.bisect import view
    from orchestrator.fleet.settings import Settings
    from orchestrator.gates.registry import Suite

    gate = gate or ("encoding" if case or request else None)
    if (run is None) == (gate is None):
        raise BadInput("give one test: --run CMD or --gate NAME", "to judge by hand: dsv4ops bisect start")
    if local and (gate or parallel > 1):
        raise BadInput(f"{'a gate' if gate else '--parallel'} needs workers, and --local has none")
    if gate and (timeout or on_timeout is not OnTimeout.ABORT):
        raise BadInput("--timeout and --on-timeout are for --run", "a gate's limit is dsv4_gate_timeout")

    suite = Suite(_cases(gate, case, request))
    check_relaunch(relaunch, flaky, local)
    releases, declared = open_ends(local, inventory, stack, limit, good)
    settings = declared.chosen[0].settings if declared else Settings.model_validate({})
    test = gate or Script(run or "", timeout or settings.gate_timeout, on_timeout.value)
    search = AutomaticBisect.open(Path.cwd(), releases, declared, test, suite, on_broken.value, flaky, relaunch)
    state = search.journal.state
    view.Commentary(output.progress).begin(state)

    if dry_run:
        _show_spares(declared, releases, parallel, allow_downtime)
        return view.report(state, state.next_step(), as_json)
    if declared is None:
        return view.report(state, search.run_locally(view.Commentary(output.progress)), as_json)
    with reservations_on(declared, allow_downtime) as reservations:
        commentary = view.Commentary(reservations.progress.step)
        end = search.run_on(reservations, parallel, functools.partial(confirm_trials, declared, yes), commentary)
    return view.report(state, end, as_json)


def _cases(gate: str | None, case: str | None, request: Path | None) -> "Sequence[Case]":
    from orchestrator.encoding.cases import load_case
    from orchestrator.gates.registry import Suite

    if (case or request) and (gate not in ("encoding", "replay") or (case and request)):
        raise BadInput("--case and --request each choose what encoding or replay tests", "give one, and no other gate")
    if request:
        return [replace(load_case(request), name=request.stem, rule="custom", oracle="either", synthetic=False)]
    if case:
        # A copy, since replay passes over the shipped cases.
        return [replace(encoding_case(case))]
    if gate == "replay":
        if not (saved := saved_requests()):
            raise BadInput("--gate replay has no request to replay", "give --request FILE, or put some in cases/")
        return saved
    needs_cases = any(each.name == gate and "encoding" in each.observes for each in Suite().gates)
    return encoding_cases() if needs_cases else ()


def _show_spares(inventory: "Inventory | None", releases: "TrialReleases", count: int, allow_downtime: bool) -> None:
    from orchestrator.bisect.trials.spares import find_spares

    if inventory:
        with workspace.connect(inventory) as fleet:
            for spare in find_spares(fleet, releases, count, allow_downtime).groups:
                output.progress(f"would take {spare} out of service")
