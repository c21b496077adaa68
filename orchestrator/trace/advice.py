"""The next step after each verdict."""

import shlex
from pathlib import Path

from orchestrator.encoding import RULES
from orchestrator.trace.traced import Traced

_CAPTURE = "trace again with --capture 10m, and have the request sent again"
_LOOK_UPSTREAM = "if this was not the first message, look at the client or at a proxy in front of the router"


def next_step(traced: Traced, inventory: str | None, saved: Path | None = None) -> str:
    """`saved` is where --save has put this request."""
    judgement = traced.judgement
    verify = _verify_step(traced, inventory, saved)
    match judgement.verdict:
        case "intact":
            return f"the model was given the whole conversation, so suspect kernels or caches: {verify}"
        case "no-history":
            return _LOOK_UPSTREAM
        case "partial":
            return f"see the whole prompt: {_CAPTURE}"
        case "unknown":
            return _unjudged_step(traced, verify)
    patches = judgement.fixed_by
    if not patches:
        broken = f'it breaks the rule "{RULES[judgement.rules[0]].statement}"; ' if judgement.rules else ""
        return f"{broken}no shipped patch is known to fix this: --save it into cases/, then: dsv4ops audit"
    if len(patches) > 1:
        named, verb = f"the shipped patches {', '.join(patches)}", "fix"
    else:
        named, verb = f"the shipped patch {patches[0]}", "fixes"
    if judgement.rules_are_guessed:
        verb = "may fix"
    step = f"{named} {verb} this: dsv4ops patch add-shipped {' '.join(patches)}, then: dsv4ops rollout --canary"
    all_held = len(judgement.turns) > 2 and all(turn.state == "held" for turn in judgement.turns)
    if judgement.rules == ("tool-schemas",) and not judgement.rules_are_guessed and all_held:
        step += f"\nevery turn is in the prompt, so if the model still forgets, suspect kernels or caches: {verify}"
    return step


def _unjudged_step(traced: Traced, verify: str) -> str:
    judgement, served = traced.judgement, traced.served
    if judgement.is_judged_by_turns:
        if any(turn.state == "missing" for turn in judgement.turns):
            return "the encoder seems to have lost turns: see the whole prompt with --full"
        return f"if the model still forgets, suspect kernels or caches: {verify}"
    if judgement.earlier_answers is None or served.damaged or served.sent_as_text:
        return _CAPTURE
    if judgement.earlier_answers:
        step = f"see its turns with --full; if none is missing, suspect kernels or caches: {verify}"
    elif served.is_of_responses:
        step = (
            "if this was not the first message, and SGLang is 0.5.13, which loses earlier answers on this API: "
            "dsv4ops patch add-shipped responses-history, then: dsv4ops rollout --canary\n"
            "on another version, or with that patch, look at the client"
        )
    else:
        step = _LOOK_UPSTREAM
    return step if served.is_of_responses else f"{step}\nif it came through /v1/chat/completions, {_CAPTURE}"


def _verify_step(traced: Traced, inventory: str | None, saved: Path | None) -> str:
    verify = ["dsv4ops", "verify", *(["-i", inventory] if inventory else [])]
    if saved:
        return shlex.join([*verify, "--request", str(saved)])
    if not traced.whole_copies:
        return shlex.join(verify)
    return f"trace again with --save request.json, then: {shlex.join([*verify, '--request', 'request.json'])}"
