"""Names for the shell to complete. A key press never prints an error."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from orchestrator.errors import Dsv4Error

Completer = Callable[[typer.Context, str], list[str]]


def completer(names: Callable[[typer.Context], Iterable[str]], separators: str = "") -> Completer:
    """With `separators`, the word is a list, and its last item is completed."""

    def complete(context: typer.Context, incomplete: str) -> list[str]:
        done = incomplete[: max((incomplete.rfind(each) + 1 for each in separators), default=0)]
        try:
            return sorted({done + name for name in names(context) if (done + name).startswith(incomplete)})
        except (Dsv4Error, OSError):
            return []

    return complete


@completer
def patches(context: typer.Context) -> Iterable[str]:
    """Of every stack, unless --stack came first."""
    from orchestrator.stack.series.listfile import read_series

    files = Path.cwd().glob(f"patches/{Path(context.params.get('stack') or '*').name or '*'}/series")
    return (entry.name for file in files for entry in read_series(file).entries)


@completer
def stacks(context: typer.Context) -> Iterable[str]:
    from orchestrator.stack.series.model import stack_names

    return stack_names(Path.cwd())


@completer
def inventories(context: typer.Context) -> Iterable[str]:
    from orchestrator.fleet.inventory.locate import all_inventories

    return all_inventories(Path.cwd())


@functools.partial(completer, separators=",!&")
def hosts(context: typer.Context) -> Iterable[str]:
    from orchestrator.fleet.inventory.locate import find_inventory
    from orchestrator.fleet.inventory.outline import OutlineCache

    path = find_inventory(Path.cwd(), context.params.get("inventory"))
    if (outline := OutlineCache(path).recall()) is None:
        from orchestrator.fleet.inventory.load import load_inventory

        load_inventory(path)
        outline = OutlineCache(path).recall()
    return outline.names if outline else ()
