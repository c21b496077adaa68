"""Checkpoint folders for tests, made from the lab's."""

import json
from pathlib import Path

from orchestrator.encoding import render
from orchestrator.encoding.controls import BOS, SYSTEM, USER

# The real 0731 encoder was not available. This is the preview one with the paragraphs that deepseek-recipe writes.
_JULY = """

EFFORT_TEXTS = {{"low": "", "high": {high!r}, "max": {max!r}}}
_encode_preview = encode_messages


def encode_messages(messages, thinking_mode, reasoning_effort=None):
    text = EFFORT_TEXTS[reasoning_effort or "low"] if thinking_mode == "thinking" else ""
    return bos_token + text + _encode_preview(messages, thinking_mode, add_default_bos_token=False)
"""


def _paragraph(effort: str) -> str:
    prompt = render({"messages": [{"role": "user", "content": ""}], "reasoning_effort": effort}, "0731")
    return prompt.removeprefix(BOS).partition(USER)[0]


def with_encoder(model: Path, folder: Path, source: str | None) -> Path:
    for file in model.glob("*.json"):
        (folder / file.name).symlink_to(file)
    if source is not None:
        (folder / "encoding").mkdir()
        (folder / "encoding/encoding_dsv4.py").write_text(source)
    return folder


def july_checkpoint(model: Path, folder: Path) -> Path:
    preview = (model / "encoding/encoding_dsv4.py").read_text()
    return with_encoder(model, folder, preview + _JULY.format(high=_paragraph("high"), max=_paragraph("max")))


# The real V4.1 encoder was not available either. This one has its interface, and deepseek-recipe's prompts.
_V41 = """
import deepseek_recipe as dr


def encode_messages(messages, thinking_mode, reasoning_effort=None):
    first, last = messages[0], messages[-1]
    body = {{"model": "m", "reasoning_effort": (reasoning_effort or "high") if thinking_mode == "thinking" else "none"}}
    if "tools" in first:
        body["tools"] = first.pop("tools")
    if "response_format" in first:
        schema = {{"name": "reply", "schema": first.pop("response_format")}}
        body["response_format"] = {{"type": "json_schema", "json_schema": schema}}
    if "task" in last or any(call["id"][-1] not in "ab" for each in messages for call in each.get("tool_calls", ())):
        raise NotImplementedError
    last["prefix"] = last.pop("wo_eos", False)
    options = dr.ConversionOptions().with_model_alias("m", dr.ModelVersion.DeepseekV41Flash)
    conversation = dr.ChatCompletionRequest({{**body, "messages": messages}}).convert(options).conversation
    return dr.DeepseekV41Encoding().render_conversation(conversation).prompt.replace(" calls>", {block!r})
"""


def v41_checkpoint(model: Path, folder: Path, block: str | None = " calls>") -> Path:
    """With another `block`, it is a later one, whose markup recipe does not know. With None, it has no encoder."""
    spare = next(
        each for each in json.loads((model / "tokenizer.json").read_text())["added_tokens"] if each["id"] == 128799
    )
    for file in model.glob("*.json"):
        text = file.read_text().replace(spare["content"], SYSTEM)
        (folder / file.name).write_text(
            json.dumps({**json.loads(text), "model_type": "deepseek_v41"}) if file.name == "config.json" else text
        )
    if block:
        (folder / "encoding").mkdir()
        (folder / "encoding/encoding.py").write_text(_V41.format(block=block))
    return folder
