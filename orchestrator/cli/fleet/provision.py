"""dsv4ops provision: the way in from bare hosts, and a unit for the router."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, StackName, Yes

if TYPE_CHECKING:
    from orchestrator.provision.undo import ProvisionUndo
    from orchestrator.provision.work import Work

app = group("")


@app.command()
@command
@with_heartbeat("provisioning")
def provision(
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Put back the router's files that the last provision replaced.")
    ] = False,
    replace_unread: Annotated[
        bool, typer.Option("--replace-unread", help="Replace a router's unit even if not all of it could be read.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Make bare hosts ready: the service's user, a runtime or an image, and the router's unit."""
    from orchestrator.fleet.model import nodes_of
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.provision.undo import plan_undo
    from orchestrator.provision.work import plan_work

    say = output.progress if as_json else output.say
    declared = workspace.open_inventory(inventory, limit, stack)

    work: Work | ProvisionUndo
    with Sessions() as sessions:
        if undo:
            work = plan_undo(declared, sessions)
            unchanged, question = "there is no provision to undo", "Put them back?"
            done = "done; the router uses these files from its next start"
        else:
            source = cache(lambda: workspace.release_source(declared, stack))
            # A base that is an image cannot be read before that is pulled.
            version = "" if all(node.settings.image for node in nodes_of(declared.workers)) else source().base_version
            pins = workspace.pinned_images(stack or declared.stack)
            work = plan_work(declared, sessions, version, lambda on: source().build(on, ()), replace_unread, pins)
            unchanged, question = "every host is ready", "Provision?"
            done = "done; next: dsv4ops rollout --canary"

        say("\n".join(work.summary) or f"unchanged: {unchanged}")
        for host, change in work.diffs:
            say(f"\n{host}:\n{change.diff}")
        if work.summary and not dry_run:
            output.consent(question, yes)
            for warning in work.carry_out():
                say(f"warning: {warning}; run dsv4ops record")
            if work.diffs and not undo:
                say("the earlier files are kept; dsv4ops provision --undo puts them back")
            say(done)
    if as_json:
        diffs = [{"host": host, "path": change.path, "diff": change.diff} for host, change in work.diffs]
        output.emit_json({"changes": work.summary, "applied": bool(work.summary) and not dry_run, "diffs": diffs})
