"""`dsv4ops patch`, and those of its commands that only read."""

from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, StackName, With, Without
from orchestrator.cli.patch import arrange, edit, rebase
from orchestrator.cli.patch.options import Name, find_stack
from orchestrator.cli.patch.report import print_notes, print_outcomes

app = group("Manage a stack of patches.")
for module in (arrange, edit, rebase):
    app.add_typer(module.app)


@app.command("list")
@command
def list_patches(stack: StackName = None, inventory: InventoryName = None, as_json: AsJson = False) -> None:
    """Show the series: order, kind, state, size and dependencies."""
    from orchestrator.stack import open_stack
    from orchestrator.stack.applying.listing import known_needs

    opened = open_stack(*find_stack(stack, inventory))
    inferred = known_needs(opened)
    needs = inferred or {patch.name: patch.header.requires for patch in opened.patches}
    if inferred is None:
        print_notes(["only declared dependencies are shown until `dsv4ops patch check` has fetched the base"])
    print_notes(patch.fault for patch in opened.patches if patch.fault)
    if as_json:
        patches = [
            {
                "name": patch.name,
                "subject": patch.header.subject,
                "kind": patch.header.kind,
                "enabled": patch.enabled,
                "pinned": patch.header.pinned,
                "added": patch.count("+"),
                "removed": patch.count("-"),
                "requires": needs[patch.name],
            }
            for patch in opened.patches
        ]
        output.emit_json({"stack": opened.name, "base": str(opened.config.base), "patches": patches})
        return
    rows = [
        (
            str(number),
            patch.name,
            patch.header.kind,
            ("on" if patch.enabled else "off") + ", pinned" * patch.header.pinned,
            "corrupt" if patch.fault else f"+{patch.count('+')} -{patch.count('-')}",
            ", ".join(needs[patch.name]),
        )
        for number, patch in enumerate(opened.patches, 1)
    ]
    output.say(f"{opened.name} on {opened.config.base}")
    output.table(("#", "NAME", "KIND", "STATE", "LINES", "NEEDS"), rows)


@app.command()
@command
def show(name: Name, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Print a patch."""
    import sys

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
    from orchestrator.stack.applying.apply import apply_series
    from orchestrator.stack.applying.syntax import syntax_warnings
    from orchestrator.stack.bases.base import open_base
    from orchestrator.stack.release.build import release_id

    opened = open_stack(*find_stack(stack, inventory))
    selection = opened.selection(with_ or (), without or ())
    base = open_base(opened)
    applied = apply_series(opened.patches, base, selection)
    env = applied.env()
    release = None if applied.failures else release_id(base, applied)
    print_notes([*(f"{file} is not in the series" for file in opened.unlisted()), *syntax_warnings(applied)])
    if as_json:
        patches = [
            {
                "name": outcome.patch.name,
                "status": outcome.status,
                "requires": outcome.requires,
                "cause": outcome.cause,
                "detail": outcome.detail,
                "notes": outcome.notes,
            }
            for outcome in applied.outcomes
        ]
        output.emit_json({"release": release, "patches": patches, "files": applied.hashes(), "env": env})
    else:
        print_outcomes(applied.outcomes)
        output.say(f"release {release}" if release else f"no release: {len(applied.failures)} of {len(selection)} fail")
    return Exit.NO if applied.failures else Exit.OK
