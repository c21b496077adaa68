"""What is known of how a server is started."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.remote.process.flags import Flag, split_flags
from orchestrator.remote.process.shellsyntax import UNKNOWN

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Program:
    """The server to look for."""

    name: str
    python_arguments: Sequence[list[str]]
    commands: Sequence[list[str]]
    """Its own commands, each with its subcommand."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """The flags that say where it listens, if it is not told."""


SERVER = Program("SGLang", [["-m", "sglang.launch_server"]], [["sglang", "serve"]])


@dataclass
class Start:
    """It holds secrets, and does not leave the host as it is."""

    user: str
    arguments: list[str] | None = field(default=None, repr=False)
    """None if the server's command was not found."""
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict, repr=False)
    """What the unit and its scripts give the server."""
    directives: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """What the scripts do besides, as a [Service] section would say it."""
    doubts: list[str] = field(default_factory=list)
    defaults: Mapping[str, str] = field(default_factory=dict)
    scripts: list[str] = field(default_factory=list)
    """Those that it cannot start without."""
    prefix: list[str] = field(default_factory=list)
    preparations: list[str] = field(default_factory=list)
    """Shell lines that run before the server."""
    output: str | None = None
    """The file that a script sends a worker's output to."""

    @property
    def flags(self) -> list[Flag]:
        """Those that are known, and the defaults that say where it listens."""
        if self.arguments is None:
            return []
        given = split_flags(self.arguments)
        names = [flag.name for flag in given]
        is_whole = UNKNOWN not in "".join(self.arguments)
        flags = [Flag(name, [value]) for name, value in self.defaults.items() if is_whole and name not in names]
        return flags + [flag for flag in given if UNKNOWN not in "".join([flag.name, *flag.values])]
