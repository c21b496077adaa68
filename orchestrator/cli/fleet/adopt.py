"""dsv4ops adopt and dsv4ops provision: the two ways in, from a hand-run fleet and from bare hosts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, StackName, Yes

if TYPE_CHECKING:
    from orchestrator.adopt.handedits import HandEdits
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
    from orchestrator.adopt import varsfiles
    from orchestrator.adopt.describe import MAPPINGS, describe
    from orchestrator.adopt.handedits import find_edits
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.observe.gather import gather, require_all
    from orchestrator.userfiles import shown

    say = output.progress if as_json else output.say
    fleet = workspace.open_inventory(inventory, limit)
    with Sessions() as sessions:
        evidence = require_all(gather(sessions, fleet.chosen, ["env", "code"], fleet.routers))
        found = describe(evidence)
        edits = find_edits(evidence, sessions)
    shared = {name: value for name, value in found.shared.items() if name not in found.kept}
    if chosen := stack if edits.files else _stack_on(edits.base_version, fleet.stack):
        shared = {"dsv4_stack": chosen, **shared}
    files = [varsfiles.edit(fleet.path, "group_vars", "all", shared, MAPPINGS)]
    files += [varsfiles.edit(fleet.path, "host_vars", host, variables) for host, variables in found.by_host.items()]
    notes, patch = [*found.notes, *edits.notes], None
    for file in files if dry_run else ():
        say(f"# {shown(file.path)}\n{file.added}")
    if not dry_run:
        if replaced := [name for file in files for name in file.replaced]:
            say(f"this replaces {', '.join(replaced)}")
            output.consent("Replace them? A copy of the file is kept.", yes)
        patch = _save(edits, stack)
        for file in files:
            backup = file.save()
            say(f"wrote {shown(file.path)}" + (f"; the earlier text is in {backup.name}" if backup else ""))
    if edits.files:
        say(
            f"hand edits of SGLang {edits.base_version}: {', '.join(edits.files)}"
            + (f"\nwrote {shown(patch)}" if patch else "")
        )
    if any("<secret>" in file.added for file in files):
        notes.append(
            "secrets stayed on the hosts: replace each <secret> with its value, in Ansible Vault, before a rollout"
        )
    for note in notes:
        say(f"note: {note}")
    if as_json:
        written = [] if dry_run else [str(file.path) for file in files]
        output.emit_json({"files": written, "patch": patch and str(patch), "base": edits.base_version, "notes": notes})


def _stack_on(version: str, current: str | None) -> str | None:
    """A stack whose base is what the fleet runs, unless the inventory has chosen already."""
    from orchestrator.stack import open_stack

    names = [] if current else [path.parent.name for path in sorted(Path("patches").glob("*/stack.yaml"))]
    return next((name for name in names if str(open_stack(Path.cwd(), name).config.base) == f"sglang=={version}"), None)


def _save(edits: "HandEdits", stack: str) -> Path | None:
    from orchestrator.stack import add_edits

    if not edits.files:
        return None
    subject = f"Hand edits found on {', '.join(edits.hosts)}"
    return add_edits(Path.cwd(), stack, edits.base_version, None, "hand-edits", subject, edits.files)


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
    from orchestrator.fleet.store import store
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.provision.work import plan_work
    from orchestrator.stack import build_release, open_stack
    from orchestrator.stack.release.identity import identify

    say = output.progress if as_json else output.say
    fleet = workspace.open_inventory(inventory, limit, stack)
    opened = open_stack(Path.cwd(), stack or fleet.stack)

    def pins(platform: "Platform") -> tuple[str, ...]:
        return build_release(
            opened, platform=platform, builder=workspace.remote_builder(fleet), gpus=fleet.gpus
        ).base_requirements

    with Sessions() as sessions:
        work = plan_work(fleet, sessions, identify(opened).base_version, pins)
        say("\n".join(work.summary) or "unchanged: every host is ready")
        if work.summary and not dry_run:
            output.consent("Provision?", yes)
            with store.locked(fleet.routers, sessions, "provisioning"):
                work.carry_out(sessions)
            say("done; next: dsv4ops rollout --canary")
    if as_json:
        output.emit_json({"changes": work.summary, "applied": bool(work.summary) and not dry_run})
