"""Which rule a wrong prompt breaks, judged by how it differs. One fault can show in many cases."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.encoding.controls import ASSISTANT, BOS, END_THINK, EOS, THINK, USER
from orchestrator.encoding.vocabulary import PromptPiece

_JSON_LINE = re.compile(r"^\{.*\}$", re.MULTILINE)
_EFFORT = re.compile(r"\AReasoning Effort: .*?\n\n", re.DOTALL)
_EMPTY_CALL = re.compile(r'\A(invoke name="[^"]*">\n)\n(</)\Z')
_PADDED_EXPONENT = re.compile(r"(?<=\d)e(?:\+|(-)0(?=\d))")
_BOS, _EOS, _USER, _ASSISTANT, _THINK, _END_THINK = (
    PromptPiece(text, control=True) for text in (BOS, EOS, USER, ASSISTANT, THINK, END_THINK)
)


@dataclass(frozen=True)
class Diagnosis:
    rule: str | None
    """None if the difference has no telltale shape."""
    actual: list[PromptPiece]
    """The prompt to show the difference in: without its schema fault, if there is another."""
    schemas_too: bool = False


def diagnose(expected: list[PromptPiece], actual: list[PromptPiece], offers_tools: bool) -> Diagnosis:
    if expected == actual:
        return Diagnosis("tokenizer", actual)
    if actual[:1] != [_BOS] or not {_USER, _ASSISTANT} & set(actual):
        return Diagnosis("prompt-format" if _USER in expected else None, actual)
    mended = _with_schemas_of(expected, actual)
    if mended == expected:
        return Diagnosis("tool-schemas", actual)
    rule = None
    if _text(mended) == _text(expected):
        rule = "control-tokens"
    elif _without_old_reasoning(mended) == _without_old_reasoning(expected):
        rule = "reasoning-with-tools" if offers_tools else "reasoning-without-tools"
    elif _without_effort(mended) == _without_effort(expected):
        rule = "effort-text"
    return Diagnosis(rule, mended, schemas_too=mended != actual)


def differ_in_style_only(expected: list[PromptPiece], actual: list[PromptPiece]) -> bool:
    """The references' two harmless disagreements: a blank line in a call without arguments, and 1e-07 for 1e-7."""

    def plain(pieces: list[PromptPiece]) -> list[PromptPiece]:
        return [PromptPiece(_PADDED_EXPONENT.sub(r"e\1", _EMPTY_CALL.sub(r"\1\2", p.text)), p.control) for p in pieces]

    return expected != actual and plain(expected) == plain(actual)


def has_effort_text(pieces: Sequence[PromptPiece]) -> bool:
    return _without_effort(pieces) != list(pieces)


def _without_effort(pieces: Sequence[PromptPiece]) -> list[PromptPiece]:
    opening = [PromptPiece(_EFFORT.sub("", piece.text), piece.control) for piece in pieces[:2]]
    return [*(piece for piece in opening if piece.text), *pieces[2:]]


def _text(pieces: Sequence[PromptPiece]) -> str:
    return "".join(piece.text for piece in pieces)


def _preamble_length(pieces: Sequence[PromptPiece]) -> int:
    return next((index for index, piece in enumerate(pieces) if piece in (_USER, _ASSISTANT)), len(pieces))


def _tool_name(line: str) -> str | None:
    try:
        schema = json.loads(line)
    except ValueError:
        return None
    return str(schema["name"]) if "name" in schema and "parameters" in schema else None


def _with_schemas_of(expected: Sequence[PromptPiece], actual: Sequence[PromptPiece]) -> list[PromptPiece]:
    """`actual`, with each tool's line written as in `expected`."""
    preamble = _text(expected[: _preamble_length(expected)])
    right = {name: line for line in _JSON_LINE.findall(preamble) if (name := _tool_name(line))}

    def mend(piece: PromptPiece) -> PromptPiece:
        text = _JSON_LINE.sub(lambda line: right.get(_tool_name(line.group()) or "", line.group()), piece.text)
        return PromptPiece(text, piece.control)

    end = _preamble_length(actual)
    return [*map(mend, actual[:end]), *actual[end:]]


def _without_old_reasoning(pieces: Sequence[PromptPiece]) -> list[PromptPiece]:
    kept: list[PromptPiece] = []
    last_closed = max((index for index, piece in enumerate(pieces) if piece == _EOS), default=0)
    opened = None
    for index, piece in enumerate(pieces):
        if piece == _THINK and kept[-1:] == [_ASSISTANT] and index < last_closed:
            opened = len(kept)
        elif piece == _END_THINK and opened is not None:
            del kept[opened:]
            opened = None
        kept.append(piece)
    return kept
