"""`dsv4ops bisect`, with a command or a gate as the test."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.bisect import by_hand
from orchestrator.cli.bisect.options import BisectSetup, Broken, Flaky, Good, Local, OnBroken, open_setting
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, StackName, Yes
from orchestrator.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from orchestrator.bisect.journal import Journal
    from orchestrator.bisect.search.space import Conclusion
    from orchestrator.bisect.trials.judges import Judge
    from orchestrator.bisect.trials.script import Script
    from orchestrator.encoding import Case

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
def bisect(
    context: typer.Context,
    run: Annotated[
        str | None, typer.Option(metavar="CMD", help="A shell line: 0 is good, 125 skip, 128 and up abort, else bad.")
    ] = None,
    gate: Annotated[str | None, typer.Option(metavar="NAME", help="A rollout gate, against the good end.")] = None,
    case: Annotated[str | None, typer.Option(metavar="NAME", help="The encoding gate, on this one case.")] = None,
    request: Annotated[
        Path | None, typer.Option(metavar="REQUEST.json", help="The encoding gate, on this saved request.")
    ] = None,
    good: Good = None,
    local: Local = False,
    flaky: Flaky = False,
    parallel: Annotated[int, typer.Option(min=1, metavar="N", help="Use this many spare pairs at once.")] = 1,
    timeout: Annotated[
        float | None, typer.Option(min=0.01, metavar="SECONDS", help="For one run of CMD. Default: dsv4_gate_timeout.")
    ] = None,
    on_timeout: Annotated[OnTimeout, typer.Option(help="What it means if CMD hangs.")] = OnTimeout.ABORT,
    on_broken: Broken = OnBroken.SKIP,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    from orchestrator.bisect.journal import Method, open_journal
    from orchestrator.bisect.trials.judges import BOOT_GATES, ScriptJudge, gate_judge, require_gate
    from orchestrator.bisect.trials.script import Script
    from orchestrator.cli.bisect import view
    from orchestrator.fleet.settings import Settings

    gate = gate or ("encoding" if case or request else None)
    if (run is None) == (gate is None):
        raise BadInput("give one test: --run CMD or --gate NAME", "to judge by hand: dsv4ops bisect start")
    if local and (gate or parallel > 1):
        raise BadInput(f"{'a gate' if gate else '--parallel'} needs workers, and --local has none")
    if gate and (timeout or on_timeout is not OnTimeout.ABORT):
        raise BadInput("--timeout and --on-timeout are for --run", "a gate's limit is dsv4_gate_timeout")
    cases = _cases(gate, case, request)
    setting = open_setting(local, inventory, stack, limit, good)
    settings = setting.inventory.chosen[0].settings if setting.inventory else Settings.model_validate({})
    script = Script(run or "", timeout or settings.gate_timeout, on_timeout.value)
    if gate and setting.inventory:
        require_gate(gate, setting.inventory)
    else:
        script.require_runnable()
    method = Method(
        inventory=setting.inventory_path,
        run=run,
        gate=gate,
        cases=hashlib.sha256(json.dumps([[each.name, each.request] for each in cases]).encode()).hexdigest(),
        on_broken="bad" if gate in BOOT_GATES else on_broken.value,
    )
    journal = open_journal(Path.cwd(), setting.releases.scope, method, flaky)
    view.Commentary(output.progress).begin(journal.state)
    if dry_run:
        _show_spares(setting, parallel)
        return view.report(journal.state, journal.state.next_step(), as_json)
    if local:
        end = _locally(setting, journal, script)
    else:
        judge = gate_judge(gate, journal.state, cases) if gate else ScriptJudge(script)
        end = _on_fleet(setting, journal, judge, parallel, yes)
    return view.report(journal.state, end, as_json)


def _cases(gate: str | None, case: str | None, request: Path | None) -> "Sequence[Case]":
    from orchestrator.encoding import Case, load_request

    if (case or request) and (gate != "encoding" or (case and request)):
        raise BadInput("--case and --request each choose what the encoding gate tests", "give one, and no other gate")
    if request:
        return [Case(request.stem, load_request(request))]
    known = {each.name: each for each in workspace.encoding_cases()} if gate == "encoding" else {}
    if case and case not in known:
        hint = did_you_mean(case, known) or "dsv4ops audit --only encoding names the cases that fail"
        raise BadInput(f'--case: there is no case "{case}"', hint)
    return [known[case]] if case else list(known.values())


def _show_spares(setting: BisectSetup, count: int) -> None:
    from orchestrator.bisect.trials.reservation import Lender
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.transport.ssh import Sessions

    if setting.inventory:
        with Sessions() as sessions:
            for pair in Lender(setting.inventory, sessions, Display()).spares(setting.releases, count).pairs:
                output.progress(f"would take {pair} out of the router")


def _locally(setting: BisectSetup, journal: "Journal", script: "Script") -> "Conclusion":
    from orchestrator.bisect.driver import drive
    from orchestrator.bisect.trials.local import LocalBench, LocalLoader
    from orchestrator.cli.bisect.view import Commentary
    from orchestrator.rollout.run import interrupts

    with interrupts.handled(interrupts.interrupt):
        bench = LocalBench(LocalLoader(journal.state, setting.releases), script)
        return drive(journal, bench, Commentary(output.progress))


def _on_fleet(setting: BisectSetup, journal: "Journal", judge: "Judge", count: int, yes: bool) -> "Conclusion":
    from orchestrator.bisect.driver import drive
    from orchestrator.bisect.trials.on_fleet import FleetBench, Loader
    from orchestrator.cli.bisect.view import Commentary

    with setting.borrowed(journal, count, yes) as loan:
        bench = FleetBench(Loader(journal.state, setting.releases, loan), judge)
        return drive(journal, bench, Commentary(loan.fleet.progress.step))
