"""`dsv4ops patch`, and those of its commands that only read."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, StackName, With, Without
from orchestrator.cli.patch import arrange, edit, rebase
from orchestrator.cli.patch.options import Name, find_stack
from orchestrator.cli.patch.report import print_notes, print_outcomes

if TYPE_CHECKING:
    from orchestrator.stack.release.checking import StackCheck
    from orchestrator.stack.series.patchfile import Patch

app = group("Manage a stack of patches.")
for module in (arrange, edit, rebase):
    app.add_typer(module.app)


@app.command("list")
@command
def list_patches(stack: StackName = None, inventory: InventoryName = None, as_json: AsJson = False) -> None:
    """Show the series: order, kind, state, size and dependencies."""
    from orchestrator.stack import open_stack
    from orchestrator.stack.applying.listing import list_needs

    opened = open_stack(*find_stack(stack, inventory))
    needs, notes = list_needs(opened)
    print_notes(notes)
    if as_json:
        patches = [_patch_json(patch, needs[patch.name]) for patch in opened.patches]
        output.emit_json({"stack": opened.name, "base": str(opened.config.base), "patches": patches})
        return
    rows = [_patch_row(number, patch, needs[patch.name]) for number, patch in enumerate(opened.patches, 1)]
    output.say(f"{opened.name} on {opened.config.base}")
    output.table(("#", "NAME", "KIND", "STATE", "LINES", "NEEDS"), rows)


def _patch_json(patch: "Patch", needs: Sequence[str]) -> dict[str, Any]:
    return {
        "name": patch.name,
        "subject": patch.header.subject,
        "kind": patch.header.kind,
        "enabled": patch.enabled,
        "pinned": patch.header.pinned,
        "added": patch.count("+"),
        "removed": patch.count("-"),
        "requires": needs,
    }


def _patch_row(number: int, patch: "Patch", needs: Sequence[str]) -> tuple[str, ...]:
    state = "on" if patch.enabled else "off"
    if patch.header.pinned:
        state += ", pinned"
    size = "corrupt" if patch.fault else f"+{patch.count('+')} -{patch.count('-')}"
    return str(number), patch.name, patch.header.kind, state, size, ", ".join(needs)


@app.command()
@command
def show(name: Name, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Print a patch."""
    from orchestrator.stack import open_stack
    from orchestrator.stack.diffs.parser import clean_text

    patch = open_stack(*find_stack(stack, inventory)).patch(name)
    print_notes([patch.fault] if patch.fault else [])
    if not sys.stdout.isatty():  # a pipe may lead to `git apply`, which needs every byte as it is
        sys.stdout.buffer.write(patch.data)
        return
    for line in clean_text(patch.data).removesuffix("\n").split("\n"):
        output.say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


@app.command()
@command
def check(
    stack: StackName = None,
    inventory: InventoryName = None,
    with_: With = None,
    without: Without = None,
    as_json: AsJson = False,
) -> Exit:
    """Say of every patch whether it applies, and if not, why."""
    from orchestrator.stack import open_stack
    from orchestrator.stack.release.checking import check_stack

    opened = open_stack(*find_stack(stack, inventory))
    checked = check_stack(opened, with_ or (), without or ())
    print_notes(checked.notes)
    if as_json:
        output.emit_json(_check_json(checked))
    else:
        _print_check(checked)
    return Exit.OK if checked.release else Exit.NO


def _check_json(checked: "StackCheck") -> dict[str, Any]:
    patches = [
        {
            "name": outcome.patch.name,
            "status": outcome.status,
            "requires": outcome.requires,
            "cause": outcome.cause,
            "detail": outcome.detail,
            "notes": outcome.notes,
        }
        for outcome in checked.applied.outcomes
    ]
    return {"release": checked.release, "patches": patches, "files": checked.applied.hashes(), "env": checked.env}


def _print_check(checked: "StackCheck") -> None:
    print_outcomes(checked.applied.outcomes)
    if checked.release:
        output.say(f"release {checked.release}")
    else:
        output.say(f"no release: {len(checked.applied.failures)} of {len(checked.selection)} fail")
