"""dsv4ops verify."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.cases import saved_requests
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, Limit
from orchestrator.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from orchestrator.probes.probe import Probe
    from orchestrator.probes.traits import Effort
    from orchestrator.probes.verification import ProbeResult, Verification

app = group("")
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_EXITS = {"pass": Exit.OK, "fail": Exit.NO, "inconclusive": Exit.UNKNOWN}


@app.command()
@command
@with_heartbeat("verifying")
def verify(
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="A server or router, with no inventory. Key: DSV4OPS_API_KEY."),
    ] = None,
    request: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay this saved request, in place of the other probes.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PROBE", help="Some of context,consistency,burst,replay.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=128, help="The longest prompt. Default: dsv4_parity_max_tokens.")
    ] = None,
    burst: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Send this many in bursts. Default: 1000, or for 2 minutes.")
    ] = None,
    inventory: InventoryName = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> Exit:
    """Test whether the model uses its whole context, alone and under load. Needs no baseline; safe beside users."""
    from orchestrator.probes.probe import worst
    from orchestrator.probes.verification import Verification

    def adjust(effort: "Effort") -> "Effort":
        effort = replace(effort, max_tokens=max_tokens or effort.max_tokens)
        return (
            replace(effort, burst_requests=burst, burst_checks=burst, burst_seconds=float("inf")) if burst else effort
        )

    verification = Verification(_probes(only, request), adjust, workspace.stored_readings, output.activity.note)
    if url or max_tokens:
        verification.limited_by = "--max-tokens"
    if url is None:
        coming = _on_the_fleet(verification, inventory, limit)
    elif limit:
        raise BadInput("--limit chooses hosts of an inventory, and --url uses none")
    else:
        coming = _at(url, verification, max_tokens)
    results = list(coming if as_json else _shown(coming))

    verdict = worst(["pass", *(result.verdict for result in results)])
    step = _next_step(results, request, inventory) if url is None else None
    if as_json:
        probes = [{"name": r.name, "verdict": r.verdict, "evidence": r.evidence, "workers": r.where} for r in results]
        output.emit_json({"verdict": verdict, "probes": probes, "notes": verification.notes, "next": step})
    else:
        for note in verification.notes:
            output.say(f"note: {note}")
        output.say(_summary(verdict, results), _COLOURS[verdict])
        if step:
            output.say(f"next: {step}")
    return _EXITS[verdict]


def _probes(only: Sequence[str] | None, request: Path | None) -> "list[Probe[Any]]":
    from orchestrator.encoding import Case, load_request
    from orchestrator.probes.replay import RequestReplay
    from orchestrator.probes.verification import PROBES

    known = [*(probe.name for probe in PROBES), RequestReplay.name]
    asked = [word.strip().lower() for each in only or () for word in each.split(",")]
    for word in asked:
        if word not in known:
            raise BadInput(f'--only: there is no probe "{word}"', did_you_mean(word, known) or f"use {','.join(known)}")
    chosen = [probe for probe in PROBES if probe.name in asked or not (asked or request)]
    if request:
        return [*chosen, RequestReplay([Case(request.stem, load_request(request))])]
    if RequestReplay.name not in asked:
        return chosen
    if not (saved := saved_requests()):
        raise BadInput("there is no request to replay", "give --request FILE, or put some in cases/")
    return [*chosen, RequestReplay(saved)]


def _on_the_fleet(verification: "Verification", name: str | None, limit: str | None) -> "Iterator[ProbeResult]":
    from orchestrator.observe.gather import gather

    try:
        inventory = workspace.open_inventory(name, limit)
    except BadInput as error:
        hint = "\n".join(filter(None, [error.hint, "to test a server with no inventory, give --url"]))
        raise BadInput(error.message, hint) from error
    inventory.require_workers(limit)
    with workspace.connect(inventory) as fleet:
        yield from verification.of_fleet(fleet, gather(fleet, inventory.workers, ["health"], inventory.routers))


def _at(url: str, verification: "Verification", max_tokens: int | None) -> "Iterator[ProbeResult]":
    from orchestrator.fleet.settings import Settings
    from orchestrator.probes.reader import Reader
    from orchestrator.probes.traits import Effort
    from orchestrator.probes.url import KEY_VARIABLE, endpoint_at, look_at

    channel, traits, hidden = look_at(endpoint_at(url, os.environ.get(KEY_VARIABLE)), max_tokens)
    verification.notes += [hidden] if hidden else []
    defaults = Settings.model_validate({})
    effort = verification.adjust(Effort(defaults.parity_max_tokens, defaults.parity_floor))
    return verification.of_server(Reader(channel, traits, effort), baseline={})


def _shown(results: "Iterable[ProbeResult]") -> "Iterator[ProbeResult]":
    """Each as it comes."""
    where = None
    for result in results:
        if result.where != where:
            output.say(where := result.where)
        first, *rest = result.evidence.splitlines()
        output.say(f"  {result.verdict:<14} {result.name:<11} {first}", _COLOURS.get(result.verdict))
        for line in rest:
            output.say(f"{'':29}{line}")
        yield result


def _summary(verdict: str, results: "Sequence[ProbeResult]") -> str:
    def named(wanted: str) -> str:
        return ", ".join(dict.fromkeys(result.name for result in results if result.verdict == wanted))

    told = {"fail": "failed", "inconclusive": "could not tell", "pass": "passed", "not-applicable": "did not apply"}
    is_idle = all(result.verdict == "not-applicable" for result in results)
    lead = "nothing was tested" if is_idle else verdict
    return f"{lead}: " + "; ".join(f"{named(each)} {words}" for each, words in told.items() if named(each))


def _next_step(results: "Sequence[ProbeResult]", request: Path | None, inventory: str | None) -> str | None:
    failed = {result.name for result in results if result.verdict == "fail"}
    bisect = ["dsv4ops", "bisect", *workspace.choosing(inventory), "--gate"]
    if request and "replay" in failed:
        return shlex.join([*bisect, "replay", "--request", str(request)])
    if failed == {"replay"}:
        return shlex.join([*bisect, "replay"])
    return shlex.join([*bisect, "parity", *(["--flaky"] if failed == {"burst"} else [])]) if failed else None
