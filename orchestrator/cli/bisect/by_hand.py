"""`dsv4ops bisect start`, `good`, `bad`, `skip`, `forward`, `log` and `reset`."""

import shlex
import signal
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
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
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AllowDowntime, AsJson, InventoryName, Limit, StackName, Yes
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bisect.byhand import BisectByHand
    from orchestrator.bisect.driver import TrialResult
    from orchestrator.bisect.search.space import TrialVerdict
    from orchestrator.fleet.model import Inventory
    from orchestrator.fleet.store.record import Run

app = group("")
_THEN = "then: dsv4ops bisect good, bad or skip"


@app.command()
@command
@with_heartbeat("bisecting")
def start(
    good: Good = None,
    local: Local = False,
    flaky: Flaky = False,
    relaunch: Relaunch = False,
    on_broken: Broken = OnBroken.SKIP,
    allow_downtime: AllowDowntime = False,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Begin a bisect in which you judge each trial."""
    from orchestrator.bisect.byhand import BisectByHand
    from orchestrator.bisect.journal import Method, open_journal
    from orchestrator.cli.bisect.view import Commentary

    check_relaunch(relaunch, flaky, local)
    releases, declared = open_ends(local, inventory, stack, limit, good)
    method = Method(inventory=str(declared.path.absolute()) if declared else None, on_broken=on_broken.value)
    journal = open_journal(Path.cwd(), releases.scope, method, flaky, relaunch)
    Commentary(output.progress).begin(journal.state)
    return _advance(BisectByHand(releases, journal), declared, None, allow_downtime, yes, as_json)


def _verdict_command(verdict: "TrialVerdict") -> Callable[..., None]:
    @command
    @with_heartbeat("bisecting")
    def judge(
        note: Annotated[str, typer.Option(metavar="TEXT", help="What you saw, for the log.")] = "",
        allow_downtime: AllowDowntime = False,
        yes: Yes = False,
        as_json: AsJson = False,
    ) -> Exit:
        from orchestrator.bisect.byhand import BisectByHand
        from orchestrator.bisect.driver import TrialResult
        from orchestrator.bisect.journal import by_hand

        journal = by_hand(Path.cwd())
        scope, inventory = journal.state.scope, journal.state.method.inventory
        good = scope.good_rollout or scope.good_release
        releases, declared = open_ends(inventory is None, inventory, scope.stack, None, good, bool(scope.settings))
        return _advance(
            BisectByHand(releases, journal), declared, TrialResult(verdict, note), allow_downtime, yes, as_json
        )

    return judge


app.command("good", help="The present trial is free of the regression.")(_verdict_command("good"))
app.command("bad", help="The present trial has the regression.")(_verdict_command("bad"))
app.command("skip", help="The present trial cannot be tested.")(_verdict_command("skip"))


def _advance(
    search: "BisectByHand",
    inventory: "Inventory | None",
    given: "TrialResult | None",
    allow_downtime: bool,
    yes: bool,
    as_json: bool,
) -> Exit:
    from orchestrator.bisect.search.space import Conclusion
    from orchestrator.bisect.trials import local
    from orchestrator.cli.bisect import view

    state = search.journal.state
    if inventory is None:
        step = search.advance_locally(given, view.Commentary(output.progress))
    else:
        with reservations_on(inventory, allow_downtime) as reservations:
            commentary = view.Commentary(reservations.progress.step)
            step = search.advance_on(reservations, given, partial(confirm_trials, inventory, yes), commentary)
    if isinstance(step, Conclusion):
        return view.report(state, step, as_json)

    release = step.release
    variables = {} if step.group else local.variables(release)
    if as_json:
        output.emit_json({**view.as_json_object(state, state.next_step()), "release": release.id, "env": variables})
        return Exit.OK
    patches = ", ".join(patch.name for patch in release.patches) or "no patch"
    trial = f"trial {len(state.trials) + 1} (release {release.id}, with {patches})"
    if step.group:
        output.progress(f"{trial} runs on {step.group}. To reach it: dsv4ops bisect forward")
    else:
        output.progress(f"{trial} is built. To test it:")
    _export(variables)
    output.progress(_THEN)
    return Exit.OK


def _export(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        output.say(f"export {name}={shlex.quote(value)}")


@app.command()
@command
def forward() -> None:
    """Serve a loopback OpenAI endpoint for the pair that `bisect start` took, until Ctrl-C."""
    from orchestrator.bisect.byhand import reachable
    from orchestrator.bisect.journal import by_hand

    state = by_hand(Path.cwd()).state
    if state.method.inventory is None:
        raise BadInput("this bisect is --local, and has no pair")
    declared = workspace.open_inventory(state.method.inventory, None, state.scope.stack)
    with workspace.connect(declared) as fleet, reachable(fleet, state) as (group, variables):
        _export(variables)
        output.progress(f"forwarding to {group}, for this trial and the next ones; Ctrl-C ends it")
        signal.pause()


@app.command()
@command
def log(as_json: AsJson = False) -> None:
    """The trials of this workspace's latest bisect, and its answer if it has one."""
    from orchestrator.bisect.journal import latest
    from orchestrator.cli.bisect import view

    state = latest(Path.cwd()).state
    for number, trial in enumerate([] if as_json else state.trials, 1):
        output.say(f"trial {number}: {trial.verdict}  {trial.evidence}".rstrip())
    view.report(state, state.next_step(), as_json)


@app.command()
@command
@with_heartbeat("ending the bisect")
def reset(inventory: InventoryName = None, yes: Yes = False) -> None:
    """Restore the pairs that a bisect left out of the router, and forget its verdicts."""
    from orchestrator.bisect import journal

    states = journal.saved_states(Path.cwd())
    # With no saved bisect, it may be a colleague's that holds workers of this workspace's fleet.
    names = {inventory} if inventory or not states else {state.method.inventory for state in states if state.run}
    inventories = [workspace.optional_inventory(name) for name in names]

    def confirm(run: "Run") -> None:
        if all(state.run != run.id for state in states):
            output.consent(f"End bisect {run.id}, by {run.owner}?", yes)

    for declared in filter(None, inventories):
        with reservations_on(declared) as reservations:
            reservations.reset(confirm)
    output.say("the saved verdicts are forgotten" if journal.forget(Path.cwd()) else "no verdicts were saved here")
