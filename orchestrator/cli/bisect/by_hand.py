"""`dsv4ops bisect start`, `good`, `bad`, `skip`, `forward`, `log` and `reset`."""

import shlex
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.bisect.options import BisectSetup, Broken, Flaky, Good, Local, OnBroken, open_setting
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, Limit, StackName, Yes
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bisect.driver import TrialResult
    from orchestrator.bisect.journal import Journal
    from orchestrator.bisect.search.space import TrialVerdict
    from orchestrator.fleet.store.record import Run

app = group("")
_THEN = "then: dsv4ops bisect good, bad or skip"


@app.command()
@command
def start(
    good: Good = None,
    local: Local = False,
    flaky: Flaky = False,
    on_broken: Broken = OnBroken.SKIP,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Begin a bisect in which you judge each trial."""
    from orchestrator.bisect.journal import Method, open_journal
    from orchestrator.cli.bisect.view import Commentary

    setting = open_setting(local, inventory, stack, limit, good)
    method = Method(inventory=setting.inventory_path, on_broken=on_broken.value)
    journal = open_journal(Path.cwd(), setting.releases.scope, method, flaky)
    Commentary(output.progress).begin(journal.state)
    return _advance(setting, journal, None, yes, as_json)


def _verdict_command(verdict: "TrialVerdict") -> Callable[..., None]:
    @command
    def judge(
        note: Annotated[str, typer.Option(metavar="TEXT", help="What you saw, for the log.")] = "",
        yes: Yes = False,
        as_json: AsJson = False,
    ) -> Exit:
        from orchestrator.bisect.driver import TrialResult
        from orchestrator.bisect.journal import by_hand

        journal = by_hand(Path.cwd())
        scope, inventory = journal.state.scope, journal.state.method.inventory
        setting = open_setting(inventory is None, inventory, scope.stack, None, scope.good_release)
        if setting.releases.scope.key != scope.key:
            hint = "undo the change, or begin anew after: dsv4ops bisect reset"
            raise BadInput(f"the patches of {scope.stack} changed since this bisect began", hint)
        return _advance(setting, journal, TrialResult(verdict, note), yes, as_json)

    return judge


app.command("good", help="The present trial is free of the regression.")(_verdict_command("good"))
app.command("bad", help="The present trial has the regression.")(_verdict_command("bad"))
app.command("skip", help="The present trial cannot be tested.")(_verdict_command("skip"))


def _advance(setting: BisectSetup, journal: "Journal", given: "TrialResult | None", yes: bool, as_json: bool) -> Exit:
    from orchestrator.bisect import byhand
    from orchestrator.bisect.search.space import Conclusion
    from orchestrator.bisect.trials import local
    from orchestrator.bisect.trials.on_fleet import Loader
    from orchestrator.cli.bisect import view

    state, variables = journal.state, {}
    if setting.inventory is None:
        commentary = view.Commentary(output.progress)
        step = byhand.advance(journal, given, local.LocalLoader(state, setting.releases).ready, commentary)
        variables = {} if isinstance(step, Conclusion) else local.variables(step)
        where = "is built. To test it:"
    else:
        with setting.borrowed(journal, 1, yes) as loan:
            commentary = view.Commentary(loan.fleet.progress.step)
            step = byhand.advance(journal, given, Loader(state, setting.releases, loan).ready, commentary)
            loan.keep = not isinstance(step, Conclusion)
        where = f"runs on {loan.pairs[0]}, out of the router. To reach it: dsv4ops bisect forward"
    if isinstance(step, Conclusion):
        return view.report(state, step, as_json)
    if as_json:
        described = view.as_json_object(state, state.next_step())
        output.emit_json({**described, "release": step.id, "env": variables})
    else:
        on = ", ".join(patch.name for patch in step.patches) or "no patch"
        output.progress(f"trial {len(state.trials) + 1} (release {step.id}, with {on}) {where}")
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
    from orchestrator.bisect.journal import by_hand
    from orchestrator.bisect.trials.reservation import Lender, pairs_of
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.gates import measurements
    from orchestrator.gates.builtin import command as commands
    from orchestrator.probes.probe import Probe

    state = by_hand(Path.cwd()).state
    if state.method.inventory is None:
        raise BadInput("this bisect is --local, and has no pair")
    fleet = workspace.open_inventory(state.method.inventory, None, state.scope.stack)
    with Sessions() as sessions:
        run = Lender(fleet, sessions, Display()).unfinished()
        if run is None or run.id != state.run:
            raise BadInput("this bisect's pair was restored", "dsv4ops bisect skip takes one out again")
        probe = Probe(sessions, pairs_of(run, fleet)[0])
        model = measurements.measure(probe, (), ()).model
        with commands.forwarded(probe, model) as url:
            _export(commands.client_variables(url, model))
            output.progress(f"forwarding to {probe.pair}, for this trial and the next ones; Ctrl-C ends it")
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
def reset(inventory: InventoryName = None, yes: Yes = False) -> None:
    """Restore the pairs that a bisect left out of the router, and forget its verdicts."""
    from orchestrator.bisect import journal
    from orchestrator.bisect.trials.reservation import Lender
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.transport.ssh import Sessions

    states = journal.saved_states(Path.cwd())
    named = {state.method.inventory for state in states if state.run}
    fleets = [workspace.optional_inventory(name) for name in ([inventory] if inventory or not states else named)]

    def confirm(run: "Run") -> None:
        if all(state.run != run.id for state in states):
            output.consent(f"End bisect {run.id}, by {run.owner}?", yes)

    for fleet in filter(None, fleets):
        with Sessions() as sessions, Display().shown() as display:
            Lender(fleet, sessions, display).reset(confirm)
    output.say("the saved verdicts are forgotten" if journal.forget(Path.cwd()) else "no verdicts were saved here")
