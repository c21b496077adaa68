"""dsv4ops audit and dsv4ops cron."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.audit.opening import audit_target, open_waivers
from orchestrator.cli.cases import encoding_cases
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, Limit, Logins, SshConfig, StackName
from orchestrator.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from orchestrator.fleet.model import Inventory
    from orchestrator.probes.verification import Verification

app = group("")
_EXITS = {"clean": Exit.OK, "drift": Exit.NO, "incomplete": Exit.UNKNOWN}


def _file(text: str) -> object:
    return typer.Option(metavar="FILE", help=text, show_default=False)


@app.command()
@command
@with_heartbeat("auditing")
def audit(
    hosts: Logins = None,
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    only: Annotated[
        str | None, typer.Option(metavar="CHECKS", help="Some of env,logging,encoding,reply,code,fleet.")
    ] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Add a light pass of the probes of `verify`.")] = False,
    deep: Annotated[bool, typer.Option("--deep", help="Hash weights and large libraries whole.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Warnings fail too.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing if the exit code is 0.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every finding in full, and info too.")] = False,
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
    ssh_config: SshConfig = None,
    as_json: AsJson = False,
) -> Exit:
    """Compare the live fleet with what is declared. With USER@HOST, check all that needs nothing declared.

    Changes nothing.
    """
    checks = _checks(only)
    passed_over: list[tuple[str, str]] = []
    if hosts:
        if limit or stack:
            raise BadInput("--limit and --stack need an inventory, and USER@HOST uses none")
        inventories, passed_over = _found(hosts, ssh_config, quiet)
    elif ssh_config:
        raise BadInput("--ssh-config is for USER@HOST", "an inventory takes ansible_ssh_common_args: -F FILE")
    else:
        needed_next = ["orchestrator.audit.audit", "orchestrator.fleet.connect"]
        inventories = [workspace.open_inventory(inventory, limit, stack, needed_next)]
    declared = inventories[0]
    declared.require_workers(limit)

    from orchestrator.audit.audit import AuditScope, Delivery, run_audit
    from orchestrator.audit.reports import machine, text
    from orchestrator.audit.webhook import webhook_url
    from orchestrator.stack.imports.remedies import Remedies

    delivery = Delivery(webhook and webhook_url(webhook), html, junit, prometheus)
    scope = AuditScope(
        checks=checks,
        waivers=open_waivers(waivers),
        cases=encoding_cases(cases or []) if "encoding" in checks else (),
        target=audit_target(declared, stack) if "code" in checks and not hosts else None,
        strict=strict,
        deadline=timeout,
        depth="deep" if deep else "sampled",
        passed_over=passed_over,
        verification=_light_verification() if verify else None,
        remedies=Remedies() if hosts else workspace.remedies(lambda: declared.stack, stack, inventory),
    )
    with ExitStack() as connections:
        fleet, *others = (connections.enter_context(workspace.connect(each)) for each in inventories)
        report, undelivered = run_audit(fleet, scope, delivery, others)
    if as_json:
        output.emit_json(machine.as_json(report))
    elif not (quiet and report.verdict == "clean"):
        lines = list(text.lines(report, scope.remedies, verbose))
        for line, colour in lines:
            output.say(line, colour)
        if any("dsv4ops rollout" in line for line, _ in lines):
            _warn_of_downtime(inventories)
    for problem in undelivered:
        output.error(problem)
    return _EXITS[report.verdict] or (Exit.UNKNOWN if undelivered else Exit.OK)


def _warn_of_downtime(inventories: "list[Inventory]") -> None:
    from orchestrator.fleet.model import names
    from orchestrator.rollout.plan.capacity import has_no_spare

    alone = [worker for each in inventories for worker in each.chosen if not each.routers or has_no_spare(worker, each)]
    if alone:
        output.say(f"note: nothing can take over from {names(alone)}, so a rollout needs --allow-downtime")


def _light_verification() -> "Verification":
    from orchestrator.probes.traits import Effort
    from orchestrator.probes.verification import PROBES, Verification

    return Verification(PROBES, Effort.light, workspace.stored_readings, output.activity.note)


def _found(hosts: list[str], ssh_config: Path | None, quiet: bool) -> "tuple[list[Inventory], list[tuple[str, str]]]":
    say = (lambda _: None) if quiet else output.progress
    fleets, passed_over = workspace.found_fleets(hosts, ssh_config, say)
    for note in (note for fleet in fleets for note in fleet.notes):
        say(f"note: {note}")
    name = ",".join(fleets[0].logins)
    # The path is only what the history of these hosts' findings is filed under.
    return [fleet.inventory(name, Path("/", *sorted(hosts))) for fleet in fleets], passed_over


def _checks(only: str | None) -> list[str]:
    from orchestrator.audit.catalogue import CHECKS

    asked = CHECKS if only is None else [word.strip().lower() for word in only.split(",")]
    for word in asked:
        if word not in CHECKS:
            raise BadInput(
                f'--only: there is no check "{word}"', did_you_mean(word, CHECKS) or f"use {','.join(CHECKS)}"
            )
    return [check for check in CHECKS if check in asked]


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
        done = "removed" if remove else "installed"
        output.progress(done if changed else "the crontab is already so")
    if not remove:
        output.say(entry.line)
        if install and crontab.has_no_daemon():
            output.progress("warning: no cron daemon runs here, so the audit will not run until one is started")
        if install and not any(word.startswith(("--webhook", "--prometheus")) for word in arguments or ()):
            output.progress("note: only cron's mail will tell you of a finding; or add: -- --webhook @FILE")
        if "SSH_AUTH_SOCK" in os.environ:
            output.progress("note: cron has no ssh-agent, so the audit needs a key file without a passphrase")
