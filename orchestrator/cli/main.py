"""The dsv4ops command."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from orchestrator.cli.command import group

_GROUPS = ("patch", "bisect", "lab")
_COMMANDS = {
    "patch.commands": ("patch",),
    "bisect.commands": ("bisect",),
    "lab.commands": ("lab",),
    "stack.init": ("init",),
    "stack.build": ("build",),
    "fleet.adopt": ("adopt",),
    "fleet.provision": ("provision",),
    "rollout.commands": ("rollout", "promote", "rollback"),
    "bench.commands": ("bench",),
    "fleet.status": ("status", "history", "unlock"),
    "fleet.maintenance": ("drain", "admit", "restart"),
    "fleet.looking": ("logs", "diff"),
    "audit.commands": ("audit", "cron"),
    "audit.record": ("record",),
    "probes.verify": ("verify",),
    "prompts.encode": ("encode",),
    "prompts.trace": ("trace",),
    "lab.demo": ("demo",),
}
"""By the module that has them."""


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"dsv4ops {version('dsv4ops')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def make_app(word: str = "") -> typer.Typer:
    """If `word` is a command, only its module is loaded: Typer takes a millisecond to set up each command."""
    app = group("Patch, roll out and audit SGLang fleets that serve DeepSeek-V4-Flash.")
    app.callback()(_options)
    wanted = [module for module, names in _COMMANDS.items() if word in names]
    for module in wanted or _COMMANDS:
        commands = import_module(f"orchestrator.cli.{module}").app
        name = _COMMANDS[module][0]
        if name in _GROUPS:
            app.add_typer(commands, name=name)
        else:
            app.add_typer(commands)
    return app


def main() -> None:
    # By default the collector would walk every new module's objects again and again while a command starts,
    # and once more as it ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    make_app("".join(sys.argv[1:2]))()
