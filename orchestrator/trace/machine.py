"""The report for scripts."""

from collections.abc import Sequence
from typing import Any

from orchestrator.trace.advice import Advice
from orchestrator.trace.served import LoggedReply
from orchestrator.trace.summary import Conversation
from orchestrator.trace.text import effort
from orchestrator.trace.turns import Turn
from orchestrator.trace.wording import excerpt, iso


def _text(text: str, full: bool) -> str:
    return text if full or len(text) <= 200 else excerpt(text, 200)


def _turn(turn: Turn, full: bool) -> dict[str, Any]:
    return {
        "index": turn.index,
        "role": turn.role,
        "text": _text(turn.sent, full),
        "state": turn.state,
        "reasoning_kept": turn.reasoning_kept,
        "reasoning_due": turn.reasoning_due,
    }


def request_json(advice: Advice, full: bool) -> dict[str, Any]:
    traced = advice.traced
    judgement, reply = traced.judgement, traced.reply or LoggedReply()
    return {
        "rid": traced.rid,
        "rids": traced.rids,
        "time": iso(traced.time),
        "places": traced.places,
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "missing_turns": [_turn(turn, full) for turn in judgement.missing_turns],
        "turns": [_turn(turn, full) for turn in judgement.turns],
        "diff": judgement.diff,
        "differences": [
            {"rule": each.rule, "diff": each.diff, "patch": remedy.patch} for each, remedy in advice.differences
        ],
        "fixed_by": advice.fixed_by,
        "notes": list(judgement.notes),
        "next": advice.next_step,
        "pairing_uncertain": bool(traced.served.logged.rivals) and judgement.verdict not in ("intact", "no-history"),
        "thinking": judgement.thinking,
        "effort": effort(judgement),
        "sampling": traced.served.sampling,
        "prompt_tokens": reply.prompt_tokens,
        "cached_tokens": reply.cached_tokens,
        "completion_tokens": None if reply.only_prefill else reply.completion_tokens,
        "finish_reason": None if reply.only_prefill else reply.finish_reason,
        "prompt": _text(judgement.prompt, full) if isinstance(judgement.prompt, str) else None,
        "reply": None if reply.text is None or reply.only_prefill else _text(reply.text, full),
    }


def summary_json(conversations: Sequence[Conversation], full: bool) -> list[dict[str, Any]]:
    return [
        {
            "opening": conversation.opening and _text(conversation.opening, full),
            "rids": [request.rid for request in conversation.requests],
            "repeats": [
                {
                    "last_message": _text(repeat.last_message, full),
                    "count": len(repeat.requests),
                    "interval_seconds": repeat.interval,
                    "sampling": [{"settings": settings, "count": count} for settings, count in repeat.sampling],
                }
                for repeat in conversation.repeats
            ],
        }
        for conversation in conversations
    ]
