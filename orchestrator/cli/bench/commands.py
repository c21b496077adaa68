"""dsv4ops bench."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AllowDowntime, AsJson, DryRun, InventoryName, Limit, StackName, With, Without, Yes
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bench.bench import BenchPlan
    from orchestrator.bench.results import BenchResult

app = group("")
_EXITS = {"wrong": Exit.NO, "unverified": Exit.UNKNOWN}


@app.command()
@command
@with_heartbeat("reading the fleet, and building the release")
def bench(
    with_: With = None,
    without: Without = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="N,N", help="Prompt lengths, in tokens. Default: 1024,8192,32768, if they fit."),
    ] = None,
    concurrency: Annotated[str, typer.Option(metavar="N,N", help="Requests at once.")] = "1,8",
    rounds: Annotated[int, typer.Option(min=5, metavar="N", help="Of each load, in each phase.")] = 10,
    new_tokens: Annotated[int, typer.Option(min=8, metavar="N", help="In each reply.")] = 64,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained page, with plots.")] = None,
    allow_downtime: AllowDowntime = False,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Time a candidate against what runs, on spare workers, and restore them."""
    from orchestrator.bench import reports
    from orchestrator.bench.bench import plan_bench, run_bench
    from orchestrator.bench.workloads import BenchOptions
    from orchestrator.cli.progress import Display
    from orchestrator.userfiles import write_atomic

    contexts = _numbers("--context", context) if context is not None else []
    options = BenchOptions(contexts, _numbers("--concurrency", concurrency), rounds, new_tokens, allow_downtime)
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise BadInput(f"--html: cannot write {html}", "name a file in a folder that exists")
    declared = workspace.open_inventory(inventory, limit, stack)
    declared.require_workers(limit)
    source = workspace.release_source(declared, stack, with_ or (), without or (), output.progress)
    with workspace.connect(declared) as fleet, Display().shown() as display:
        plan = plan_bench(fleet, source, options)
        _show_plan(plan, has_router=bool(declared.routers))
        if dry_run:
            if as_json:
                output.emit_json(
                    {"verdict": "planned", "differences": plan.differences, "notes": plan.notes, "rows": []}
                )
            return Exit.OK
        result = run_bench(fleet, plan, display, lambda: output.consent("Bench?", yes))
    if as_json:
        output.emit_json(reports.as_json(result))
    else:
        _show(result)
    if html:
        write_atomic(html, reports.as_html(result))
    return _EXITS.get(result.verdict, Exit.OK)


def _numbers(option: str, text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[1-9][0-9]{0,7}", word) for word in words):
        raise BadInput(f'{option}: "{text}" is not a list of whole numbers above 0', "write them like 1024,8192")
    return sorted(set(map(int, words)))


def _show_plan(plan: "BenchPlan", has_router: bool) -> None:
    output.progress(f"the candidate is release {plan.plan.release.id}, and differs from what runs in:")
    for line in plan.differences or ["nothing, so this shows the noise of the measurement"]:
        output.progress(f"  {line}")
    where = "out of the router until the end" if has_router else "with no router, clients get the candidate"
    output.progress(f"it uses {' and '.join(map(str, plan.groups))} ({where}), and restarts {plan.trial} twice")
    output.progress(f"loads: {'; '.join(map(str, plan.workloads))}")
    for note in plan.notes:
        output.progress(f"note: {note}")


def _show(result: "BenchResult") -> None:
    from orchestrator.bench import reports

    output.table(reports.HEADINGS, [reports.cells(row) for row in result.rows])
    for line in (reports.LEGEND, result.method, *(f"note: {note}" for note in result.notes)):
        output.say(line)
    evidence = result.outputs.evidence if result.outputs.blocks else result.outputs.evidence.partition("\n")[0]
    output.say(f"outputs: {result.outputs.verdict}: {evidence}")
    output.say(result.summary, "red" if result.outputs.blocks else None)
