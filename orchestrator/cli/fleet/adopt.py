"""dsv4ops adopt and dsv4ops provision: the two ways in, from a hand-run fleet and from bare hosts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, StackName, Yes

if TYPE_CHECKING:
    from orchestrator.stack import Platform

app = group("")


@app.command()
@command
def adopt(
    inventory: InventoryName = None,
    limit: Limit = None,
    stack: Annotated[str, typer.Option(metavar="NAME", help="The stack to create for hand edits, if any.")] = "adopted",
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Describe a hand-run fleet in the inventory's variables, and save its hand edits of SGLang as a patch."""
    from orchestrator.adopt.adoption import plan_adoption
    from orchestrator.userfiles import shown

    say = output.progress if as_json else output.say

    def confirm(replaced: Sequence[str]) -> None:
        say(f"this replaces {', '.join(replaced)}")
        output.consent("Replace them? A copy of the file is kept.", yes)

    with workspace.connect(workspace.open_inventory(inventory, limit)) as fleet:
        adoption = plan_adoption(fleet, Path.cwd(), stack)
    patch, written = (None, {}) if dry_run else adoption.save(confirm)

    for file in adoption.files if dry_run else ():
        say(f"# {shown(file.path)}\n{file.added}")
    for path, backup in written.items():
        say(f"wrote {shown(path)}" + (f"; the earlier text is in {backup.name}" if backup else ""))
    edits = adoption.edits
    if edits.files:
        say(f"hand edits of SGLang {edits.base_version}: {', '.join(edits.files)}")
    if patch:
        say(f"wrote {shown(patch)}")
    for note in adoption.notes:
        say(f"note: {note}")
    if as_json:
        output.emit_json(
            {
                "files": [str(path) for path in written],
                "patch": patch and str(patch),
                "base": edits.base_version,
                "notes": adoption.notes,
            }
        )


@app.command()
@command
def provision(
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Make bare hosts ready: the service's user, a runtime, and the router's unit."""
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.provision.work import plan_work

    say = output.progress if as_json else output.say
    declared = workspace.open_inventory(inventory, limit, stack)
    source = workspace.release_source(declared, stack)

    def pins(platform: "Platform") -> Sequence[str]:
        return source.build(platform, ()).base_requirements

    with Sessions() as sessions:
        work = plan_work(declared, sessions, source.base_version, pins)
        say("\n".join(work.summary) or "unchanged: every host is ready")
        if work.summary and not dry_run:
            output.consent("Provision?", yes)
            work.carry_out()
            say("done; next: dsv4ops rollout --canary")
    if as_json:
        output.emit_json({"changes": work.summary, "applied": bool(work.summary) and not dry_run})
