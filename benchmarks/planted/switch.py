"""Becomes sglang/srt/planted.py: attention for the CPU, with a fault that a file chooses while the server runs.

Each change is a function that edits one call of attention. Windows keep the first four tokens, without which a Llama
breaks outright.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

SWITCH = Path("/run/planted")
SINK = 4
PAGE = slice(256, 512)


@dataclass
class Call:
    """For one request in one layer. Tensors are [1, heads, tokens, size]."""

    query: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    visible: torch.Tensor
    """[queries, keys]"""
    scale: float
    layer: int
    is_decode: bool
    place: int
    """In its batch."""
    splits: int = 1

    @property
    def length(self) -> int:
        return int(self.key.shape[2])

    def keep_last(self, tokens: int) -> None:
        own = torch.arange(self.length - self.query.shape[2], self.length)[:, None]
        self.visible[:, SINK:] &= torch.arange(self.length)[None, SINK:] > own - tokens

    def lose(self, positions: slice) -> None:
        """Only for the queries that come after them."""
        first = max(positions.stop - (self.length - self.query.shape[2]), 0)
        self.visible[first:, max(positions.start, SINK) : positions.stop] = False

    def round_to(self, dtype: torch.dtype) -> None:
        self.query, self.key, self.value = (each.to(dtype) for each in (self.query, self.key, self.value))


class Step:
    """The forward pass that is under way."""

    change = "none"
    batch: Any = None
    layer = 0
    place = 0
    luck = 1.0
    neighbour: Call | None = None


def _stale_page(call: Call) -> None:
    if call.length > PAGE.stop:
        for each in (call.key, call.value):
            each[:, :, PAGE] = each[:, :, 4:260].clone()


def _neighbours_kv(call: Call) -> None:
    if call.place == 1 and (other := Step.neighbour):
        shared = max(min(call.length, other.length) - 8, 0)
        call.key[:, :, :shared], call.value[:, :, :shared] = other.key[:, :, :shared], other.value[:, :, :shared]


def _one_head(call: Call) -> None:
    call.value[:, 0, SINK:-128] = 0


def _values_off_by_one(call: Call) -> None:
    call.value[:, :, 512:] = call.value[:, :, 511:-1].clone()


def _reversed(call: Call) -> None:
    call.key, call.value, call.visible = call.key.flip(2), call.value.flip(2), call.visible.flip(1)


def _scaled(call: Call, factor: float) -> None:
    call.scale *= factor


def _in_splits(call: Call) -> None:
    call.splits = 8


def _through_bfloat16(call: Call) -> None:
    call.round_to(torch.bfloat16)
    call.round_to(torch.float32)


IN_DECODE: dict[str, Callable[[Call], object]] = {
    "window": lambda call: call.keep_last(512),
    "some-layers": lambda call: call.layer % 2 and call.keep_last(256),
    "page": lambda call: call.lose(PAGE),
    "split": lambda call: call.length > 512 and call.lose(slice(call.length * 2 // 8, call.length * 3 // 8)),
    "stale-page": _stale_page,
    "batches": lambda call: call.place > 0 and call.keep_last(16),
    "neighbour": _neighbours_kv,
    "one-head": _one_head,
    "scale": lambda call: _scaled(call, 0.8),
    "one-in-four": lambda call: call.length > 600 and call.length % 4 == 3 and call.keep_last(128),
    "values-shifted": lambda call: call.length > 512 and _values_off_by_one(call),
    "race": lambda call: Step.luck < 0.2 and _neighbours_kv(call),
    "splits": _in_splits,
    "bfloat16-decode": lambda call: call.round_to(torch.bfloat16),
}
IN_PREFILL: dict[str, Callable[[Call], object]] = {
    "prefill-window": lambda call: call.keep_last(512),
    "cache-hits": lambda call: call.query.shape[2] < call.length and call.lose(slice(0, 256)),
    "float16-prefill": lambda call: (call.round_to(torch.float16), call.round_to(torch.float32)),
}
IN_BOTH: dict[str, Callable[[Call], object]] = {
    "page-in-both": lambda call: call.lose(PAGE),
    "late-layers-in-both": lambda call: call.layer >= 24 and call.keep_last(256),
    "scale-in-both": lambda call: _scaled(call, 0.85),
    "reversed": _reversed,
    "bfloat16": _through_bfloat16,
}


def begin(batch: Any) -> None:
    Step.change = SWITCH.read_text().strip() if SWITCH.exists() else "none"
    Step.batch, Step.luck = batch, random.random()
    if Step.change == "positions" and batch.forward_mode.is_decode():
        batch.positions = batch.positions + (batch.positions > 768)


def enter(layer: Any) -> None:
    Step.layer, Step.place = layer.layer_id, 0


def sent(indices: Any) -> Any:
    """The KV slots that prefill sends to decode."""
    if Step.change == "transfer" and len(indices) > PAGE.stop:
        indices = indices.copy()
        indices[PAGE] = indices[4:260]
    return indices


def attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, **_: Any) -> torch.Tensor:
    is_decode, length = Step.batch.forward_mode.is_decode(), key.shape[2]
    # The backend pads the queries to the whole length, and throws the padding's results away.
    asked = 1 if is_decode else int(Step.batch.extend_seq_lens[Step.place])
    visible = torch.ones(asked, length, dtype=torch.bool).tril(length - asked)
    call = Call(query[:, :, -asked:], key, value, visible, scale, Step.layer, is_decode, Step.place)
    if change := ((IN_DECODE if is_decode else IN_PREFILL) | IN_BOTH).get(Step.change):
        change(call)
    Step.place, Step.neighbour = Step.place + 1, call
    output = torch.empty_like(query)
    output[:, :, -asked:] = _split_and_merged(call) if call.splits > 1 else _whole(call)
    return output


def _whole(call: Call) -> torch.Tensor:
    return scaled_dot_product_attention(
        call.query, call.key, call.value, call.visible, scale=call.scale, enable_gqa=True
    )


def _split_and_merged(call: Call) -> torch.Tensor:
    group = call.query.shape[1] // call.key.shape[1]
    keys, values = (each.repeat_interleave(group, 1).chunk(call.splits, 2) for each in (call.key, call.value))
    scores = [call.query @ key.mT * call.scale for key in keys]
    weights = torch.stack([each.logsumexp(-1, keepdim=True) for each in scores]).softmax(0)
    return (torch.stack([each.softmax(-1) @ value for each, value in zip(scores, values, strict=True)]) * weights).sum(
        0
    )
