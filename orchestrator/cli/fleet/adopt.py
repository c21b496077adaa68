"""dsv4ops adopt: the way in from a hand-run fleet."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, Logins, SshConfig, Yes
from orchestrator.errors import BadInput, CannotTell
from orchestrator.wording import count, some

if TYPE_CHECKING:
    from orchestrator.adopt.adoption import Adoption
    from orchestrator.fleet.fleet import Fleet
    from orchestrator.fleet.inventory.found import FoundFleet
    from orchestrator.fleet.model import Inventory

app = group("")
_Say = Callable[[str], None]


@app.command()
@command
@with_heartbeat("reading the fleet")
def adopt(
    hosts: Logins = None,
    inventory: InventoryName = None,
    limit: Limit = None,
    stack: Annotated[str, typer.Option(metavar="NAME", help="The stack to create for the code that runs.")] = "adopted",
    ssh_config: SshConfig = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Describe a hand-run fleet in an inventory, and save its commits and hand edits of SGLang as patches.

    With USER@HOST it finds the servers and writes the inventory, which -i names. On a host it writes only the
    record that the audit compares with.
    """
    from orchestrator.adopt.adoption import plan_adoption
    from orchestrator.fleet.inventory.locate import own_inventories

    if hosts and limit:
        raise BadInput("--limit needs an inventory, and USER@HOST uses none")
    if ssh_config and not hosts:
        raise BadInput("--ssh-config is for USER@HOST", "an inventory takes ansible_ssh_common_args: -F FILE")
    say = output.progress if as_json else output.say
    notes: list[str] = []
    fleets: Sequence[tuple[Inventory, FoundFleet | None]]
    if hosts:
        found_fleets, passed_over = workspace.found_fleets(hosts, ssh_config, say)
        notes += [f"{host}: passed over: {what}" for host, what in passed_over]
        fleets = list(_inventories(found_fleets, inventory or "adopted"))
    else:
        fleets = [(workspace.open_inventory(inventory, limit), None)]
        fleets[0][0].require_workers(limit)

    answers = []
    for declared, found in fleets:
        with workspace.connect(declared) as fleet:
            adoption = plan_adoption(fleet, Path.cwd(), stack, found)
            answers.append(_show(adoption, say) if dry_run else _save(adoption, yes, say))
            notes += [] if dry_run else _record(fleet, say)
        notes += adoption.notes
    for note in notes:
        say(f"note: {note}")
    if as_json:
        files = [file for answer in answers for file in answer["files"]]
        output.emit_json({**answers[0], "files": files, "notes": notes})
    elif not dry_run:
        name = fleets[0][0].name if hosts else inventory
        is_needed = name and (not hosts or len(own_inventories(Path.cwd())) != 1)
        say("next: dsv4ops audit" + (f" -i {name}" if is_needed else ""))


def _record(fleet: "Fleet", say: _Say) -> list[str]:
    """Returns notes. The workspace is written by now, and is of use without a record."""
    from orchestrator.audit.acceptance import plan_acceptance
    from orchestrator.cli.audit.record import show_changes, told
    from orchestrator.fleet.recording import failures

    try:
        acceptance = plan_acceptance(fleet)
    except CannotTell as error:
        return [f"nothing was recorded: {error.message}; later, run dsv4ops record"]
    show_changes(acceptance, say)
    recorded = acceptance.carry_out()
    say(told(recorded))
    return list(failures(recorded))


def _inventories(fleets: "Sequence[FoundFleet]", name: str) -> "Iterator[tuple[Inventory, FoundFleet]]":
    from orchestrator.adopt.adoption import inventory_for

    for found in fleets:
        yield inventory_for(found, Path.cwd(), name if found is fleets[0] else f"{name}-{found.kind}"), found


def _answer(adoption: "Adoption") -> dict[str, Any]:
    choice = adoption.stack
    nothing: dict[str, Any] = {"files": [], "patch": None, "patches": [], "release": None, "matches": None}
    return {**nothing, "base": choice.code.version, "stack": choice.name}


def _show(adoption: "Adoption", say: _Say) -> dict[str, Any]:
    from orchestrator.userfiles import shown

    for path, text in adoption.new_files.items():
        lines = text.splitlines()
        say(f"# {shown(path)}\n{text}" if path.suffix != ".txt" else f"# {shown(path)}: {count(len(lines), 'line')}\n")
    for file in adoption.files:
        say(f"# {shown(file.path)}\n{file.added}")
    _say_changes(adoption, say)
    return _answer(adoption)


def _say_changes(adoption: "Adoption", say: _Say) -> None:
    code = adoption.stack.code
    if checkout := code.checkout:
        say(f"the checkout {checkout.top} is SGLang {code.version} and {count(len(checkout.commits), 'commit')}")
    label = "not committed" if code.checkout else f"hand edits of SGLang {code.version}"
    if container := code.container:
        say(f"the image {container.reference} has SGLang {code.version}, and is {container.pin}")
        label = "changed in the container"
    for edits in (revision for revision in code.revisions if not revision.commit):
        say(f"{label}: {some(list(edits.files), 20)}")


def _save(adoption: "Adoption", yes: bool, say: _Say) -> dict[str, Any]:
    from orchestrator.userfiles import shown

    def confirm(replaced: Sequence[str]) -> None:
        say(f"this replaces {', '.join(replaced)}")
        output.consent("Replace them? A copy of the file is kept.", yes)

    patches, written = adoption.save(confirm)
    for path, backup in written.items():
        say(f"wrote {shown(path)}" + (f"; the earlier text is in {backup.name}" if backup else ""))
    _say_changes(adoption, say)
    for patch in patches:
        say(f"wrote {shown(patch)}")
    answer = {**_answer(adoption), "files": list(map(str, written)), "patches": list(map(str, patches))}
    answer["patch"] = str(patches[-1]) if patches else None

    choice = adoption.stack
    if not choice.new_base:
        say(f"the stack is patches/{choice.name}; dsv4ops diff shows how it differs from what runs")
        return answer
    release, differing = choice.compare()
    if not differing:
        say(f"checked: patches/{choice.name} builds release {release}, which equals the files that run")
    for workers, paths in differing.items():
        say(f"warning: patches/{choice.name} builds release {release}, and {workers} run other files: {some(paths)}")
    return {**answer, "release": release, "matches": not differing}
