"""Seeded random model output, and what deepseek-recipe makes of it."""

import contextlib
import json
from dataclasses import dataclass
from random import Random

import deepseek_recipe as dr

from orchestrator.encoding import replies
from orchestrator.encoding.replies import call_block, invoke

OPTIONS = dr.ConversionOptions().with_model_alias("served", dr.ModelVersion.DeepseekV4Pro)
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in ("ls", "write")]
# None ends like the start of a tag: recipe then keeps one of the newlines that follow, depending on the cuts.
_WORDS = ["A plan", ".", "\n", "\n\n", " ", "a < b", "<｜x", "</t>", "<b>", "渡轮", "🧵", '"', "\\", "parameter", "{"]
_VALUES = [-7, 42, 1.5e-3, True, None, [], [1, -2, "a"], {"x": {"y": "é<"}}]


@dataclass(frozen=True)
class Reply:
    reasoning: str
    content: str
    calls: list
    """Each is a name and its arguments: parsed, unless they were cut off."""
    finish: str


def reply_of(choices) -> Reply:
    """From the choice of a whole reply, or from those of its chunks."""
    parts = [choice.get("message") or choice["delta"] for choice in choices]
    calls = []
    for function in (call["function"] for part in parts for call in part.get("tool_calls") or ()):
        # Stock SGLang can send arguments whose name it has lost.
        if function.get("name") or not calls:
            calls.append([function["name"], ""])
        calls[-1][1] += function.get("arguments") or ""
    for call in calls:
        with contextlib.suppress(ValueError):
            call[1] = json.loads(call[1])
    texts = ("".join(part.get(key) or "" for part in parts) for key in ("reasoning_content", "content"))
    return Reply(*texts, calls, choices[-1]["finish_reason"])


def by_recipe(request) -> Reply:
    return Reply(**replies.by_recipe(request, request["script"]["text"]))


def asking(text, thinks=False, tools=TOOLS, **script) -> dict:
    """A chat request to which the engine answers `text`."""
    request = {"messages": [{"role": "user", "content": "Go."}], "chat_template_kwargs": {"thinking": thinks}}
    return {**request, **({"tools": tools} if tools else {}), "script": {"text": text, **script}}


def random_request(seed: int) -> dict:
    random = Random(seed)

    def prose():
        return "".join(random.choices(_WORDS, k=random.randrange(8)))

    def call():
        keys = random.sample(["path", "n", "über"], random.randrange(4))
        arguments = {key: random.choice([prose(), prose() + "</think>", random.choice(_VALUES)]) for key in keys}
        return invoke(random.choice(["ls", "write", "undeclared"]), arguments)

    thinks, has_tools = random.random() < 0.5, random.random() < 0.8
    calls = call_block(*(call() for _ in range(random.randint(1, 3)))) if has_tools and random.random() < 0.8 else ""
    text = (prose() + "</think>" if thinks and random.random() < 0.8 else "") + prose() + calls
    steps = [random.choice([1, 1, 2, 3, 5, 8, 40]) for _ in range(20)]
    return asking(text + (prose() if random.random() < 0.2 else "") or "ok", thinks, has_tools and TOOLS, steps=steps)
