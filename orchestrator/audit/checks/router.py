"""A router's launch: against what is declared, and against its record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from orchestrator.audit.checks import boot, flags, recorded
from orchestrator.audit.finding import CheckOutcome, Finding, Severity, Unchecked
from orchestrator.fleet.settings import OWN_ROUTER_FLAGS
from orchestrator.observe.observation import RouterObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.masking import mask, masked_values
from orchestrator.remote.process.flags import Flag, values_text

_LAUNCH = "fleet.router-launch"


def check(observed: RouterObservation, is_declared: bool) -> Iterator[CheckOutcome]:
    found = observed.closure
    if found is None:
        return
    if isinstance(found, str):
        yield Unchecked("fleet", found)
        return
    unit, closure = observed.router.settings.router_unit, found.closure
    if closure or found.boot.is_masked or found.boot.obstacles:
        was_enabled = closure.was_enabled if closure else None
        yield from boot.of_a_unit(unit, found.boot, was_enabled, observed.facts.is_provisioned)
    if closure is None:
        return
    outcomes = [*(_against_the_inventory(observed) if is_declared else ()), *against_the_record(observed)]
    # Of two findings for one flag, the report keeps the first.
    yield from sorted(outcomes, key=lambda finding: finding.severity)
    if is_declared and not closure.is_recorded:
        message = f"nothing records what the router's unit and code should be; {recorded.TAKE}"
        yield Finding("fleet.no-record", "info", "record", message, "dsv4ops record")


def against_the_record(observed: RouterObservation) -> Iterator[Finding]:
    closure = None if isinstance(observed.closure, str | None) else observed.closure.closure
    ignores = observed.router.settings.ignores
    differences = [each for each in closure.differences if not ignores(each.subject)] if closure else []
    fix = f"put it back as it was, and restart the router if it runs with the change; {recorded.ACCEPT}"
    for finding in recorded.findings_of(differences):
        is_named = finding.id == "env.unit" and not finding.subject.startswith("its ")
        message = f"the router's {finding.message}" if is_named else finding.message
        yield replace(finding, id=_LAUNCH, message=message, fix=fix)


def _against_the_inventory(observed: RouterObservation) -> Iterator[Finding]:
    settings, facts, salt = observed.router.settings, observed.facts, observed.salt
    if not (facts.python or facts.flags):  # its unit starts something else, such as nginx
        return
    wanted = {name: masked_values(name, values, salt) for name, values in settings.router_flags.items()}
    given = {name: values for name, values in facts.flags.items() if name in wanted or name not in OWN_ROUTER_FLAGS}
    if "--host" not in wanted:  # its address is what the audit has just reached it at
        given.pop("--host", None)
    yield from _compared(observed, wanted, given, "dsv4_router_flags")
    wanted = {
        name: [mask(name, value, salt)] for name, value in settings.router_env.items() if not settings.ignores(name)
    }
    given = {name: [value] for name, value in facts.env.items() if not settings.ignores(name)}
    yield from _compared(observed, wanted, given, "dsv4_router_env")


def _compared(
    observed: RouterObservation, wanted: Mapping[str, list[str]], given: Mapping[str, list[str]], variable: str
) -> Iterator[Finding]:
    facts = observed.facts
    for name in sorted({*wanted, *given}):
        if name in wanted and name in given and flags.same(Flag(name, wanted[name]), Flag(name, given[name])):
            continue
        if name not in given and facts.unread:  # it may be on a line that could not be followed
            continue
        expected, actual = (_text(values.get(name)) for values in (wanted, given))
        is_unsaid = name not in (*wanted, *observed.router.settings.router_drop) and not facts.is_provisioned
        severity: Severity = "warn" if is_unsaid else "fail"
        wording = "another secret" if expected == actual else quoted(expected)
        message = f"the router's {name} is {quoted(actual)}, declared {wording}"
        fix = f"correct its unit, or run dsv4ops provision, and restart the router; or change {variable}"
        yield Finding(_LAUNCH, severity, name, message, fix, expected, actual)


def _text(values: list[str] | None) -> str | None:
    return None if values is None else plain(values_text(values))
