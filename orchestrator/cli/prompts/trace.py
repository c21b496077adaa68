"""dsv4ops trace: what did the model see?"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, Limit, Yes
from orchestrator.cli.prompts.encode import Checkpoint
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.remote.logs.join import Search

app = group("")
_LONGEST_CAPTURE = 24 * 3600


def _option(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@app.command()
@command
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
        Checkpoint | None, typer.Option(help="The checkpoint's revision. Default: the worker's, or preview.")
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
    from orchestrator.fleet.model import names
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.trace import search
    from orchestrator.trace.capture import capture as captured

    wanted = _search(phrase, rid, since, until, summary, most or (2000 if summary else 20))
    seconds = None if capture is None else _span(capture, wanted, bool(files))
    if tokenizer and not tokenizer.is_file():
        raise BadInput(f"--tokenizer: {tokenizer} is not a file", "it is tokenizer.json in the checkpoint's folder")
    if files and limit:
        raise BadInput("--limit chooses hosts, and --file reads none")
    if save and any(save.exists() and file.exists() and os.path.samefile(save, file) for file in files or ()):
        raise BadInput(f"--save would write over the log {save}")
    given = search.Given(checkpoint and checkpoint.value, tokenizer)
    with Sessions() as sessions:
        if files:
            places = search.in_files(files, wanted)
        else:
            workers = workspace.open_inventory(inventory, limit).chosen
            if not workers:
                raise BadInput("no worker is chosen, and only workers log requests", "widen --limit")
            if seconds:
                output.consent(f"Log every user's prompts and replies on {names(workers)} for up to {capture}?", yes)
                found = captured(sessions, workers, wanted, seconds, output.progress)
            else:
                found = search.on_workers(sessions, dict.fromkeys(workers, wanted), timeout)
            places = search.with_references(sessions, found)
        result = search.judged(places, given, wanted.most)
    return trace_view.show(result, trace_view.View(summary, full, as_json, save, inventory, bool(seconds)))


def _search(
    phrase: str | None, rid: str | None, since: str | None, until: str | None, summary: bool, most: int
) -> "Search":
    from orchestrator.remote.logs.join import Search
    from orchestrator.remote.logs.times import moment
    from orchestrator.remote.problems import Problem

    if any(text is not None and not text.strip() for text in (phrase, rid)):
        raise BadInput("the phrase or the rid is empty")
    if phrase is None and rid is None and not summary:
        raise BadInput("there is nothing to look for", "give a phrase from the conversation, --rid ID, or --summary")
    bounds = []
    for option, text in (("--since", since), ("--until", until)):
        try:
            bounds += [] if text is None else [moment(text)]
        except Problem as problem:
            hint = 'write it as for journalctl: -2h, "30 min ago", yesterday, "2026-05-01 14:00"'
            raise BadInput(f"{option}: {problem}", hint) from problem
    if bounds != sorted(bounds):
        raise BadInput("--since is later than --until")
    return Search(phrase, rid, since, until, most)


def _span(capture: str, wanted: "Search", has_files: bool) -> float:
    from orchestrator.remote.logs.times import duration

    seconds = duration(capture)
    if seconds is None or not 1 <= seconds <= _LONGEST_CAPTURE:
        raise BadInput(f'--capture: "{capture}" is not a time span from 1s to 24h', "write it as 90s, 10m or 1h")
    if has_files or wanted.since or wanted.until:
        raise BadInput("--capture waits for new requests, so it goes with none of --file, --since and --until")
    if not (wanted.phrase or wanted.rid):
        raise BadInput("--capture needs a phrase or a rid to wait for")
    return seconds
