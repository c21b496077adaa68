"""A checkpoint's tokenizer, in both directions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import deepseek_recipe as dr

from orchestrator.errors import CannotTell


@dataclass(frozen=True)
class PromptPiece:
    """One control token, or all the text between two."""

    text: str
    control: bool = False


def _byte_of_character() -> dict[str, int]:
    """Byte-level BPE spells the printable Latin-1 bytes as themselves, and the rest from U+0100 up."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + rank): byte for rank, byte in enumerate(others)}


_BYTES = _byte_of_character()


class Vocabulary:
    def __init__(self, text: str) -> None:
        spec = json.loads(text)
        self.tokenizer = dr.Tokenizer.from_str(text)
        self._controls: dict[int, str] = {token["id"]: token["content"] for token in spec["added_tokens"]}
        self._words: dict[int, str] = {number: word for word, number in spec["model"]["vocab"].items()}

    def encode(self, text: str) -> list[int]:
        """Every control-token spelling becomes that token."""
        return self.tokenizer.encode(text)

    def pieces(self, ids: Sequence[int]) -> list[PromptPiece]:
        pieces: list[PromptPiece] = []
        for is_text, run in groupby(ids, lambda token: token in self._words and token not in self._controls):
            if is_text:
                data = bytes(_BYTES.get(character, 0x3F) for token in run for character in self._words[token])
                pieces.append(PromptPiece(data.decode(errors="replace")))
            else:
                pieces += [
                    PromptPiece(self._controls.get(token, f"<unknown id {token}>"), control=True) for token in run
                ]
        return pieces


def load_vocabulary(path: Path) -> Vocabulary:
    try:
        status = path.stat()
        return _load(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise CannotTell(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise CannotTell(f"{path}: not a usable tokenizer.json: {error}") from error


@lru_cache(maxsize=4)
def _load(path: Path, _modified: int, _size: int) -> Vocabulary:
    return Vocabulary(path.read_text(encoding="utf-8"))
