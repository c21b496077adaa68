"""The next step after each verdict."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.encoding.diagnose import Deviation
from orchestrator.stack.imports.remedies import Remedies, Remedy
from orchestrator.trace.traced import Traced

_CAPTURE = "trace again with --capture 10m, and have the request sent again"
_LOOK_UPSTREAM = "if this was not the first message, look at the client or at a proxy in front of the router"


@dataclass(frozen=True)
class Advice:
    traced: Traced
    inventory: str | None
    remedies: Remedies
    saved: Path | None = None
    """Where --save has put this request."""

    @property
    def differences(self) -> list[tuple[Deviation, Remedy]]:
        return [(each, self._remedy(each.fixed_by)) for each in self.traced.judgement.deviations]

    @property
    def fixed_by(self) -> list[str]:
        """The patches that together make the prompt right; none if some difference would stay."""
        patches = [remedy.patch for _, remedy in self.differences]
        return list(dict.fromkeys(filter(None, patches))) if all(patches) else []

    @property
    def next_step(self) -> str:
        match self.traced.judgement.verdict:
            case "intact":
                return self._past_the_encoder("the prompt holds all that the worker received, so")
            case "no-history":
                return _LOOK_UPSTREAM
            case "unknown":
                return self._unjudged_step()
            case "differs" if self.differences:
                return "\n".join(self._repairs())
        return f"see the whole prompt: {_CAPTURE}"

    def _remedy(self, candidates: tuple[str, ...]) -> Remedy:
        reference = self.traced.reference
        if not candidates or reference.patches & set(candidates):
            return Remedy(None, remark="no shipped patch is known to fix this")
        return self.remedies.find(candidates, reference.version)

    def _repairs(self) -> list[str]:
        judgement, numbered = self.traced.judgement, list(enumerate(self.differences, 1))

        def which(are_fixed: bool) -> str:
            numbers = [str(number) for number, (_, remedy) in numbered if bool(remedy.patch) == are_fixed]
            return "this" if len(numbers) == len(numbered) else f"difference {' and '.join(numbers)}"

        steps, fixing = [], [remedy for _, remedy in self.differences if remedy.patch]
        if len(fixing) < len(numbered):
            steps.append(f"no shipped patch fixes {which(False)} here: --save it into cases/, then: dsv4ops audit")
        if patches := list(dict.fromkeys(str(remedy.patch) for remedy in fixing)):
            named = f"patches {', '.join(patches)} fix" if len(patches) > 1 else f"patch {patches[0]} fixes"
            only = "" if len(fixing) == len(numbered) else "only "
            steps.append(f"the shipped {named} {only}{which(True)}: {self.remedies.steps(fixing)}")
        all_held = len(judgement.turns) > 2 and all(turn.state == "held" for turn in judgement.turns)
        if all_held and [each.rule for each in judgement.deviations] == ["tool-schemas"]:
            steps.append(self._past_the_encoder("every turn is in the prompt, so if the model still forgets,"))
        return steps

    def _past_the_encoder(self, opening: str) -> str:
        kernels = f"suspect kernels or caches: {self._verify()}"
        if fields := " or ".join(f'"{field}"' for field in self.traced.judgement.router_may_drop):
            return f"{opening} find out whether the client sends {fields}, which the router drops\nif not, {kernels}"
        return f"{opening} {kernels}"

    def _unjudged_step(self) -> str:
        judgement, served = self.traced.judgement, self.traced.served
        if judgement.is_judged_by_turns:
            if any(turn.state == "missing" for turn in judgement.turns):
                return "the encoder seems to have lost turns: see the whole prompt with --full"
            return self._past_the_encoder("if the model still forgets,")
        if judgement.earlier_answers is None or served.damaged or served.sent_as_text:
            return _CAPTURE
        step = _LOOK_UPSTREAM
        if judgement.earlier_answers:
            step = self._past_the_encoder("see its turns with --full; if none is missing,")
        elif served.is_of_responses and (remedy := self._remedy(("responses-history",))).patch:
            step = (
                "if this was not the first message: stock SGLang 0.5.13 loses earlier answers on this API, "
                f"which {remedy.patch} fixes: {self.remedies.steps([remedy])}\n"
                "on another version, or with that patch, look at the client"
            )
        return step if served.is_of_responses else f"{step}\nif it came through /v1/chat/completions, {_CAPTURE}"

    def _verify(self) -> str:
        verify = ["dsv4ops", "verify", *(["-i", self.inventory] if self.inventory else [])]
        if self.saved:
            return shlex.join([*verify, "--request", str(self.saved)])
        if not self.traced.whole_copies:
            return shlex.join(verify)
        return f"trace again with --save request.json, then: {shlex.join([*verify, '--request', 'request.json'])}"
