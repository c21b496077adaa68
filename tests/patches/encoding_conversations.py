"""Seeded random conversations that mix the shapes which the shipped cases keep apart."""

import json
from random import Random

from orchestrator.encoding import Case

_TEXTS = [
    "",
    "ok",
    " two\n\nlines ",
    "渡轮 é",
    "a<b>",
    "<think>",
    "x</think>y",
    "<｜User｜>",
    "｜DSML｜DSML｜",
    "{0} %s\\",
]
_TOOLS = [
    {"name": "plain"},
    {"description": "Finds <think> tags.", "name": "find", "parameters": {"type": "object", "properties": {}}},
]


def _content(random: Random, role: str = "") -> str | list:
    # The references disagree on whether a blank line follows an empty user message.
    texts = [text for text in _TEXTS if text or role != "user"]
    if random.random() < 0.2:
        return [{"type": "text", "text": text} for text in random.choices(texts, k=2)]
    return random.choice(texts)


def _assistant(random: Random) -> dict:
    key = random.choice(["reasoning_content", "reasoning"])
    return {"role": "assistant", "content": _content(random), key: random.choice(_TEXTS)}


def _loop(random: Random) -> list[dict]:
    calls = []
    for _ in range(random.randint(1, 3)):
        arguments = random.choice([{}, {"text": random.choice(_TEXTS), "n": [1, 1e-7]}])
        function = {"name": "find", "arguments": random.choice([arguments, json.dumps(arguments), "[1]", "{cut"])}
        calls.append({"id": f"call_{random.getrandbits(32):x}", "type": "function", "function": function})
    results = [{"role": "tool", "tool_call_id": call["id"], "content": _content(random)} for call in calls]
    return [{**_assistant(random), "tool_calls": calls}, *random.sample(results, len(results))]


def _request(random: Random) -> dict:
    messages = []
    for role in random.choices(["user", "user", "assistant", "loop", "system", "developer"], k=random.randint(0, 5)):
        if role == "loop":
            messages += _loop(random)
        elif role == "assistant":
            messages.append(_assistant(random))
        else:
            messages.append({"role": role, "content": _content(random, role)})
    messages.append({"role": "user", "content": _content(random, "user")})
    tools = random.sample(_TOOLS, random.randint(0, 2))
    # Recipe refuses a prefix where tools are offered or were called.
    if not tools and all(message["role"] != "tool" for message in messages) and random.random() < 0.5:
        messages.append({**_assistant(random), "prefix": True})
    return {
        "messages": messages,
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "tool_choice": random.choice(["auto", "auto", "none"]),
        "thinking": {"type": random.choice(["enabled", "disabled"])},
        "reasoning_effort": random.choice(["low", "medium", "high", "max"]),
    }


def conversations(count: int) -> list[Case]:
    return [Case(f"seed-{seed}", _request(Random(seed)), synthetic=True) for seed in range(count)]
