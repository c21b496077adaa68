"""dsv4ops audit and dsv4ops cron."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, Limit, StackName
from orchestrator.errors import BadInput, Dsv4Error, did_you_mean

if TYPE_CHECKING:
    from orchestrator.audit.finding import Report
    from orchestrator.fleet.model import Inventory
    from orchestrator.observe.observation import Target

app = group("")
_EXITS = {"clean": Exit.OK, "drift": Exit.NO, "incomplete": Exit.UNKNOWN}


def _file(text: str) -> object:
    return typer.Option(metavar="FILE", help=text, show_default=False)


@app.command()
@command
def audit(
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    only: Annotated[str | None, typer.Option(metavar="CHECKS", help="Some of env,logging,encoding,code,fleet.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Warnings fail too.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing if the exit code is 0.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show info findings too.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="The deadline for each host.")] = 300,
    cases: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="More encoding cases, beside cases/.")
    ] = None,
    waivers: Annotated[Path | None, _file("Default: waivers.yaml in the workspace.")] = None,
    html: Annotated[Path | None, _file("Write a self-contained page.")] = None,
    junit: Annotated[Path | None, _file("Write JUnit XML.")] = None,
    prometheus: Annotated[Path | None, _file("Write a textfile for the node exporter.")] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL|@FILE", envvar="DSV4OPS_WEBHOOK", help="Post what changed.")
    ] = None,
    as_json: AsJson = False,
) -> Exit:
    """Compare the live fleet with what is declared. Changes nothing."""
    checks = _checks(only)
    fleet = workspace.open_inventory(inventory, limit, stack, "orchestrator.observe.gather")

    from orchestrator.audit import history
    from orchestrator.audit.reports import machine, text
    from orchestrator.audit.run import judge
    from orchestrator.audit.waivers import apply_waivers, load_waivers
    from orchestrator.audit.webhook import post_changes, webhook_url
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.observe.gather import gather

    url = webhook and webhook_url(webhook)
    waivers = waivers or next((path for path in map(Path, ("waivers.yaml", "waivers.yml")) if path.exists()), None)
    accepted = load_waivers(waivers) if waivers else []
    chosen_cases = workspace.encoding_cases(cases or []) if "encoding" in checks else []
    target = _target(fleet, stack) if "code" in checks else None
    undelivered = []
    with history.opened(history.history_path(fleet)) as past, Sessions() as sessions:
        report = judge(
            fleet, gather(sessions, fleet.chosen, checks, fleet.routers, chosen_cases, timeout), checks, target
        )
        report.strict = strict
        apply_waivers(report, accepted)
        past.update(report, fleet)
        try:
            if url:
                post_changes(url, report, past)
        except Dsv4Error as error:
            undelivered.append(error.message)
    undelivered += _write_files(report, html, junit, prometheus)
    if as_json:
        output.emit_json(machine.as_json(report))
    elif not (quiet and report.verdict == "clean"):
        for line, colour in text.lines(report, verbose):
            output.say(line, colour)
    for problem in undelivered:
        output.error(problem)
    return _EXITS[report.verdict] or (Exit.UNKNOWN if undelivered else Exit.OK)


def _checks(only: str | None) -> list[str]:
    from orchestrator.audit.finding import CHECKS

    asked = CHECKS if only is None else [word.strip().lower() for word in only.split(",")]
    for word in asked:
        if word not in CHECKS:
            raise BadInput(
                f'--only: there is no check "{word}"', did_you_mean(word, CHECKS) or f"use {','.join(CHECKS)}"
            )
    return [check for check in CHECKS if check in asked]


def _target(fleet: "Inventory", stack: str | None) -> "Target | str | None":
    """A stack that does not build must not stop the night's audit of everything else."""
    from orchestrator.observe.observation import Target
    from orchestrator.stack import open_stack
    from orchestrator.stack.release.identity import identify

    if not (stack or fleet.stack or len(list(Path("patches").glob("*/stack.yaml"))) == 1):
        return None
    try:
        return Target(identify(open_stack(Path.cwd(), stack or fleet.stack)).release)
    except Dsv4Error as error:
        if stack and isinstance(error, BadInput):
            raise
        return error.message.splitlines()[0]


def _write_files(report: "Report", html: Path | None, junit: Path | None, prometheus: Path | None) -> list[str]:
    if not (html or junit or prometheus):
        return []

    from orchestrator.audit.reports.html import as_html
    from orchestrator.audit.reports.machine import as_junit, as_prometheus
    from orchestrator.userfiles import write_atomic

    problems = []
    for path, render in ((html, as_html), (junit, as_junit), (prometheus, as_prometheus)):
        try:
            if path:
                write_atomic(path, render(report))
        except OSError as error:
            problems.append(f"cannot write {path}: {error.strerror}")
    return problems


@app.command()
@command
def cron(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- AUDIT OPTIONS]", help="Such as: -- --html audit.html")
    ] = None,
    inventory: InventoryName = None,
    schedule: Annotated[str, typer.Option(help="When, in crontab's five fields.")] = "17 3 * * *",
    install: Annotated[bool, typer.Option("--install", help="Put the entry in your crontab.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the entry out of your crontab.")] = False,
) -> None:
    """Print or install the crontab entry for a nightly audit."""
    from orchestrator.audit import cron as crontab
    from orchestrator.fleet.inventory.locate import find_inventory

    if install and remove:
        raise BadInput("--install and --remove contradict each other")
    # A mistyped option should fail now, and not at night.
    commands = typer.main.get_group(app).commands
    try:
        commands["audit"].make_context("audit", list(arguments or []))
    except Exception as error:
        raise BadInput(
            f"audit would refuse these options: {getattr(error, 'format_message', error.__str__)()}"
        ) from error
    entry = crontab.entry(Path.cwd(), find_inventory(Path.cwd(), inventory).resolve(), schedule, arguments or [])
    if install or remove:
        changed = crontab.install(entry, remove)
        output.progress(("removed" if remove else "installed") if changed else "the crontab is already so")
    if not remove:
        output.say(entry.line)
        if "SSH_AUTH_SOCK" in os.environ:
            output.progress("note: cron has no ssh-agent, so the audit needs a key file without a passphrase")
