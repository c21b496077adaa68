"""The dsv4ops command."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from orchestrator.cli.command import group

_GROUPS = ("patch", "bisect", "lab")
_COMMANDS = {
    **{name: (name,) for name in (*_GROUPS, "init", "build")},
    "adopt": ("adopt", "provision"),
    "rollout": ("rollout", "promote", "rollback"),
    "status": ("status", "history", "unlock"),
    "audit": ("audit", "cron"),
    **{name: (name,) for name in ("encode", "trace", "demo")},
}
"""By the module that has them."""


def make_app(word: str = "") -> typer.Typer:
    """If `word` is a command, only its module is loaded: Typer takes a millisecond to set up each command."""
    app = group("Patch, roll out and audit SGLang fleets that serve DeepSeek-V4-Flash.")
    for name in [name for name, commands in _COMMANDS.items() if word in commands] or _COMMANDS:
        commands = import_module(f"orchestrator.cli.{name}").app
        if name in _GROUPS:
            app.add_typer(commands, name=name)
        else:
            app.add_typer(commands)
    return app


def __getattr__(name: str) -> typer.Typer:
    if name != "app":
        raise AttributeError(name)
    return make_app()


def main() -> None:
    # By default the collector would walk every new module's objects again and again while a command starts,
    # and once more as it ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    make_app("".join(sys.argv[1:2]))()
