"""The command reference, made from the CLI. `make manual` writes it."""

import inspect
from collections import Counter

import typer

from orchestrator.cli.main import make_app

SHARED_BY = 4
HEAD = """# Commands

`make manual` writes this page from the CLI's own help.

- Options follow the command. Every command takes `--help`, and `--debug` to show tracebacks.
- `--limit` takes an Ansible pattern. Several add up.
- `dsv4ops --version` shows the version.
- `dsv4ops --install-completion` teaches your shell the commands, and your patches, stacks, inventories and hosts.
- [Exit codes and output](exit-codes.md) are the same for all.
"""


def root():
    return typer.main.get_command(make_app())


def commands(group=None, path=()):
    """(its words, the command). A group counts if it does something by itself."""
    for name, command in (group or root()).commands.items():
        below = getattr(command, "commands", None)
        if below is None or command.invoke_without_command:
            yield (*path, name), command
        if below:
            yield from commands(command, (*path, name))


def rows(command):
    context = command.context_class(command)
    for parameter in command.params:
        record = parameter.get_help_record(context)
        if record and record[1] not in ("", "[required]") and parameter.name != "debug":
            yield tuple(" ".join(text.split()).replace("|", "\\|") for text in record)


def table(options):
    lines = [f"| `{spelling}` | {meaning} |" for spelling, meaning in options]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines, ""])


def page():
    uses = Counter(row for _, command in commands() for row in rows(command))
    shared = [row for row, number in uses.items() if number >= SHARED_BY and row[0].startswith("-")]
    parts = [HEAD, "## Options that many commands share\n", table(shared)]
    for words, command in commands():
        arguments = command.collect_usage_pieces(command.context_class(command))
        usage = ["dsv4ops", *words, *(each.strip("{}") for each in arguments[1:] if "COMMAND" not in each)]
        usage += [f"[{row[0].split(', ')[-1]}]".replace("\\", "") for row in rows(command) if row in shared]
        parts.append(f"## {' '.join(words)}\n\n`{' '.join(usage)}`\n\n{inspect.cleandoc(command.help)}\n")
        if own := [row for row in rows(command) if row not in shared]:
            parts.append(table(own))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
