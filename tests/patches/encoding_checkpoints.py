"""Checkpoint folders for tests, made from the lab's."""

from pathlib import Path

from orchestrator.encoding import render
from orchestrator.encoding.controls import BOS, USER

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
