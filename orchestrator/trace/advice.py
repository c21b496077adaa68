"""The next step after each verdict."""

import shlex
from pathlib import Path

from orchestrator.encoding import RULES
from orchestrator.trace.traced import Traced


def next_step(traced: Traced, inventory: str | None, saved: Path | None = None) -> str:
    """`saved` is where --save has put this request."""
    judgement = traced.judgement
    verify = _verify_step(traced, inventory, saved)
    match judgement.verdict:
        case "intact":
            return f"the model was given the whole conversation, so suspect kernels or caches: {verify}"
        case "no-history":
            return "if this was not the first message, look at the client or at a proxy in front of the router"
        case "partial":
            return "see the whole prompt: trace again with --capture 10m, and have the request sent again"
        case "unknown":
            return "trace again with --capture 10m, and have the request sent again"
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


def _verify_step(traced: Traced, inventory: str | None, saved: Path | None) -> str:
    verify = ["dsv4ops", "verify", *(["-i", inventory] if inventory else [])]
    if saved:
        return shlex.join([*verify, "--request", str(saved)])
    if not traced.whole_copies:
        return shlex.join(verify)
    return f"trace again with --save request.json, then: {shlex.join([*verify, '--request', 'request.json'])}"
