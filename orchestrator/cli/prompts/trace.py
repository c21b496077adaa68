"""dsv4ops trace: what did the model see?"""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, Limit, Yes
from orchestrator.cli.prompts.encode import Checkpoint
from orchestrator.errors import BadInput

app = group("")


def _option(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@app.command()
@command
@with_heartbeat("tracing")
def trace(
    phrase: Annotated[
        str | None, typer.Argument(metavar="[PHRASE]", help="Words from the conversation, in any letter case.")
    ] = None,
    rid: Annotated[str | None, _option("ID", "A request's id, or the start of one.")] = None,
    since: Annotated[str | None, _option("TIME", 'As for journalctl: -2h, yesterday, "2026-05-01 14:00".')] = None,
    until: Annotated[str | None, _option("TIME", "As for journalctl.")] = None,
    files: Annotated[
        list[Path] | None, _option("LOG", "Read a saved log or a log folder, and no host; - for stdin.", "--file")
    ] = None,
    capture: Annotated[
        str | None, _option("SPAN", "Turn request logging on until a match comes, for at most this long: 10m.")
    ] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Group by conversation, and show repeats.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten text.")] = False,
    save: Annotated[Path | None, _option("PATH", "Write the newest match as a chat request, with mode 0600.")] = None,
    most: Annotated[
        int | None, typer.Option("--max", metavar="N", min=1, help="The newest N matches: 20, or 2000 with --summary.")
    ] = None,
    checkpoint: Annotated[
        Checkpoint | None, typer.Option(help="The checkpoint's revision. Default: the worker's; preview with --file.")
    ] = None,
    tokenizer: Annotated[Path | None, _option("FILE", "A tokenizer.json, to read the ids in a saved log.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="The deadline for each host.")] = 600,
    inventory: InventoryName = None,
    limit: Limit = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Find a conversation in the request logs, and say whether the model saw all of it."""
    from orchestrator.cli.prompts import trace_view
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.trace.query import TraceQuery, checked_search, checked_span
    from orchestrator.trace.search import Given
    from orchestrator.trace.tracing import trace_files, trace_workers

    if phrase is None and rid is None and not summary:
        raise BadInput("there is nothing to look for", "give a phrase from the conversation, --rid ID, or --summary")
    if most is None:
        most = 2000 if summary else 20
    search = checked_search(phrase, rid, since, until, most)
    span = None if capture is None else checked_span(capture, search, bool(files))
    given = Given(checkpoint.value if checkpoint else None, tokenizer)
    query = TraceQuery(search, given, span, save)
    if files and limit:
        raise BadInput("--limit chooses hosts, and --file reads none")

    if files:
        report = trace_files(query, files)
        remedies = workspace.remedies(lambda: workspace.stack_name(None, inventory), None, inventory)
    else:
        declared = workspace.open_inventory(inventory, limit)
        remedies = workspace.remedies(lambda: declared.stack, None, inventory)
        with Sessions() as sessions:
            report = trace_workers(
                query,
                sessions,
                declared.chosen,
                has_router=any(not router.takes_commands for router in declared.routers),
                timeout=timeout,
                consent=lambda question: output.consent(question, yes),
                tell=output.progress,
            )
    return trace_view.show(report, trace_view.View(summary, full, as_json, inventory, remedies))
