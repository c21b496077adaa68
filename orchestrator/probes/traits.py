"""What a probe must know of a server, and how much it may ask of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.remote.sglang.limits import longest_prompt

_MOST_AT_ONCE = 32
_MOST_AT_ONCE_BESIDE_USERS = 8


@dataclass(frozen=True)
class Traits:
    model: str
    room: int
    """The most tokens that our requests may hold at one time, in one prompt or in several."""
    weights: str = ""
    """The model's path."""
    accepted: int | None = None
    """The longest prompt that it takes from a client, if it says."""
    at_once: int = _MOST_AT_ONCE_BESIDE_USERS
    chunk: int = 0
    """A longer prompt is prefilled in pieces. 0 if it never is, or if that is not known."""
    ranks: int = 1
    has_cache: bool = True
    has_transfer: bool = False
    is_known_to_copy: bool = False
    """Whether it is a fault, and no limit of the model, if it cannot repeat what it has just read."""

    def beside_users(self) -> "Traits":
        """They keep half of the KV pool, and at least half of the places in a batch."""
        at_once = min(max(self.at_once // 2, 2), _MOST_AT_ONCE_BESIDE_USERS)
        return replace(self, room=self.room // 2, at_once=at_once)


def traits_of(infos: Sequence[Mapping[str, Any]], architectures: Sequence[str]) -> Traits:
    """From the /server_info of each worker of a group, the one that reads the prompt first."""
    reader = infos[0]
    places = [info.get("max_running_requests") or _MOST_AT_ONCE for info in infos]
    return Traits(
        model=infos[-1]["served_model_name"],
        room=min(map(longest_prompt, infos)),
        weights=reader.get("model_path") or "",
        accepted=min(info["max_req_input_len"] for info in infos),
        at_once=min(*places, _MOST_AT_ONCE),
        chunk=max(reader.get("chunked_prefill_size") or 0, 0),
        ranks=max(info.get("dp_size") or 1 for info in infos),
        has_cache=not reader.get("disable_radix_cache"),
        has_transfer=len(infos) > 1,
        is_known_to_copy=any(name.startswith("Deepseek") for name in architectures),
    )


@dataclass(frozen=True)
class Effort:
    max_tokens: int
    """The longest prompt that a probe makes up."""
    floor: float
    """In nats: a smaller difference is never a fault."""
    most_runs: int = 128
    """Planted in one prompt."""
    new_tokens: int = 256
    burst_requests: int = 1000
    burst_seconds: float = 120
    burst_checks: int = 1000
    """A burst also ends once it has had to ask this many of its requests again, alone."""

    def light(self) -> "Effort":
        return Effort(min(self.max_tokens, 8192), self.floor, 16, 128, 100, burst_seconds=20)
