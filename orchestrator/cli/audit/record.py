"""dsv4ops record."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, Yes
from orchestrator.wording import count, some

if TYPE_CHECKING:
    from orchestrator.audit.acceptance import Acceptance
    from orchestrator.fleet.recording import Recorded

app = group("")


@app.command()
@command
@with_heartbeat("reading the fleet")
def record(
    inventory: InventoryName = None,
    limit: Limit = None,
    deep: Annotated[bool, typer.Option("--deep", help="Hash weights and large libraries whole.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Record the runtime, the model and the unit of each worker and router, for the audit to compare with.

    It accepts what has changed since the last record, and restarts nothing.
    """
    from orchestrator.audit.acceptance import plan_acceptance
    from orchestrator.audit.finding import where
    from orchestrator.audit.reports.machine import finding_as_json
    from orchestrator.fleet.recording import failures

    say = output.progress if as_json else output.say
    declared = workspace.open_inventory(inventory, limit)
    with workspace.connect(declared) as fleet:
        acceptance = plan_acceptance(fleet, deep)
        show_changes(acceptance, say)
        if any(change.check == "code" for change in acceptance.changes):
            say(
                "a worker that started before a change has not loaded it, and the audit warns of that until it restarts"
            )
        if acceptance.changes and not dry_run:
            output.consent("Accept these changes?", yes)
        recorded = {} if dry_run else acceptance.carry_out(deep)
    say("nothing was recorded" if dry_run else told(recorded))
    problems = list(failures(recorded))
    for problem in problems:
        output.error(problem)
    if as_json:
        taken = {where(place): files for place, files in recorded.items() if isinstance(files, int)}
        output.emit_json(
            {
                "changes": list(map(finding_as_json, acceptance.changes)),
                "recorded": [{"host": host, "role": role, "files": files} for (host, role), files in taken.items()],
                "problems": problems,
            }
        )
    return Exit.UNKNOWN if problems else Exit.OK


def show_changes(acceptance: "Acceptance", say: Callable[[str], None]) -> None:
    from orchestrator.audit.reports.grouping import grouped

    if acceptance.changes:
        say("changed since the last record:")
    for finding, places in grouped(acceptance.changes):
        say(f"  {places}: {finding.message}" + (f", in {finding.source}" if finding.source else ""))


def told(recorded: "Recorded") -> str:
    from orchestrator.fleet.recording import name_of

    taken = {name_of(place): files for place, files in recorded.items() if isinstance(files, int)}
    return (
        f"recorded {count(sum(taken.values()), 'file')}, on {some(list(taken), 8)}" if taken else "nothing was recorded"
    )
