"""The prompts that one request may rightly get."""

from dataclasses import dataclass, replace

from orchestrator.encoding.chat import EFFORTS, Chat, Message


@dataclass(frozen=True)
class Reading:
    chat: Chat
    """With its mode and effort settled."""
    deliberate: str | None = None
    """Set where SGLang reads the request this way on purpose and the references do not."""


def readings(chat: Chat, either: bool) -> list[Reading]:
    """The strict reading first. A mode or effort that the request leaves open is the server's to choose."""
    shapes = [Reading(chat)]
    if chat.json_mode and either:
        # The bundled encoder has no JSON mode, but can show the schema that a server enforces for it.
        shapes.append(Reading(replace(chat, json_mode=False, schema={"type": "object"})))
    if either and any(tool.get("strict") for tool in chat.tools):
        # Recipe hides the flag and rewrites the schema; the bundled encoder does neither. Hiding it alone is sound.
        lax = tuple({key: value for key, value in tool.items() if key != "strict"} for tool in chat.tools)
        shapes += [Reading(replace(shape.chat, tools=lax)) for shape in shapes]
    if chat.forced_call:
        why = "SGLang forces a call with a grammar, and does not open the call block in the prompt"
        shapes += [Reading(replace(shape.chat, forced_call=False), why) for shape in shapes]
    last = chat.messages[-1]
    if last.role == "assistant" and not chat.continued:
        why = "SGLang shows a final assistant message as user text unless it is asked to continue it"
        messages = (*chat.messages[:-1], Message(role="user", content=last.content))
        shapes += [Reading(replace(shape.chat, messages=messages), why) for shape in shapes]
    return [
        Reading(replace(shape.chat, thinking=thinking, effort=effort), shape.deliberate)
        for shape in shapes
        for thinking in ((False, True) if chat.thinking is None else (chat.thinking,))
        for effort in (EFFORTS if thinking and chat.effort is None else (chat.effort,))
    ]
