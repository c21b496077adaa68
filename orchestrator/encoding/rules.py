"""The rules of the prompt format, by the name that cases and findings use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    statement: str
    fixed_by: tuple[str, ...] = ()
    """Shipped patches that fix it where stock SGLang breaks it. Where there are two, each is for another version."""


RULES = {
    "prompt-format": Rule("A prompt is one BOS, the system text, the turns, and a generation header"),
    "tokenizer": Rule("Text gets the ids that the checkpoint's tokenizer gives it"),
    "reasoning-with-tools": Rule("In thinking mode, old reasoning is kept when the request offers tools"),
    "reasoning-without-tools": Rule("Old reasoning is dropped when the request offers no tools"),
    "reasoning-in-non-think": Rule("A non-think prompt holds no reasoning, with or without tools"),
    "reasoning-alias": Rule('Old reasoning sent under the key "reasoning" counts too', ("reasoning-alias",)),
    "tool-schemas": Rule("A tool is written as its name, description and parameters, in order", ("tool-schemas",)),
    "tool-choice": Rule("The prompt offers only the tools that tool_choice allows", ("tool-choice",)),
    "forced-call": Rule("A required call opens the call block"),
    "tool-loop": Rule("Calls follow the assistant's text, and their results make the next user turn"),
    "call-order": Rule("Parallel calls keep their order, and results line up with them", ("call-order",)),
    "call-arguments": Rule(
        "Each key of an arguments object is one parameter, and anything else is kept whole", ("call-arguments",)
    ),
    "message-placement": Rule(
        "System text stands at the top, and every assistant turn has a header", ("message-placement",)
    ),
    "developer-role": Rule("A developer message is a system message", ("developer-role",)),
    "content-parts": Rule("Content parts are joined by a blank line, and none vanishes unmarked", ("content-parts",)),
    "control-tokens": Rule("Text that spells a control token stays text", ("control-tokens",)),
    "thinking-switches": Rule("thinking.type and each reasoning effort choose the mode", ("thinking-switches",)),
    "effort-text": Rule(
        "The effort paragraph is the one that this checkpoint was trained with", ("checkpoint-effort",)
    ),
    "reply-split": Rule("The reply starts as reasoning exactly when the prompt opens it", ("default-thinking",)),
    "continuation": Rule("A final assistant message marked as a prefix is continued where it ends", ("continuation",)),
    "final-assistant": Rule("A final assistant message that is no prefix is a finished turn"),
    "response-format": Rule("The response format is stated after the system text and the tools", ("response-format",)),
    "quick-task": Rule("A quick task's token ends the prompt"),
    "messages-thinking": Rule(
        "On /v1/messages, thinking sets the mode, and thinking blocks are old reasoning", ("messages-thinking",)
    ),
    "system-blocks": Rule(
        "On /v1/messages, system blocks are joined by a blank line", ("system-blocks", "messages-thinking")
    ),
    "responses-history": Rule("On /v1/responses, the prompt holds each turn once, as text", ("responses-history",)),
    "routed-responses": Rule("/v1/responses takes a request as sglang-router passes it on", ("routed-responses",)),
    "custom": Rule("The prompt equals the reference"),
}
