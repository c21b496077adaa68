"""dsv4ops adopt: the way in from a hand-run fleet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, Yes

app = group("")


@app.command()
@command
@with_heartbeat("reading the fleet")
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
