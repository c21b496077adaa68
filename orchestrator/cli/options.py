"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import completion

InventoryName = Annotated[
    str | None,
    typer.Option(
        "-i",
        "--inventory",
        envvar="DSV4OPS_INVENTORY",
        metavar="NAME|PATH",
        help="A name under inventories/, or a path. Not needed if there is only one.",
        autocompletion=completion.inventories,
    ),
]
StackName = Annotated[
    str | None,
    typer.Option(
        "--stack",
        metavar="NAME",
        help="A name under patches/. Default: the inventory's, or the only one.",
        autocompletion=completion.stacks,
    ),
]
Limit = Annotated[
    str | None,
    typer.Option(
        "--limit", metavar="PATTERN", help="Only hosts matching an Ansible pattern.", autocompletion=completion.hosts
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
EveryGate = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show all of each gate's evidence, each time that it runs.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for consent.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
With = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="PATCH", help="Turn a patch on for this command.", autocompletion=completion.patches
    ),
]
Without = Annotated[
    list[str] | None,
    typer.Option(
        "--without", metavar="PATCH", help="Turn a patch off for this command.", autocompletion=completion.patches
    ),
]
AllowDowntime = Annotated[bool, typer.Option("--allow-downtime", help="Go ahead even if service has a gap.")]
CutRequests = Annotated[
    bool, typer.Option("--cut-requests", help="Cut requests that outlast dsv4_drain_timeout, and go on.")
]
WorkerNames = Annotated[
    list[str],
    typer.Argument(
        metavar="WORKER...", help="A host, or HOST/ROLE.", show_default=False, autocompletion=completion.hosts
    ),
]
Logins = Annotated[
    list[str] | None,
    typer.Argument(metavar="[USER@HOST]...", help="Look for servers there, with no inventory.", show_default=False),
]
SshConfig = Annotated[
    Path | None, typer.Option("-F", "--ssh-config", metavar="FILE", help="For USER@HOST, in place of ~/.ssh/config.")
]
