"""What the routers, and whatever stands at dsv4_front_url, do to a request. No worker patch can fix it, so it warns."""

from collections.abc import Iterator, Mapping

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at
from orchestrator.encoding.front import FieldLoss, Passage
from orchestrator.fleet.model import FrontDoor, Router
from orchestrator.wording import count, some

FINDINGS = ("encoding.lost-on-the-way", "encoding.api-not-served")


def check(passages: Mapping[Router | FrontDoor, Passage]) -> Iterator[CheckOutcome]:
    """What a router loses is lost at the front too, and is told only of the router."""
    of_routers = [passage for door, passage in passages.items() if isinstance(door, Router)]
    for door, passage in passages.items():
        if isinstance(door, Router):
            outcomes = _outcomes("the router", passage, "dsv4_router_api_key")
        else:
            outcomes = _outcomes(f"the front door {door.url}", _beyond(passage, of_routers), "dsv4_front_api_key")
        yield from (at(door, outcome) for outcome in outcomes)


def _beyond(passage: Passage, behind: list[Passage]) -> Passage:
    known = {(loss.spelling or loss.cases, loss.is_refused) for each in behind for loss in each.losses}
    unserved = {api for each in behind for api, _ in each.unserved_apis}
    return Passage(
        tuple(loss for loss in passage.losses if (loss.spelling or loss.cases, loss.is_refused) not in known),
        tuple(each for each in passage.unserved_apis if each[0] not in unserved),
        passage.gap,
    )


def _outcomes(hop: str, passage: Passage, key_variable: str) -> Iterator[CheckOutcome]:
    if passage.gap:
        hint = f"; set {key_variable}" if passage.gap.startswith(("HTTP 401", "HTTP 403")) else ""
        yield Unchecked("encoding", f"the cases did not get through {hop}: {passage.gap}{hint}")
    yield from (_lost(hop, loss) for loss in passage.losses)
    if passage.unserved_apis:
        message = f"{hop} does not serve {' or '.join(api for api, _ in passage.unserved_apis)}"
        detail = "\n".join(f"{api}: {answer}" for api, answer in passage.unserved_apis)
        fix = "have those clients use /v1/chat/completions"
        yield Finding("encoding.api-not-served", "warn", "apis", message, fix, detail=detail)


def _lost(hop: str, loss: FieldLoss) -> Finding:
    if loss.spelling is None:
        message = (
            f"{hop} {'refuses' if loss.is_refused else 'changes'} {count(len(loss.cases), 'case')}: {some(loss.cases)}"
        )
        fix = "look at how it rewrites requests: no worker patch can undo that"
    else:
        message = f"{hop} {'refuses' if loss.is_refused else 'drops'} {loss.spelling}"
        fix = "have it pass that on, or let those clients reach a worker another way"
        fix = f"have clients send {loss.instead}, which gets through" if loss.instead else fix
    return Finding("encoding.lost-on-the-way", "warn", loss.spelling or "other", message, fix, detail=loss.evidence)
