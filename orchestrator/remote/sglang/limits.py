"""How long a prompt a worker can take without harm, from what its /server_info says."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_ROOM_FOR_OUTPUT = 16
_RESERVED_BY_DEFAULT = 512
_SMALLEST_DEFAULT_CHUNK = 2048
_V4_PAGE = 256
_RESUMES_SPLIT_PROMPTS_SINCE = (1, 0, 1)


@dataclass(frozen=True)
class SoloLimits:
    """The longest prompts, in tokens, that may go to one worker with the fake bootstrap host."""

    any_time: int
    when_idle: int


def longest_prompt(info: Mapping[str, Any]) -> int:
    """The longest that the worker will ever schedule. 0 if it does not say.

    SGLang accepts longer ones, up to max_req_input_len. They wait for room that never comes, at the head of a queue
    that nothing can pass.
    """
    accepted = _number(info, "max_req_input_len", 0)
    pool = _number(info, "max_total_num_tokens", accepted)
    rounding = 2 * _number(info, "page_size", _V4_PAGE)
    bounds = [accepted, pool - rounding]
    mode = info.get("disaggregation_mode")
    if mode != "prefill":
        # A decode worker admits a prompt only together with this many tokens to decode into.
        bounds.append(pool - rounding - _number(info, "num_reserved_decode_tokens", _RESERVED_BY_DEFAULT))
    if mode != "decode":
        # A whole chunk must fit the sliding window's pool, which is a share of the full one.
        window = int(pool * (info.get("swa_full_tokens_ratio") or 1)) - rounding
        if not 0 < _number(info, "chunked_prefill_size", 0) < window:
            bounds.append(window)
    return max(min(bounds) - _ROOM_FOR_OUTPUT, 0)


def solo_limits(info: Mapping[str, Any]) -> SoloLimits:
    chunk = _number(info, "chunked_prefill_size", 0)
    # The worker serves clients, whose requests would queue behind one that needs the whole pool.
    longest = min(longest_prompt(info) // 2, chunk if chunk > 0 else _SMALLEST_DEFAULT_CHUNK)
    needs_no_partner = info.get("disaggregation_mode") in ("decode", "null")
    if chunk < 0 or needs_no_partner or _version(info) >= _RESUMES_SPLIT_PROMPTS_SINCE:
        return SoloLimits(longest, longest)
    # With the fake host, SGLang 0.5.13 starts a split prompt over, loses the first part's KV, and dies of it. Clients'
    # prompts share the chunk, so a busy worker may split ours anywhere but within a page.
    page = _number(info, "page_size", 1)
    return SoloLimits(min(page, longest), min(max(page, _V4_PAGE), max(chunk, page), longest))


def _number(info: Mapping[str, Any], name: str, default: int) -> int:
    value = info.get(name)
    return value if isinstance(value, int) else default


def _version(info: Mapping[str, Any]) -> tuple[int, ...]:
    match = re.match(r"(\d+)\.(\d+)\.(\d+)", str(info.get("version")))
    return tuple(map(int, match.groups())) if match else ()
