"""dsv4ops encode: the reference prompt for a request."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.errors import BadInput

app = group("")


class Checkpoint(StrEnum):
    PREVIEW = "preview"
    JULY = "0731"
    V41 = "v4.1"


@app.command()
@command
def encode(
    request: Annotated[
        Path, typer.Argument(metavar="REQUEST.json", help="A saved request, or a case file with one case; - for stdin.")
    ],
    checkpoint: Annotated[
        Checkpoint, typer.Option(help="The checkpoint's revision, which decides the effort text and the markup.")
    ] = Checkpoint.PREVIEW,
) -> None:
    """Print the reference prompt for a Chat Completions, Messages or Responses request, offline."""
    from orchestrator.encoding import NoReference, load_request, render

    path = Path("/dev/stdin") if str(request) == "-" else request
    try:
        prompt = render(load_request(path), checkpoint.value)
    except NoReference as error:
        raise BadInput(f"{request}: {error.message}") from error
    # Byte for byte into a file or a pipe; on a terminal a saved request must not be able to drive it.
    if sys.stdout.isatty():
        output.say(prompt)
    else:
        sys.stdout.buffer.write(prompt.encode())
        sys.stdout.buffer.flush()
