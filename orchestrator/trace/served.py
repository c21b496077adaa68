"""What one worker's log lines say about one request."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.logs.events import Cut, Damaged, Event, as_cut, parse_event
from orchestrator.remote.logs.join import Logged

_LINE_NAMES = {"client": "Receive OpenAI", "received": "Receive", "finished": "Finish"}
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "max_new_tokens")


@dataclass(frozen=True)
class LoggedReply:
    text: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    only_prefill: bool = False
    """A prefill worker makes one token and hands the request on, so its account of the reply says little."""


@dataclass(frozen=True)
class Served:
    place: str
    logged: Logged
    request: dict[str, Any] | None = None
    """What the worker received, with the server's defaults filled in."""
    cut_fields: frozenset[str] = frozenset()
    """The keys in `request` whose values the log level cut."""
    text: str | Cut | None = None
    ids: list[int] | Cut | None = None
    sampling: dict[str, float] = field(default_factory=dict)
    reply: LoggedReply | None = None
    damaged: tuple[str, ...] = ()
    sent_as_text: bool = False
    """It arrived as a prompt, so no chat request led to it."""

    @property
    def is_of_responses(self) -> bool:
        return self.request is None and (self.logged.rid or "").startswith("resp_")


def read_served(place: str, logged: Logged) -> Served:
    events: dict[str, Event] = {}
    for kind in logged.lines.keys() & _LINE_NAMES.keys():
        try:
            events[kind] = parse_event(logged.lines[kind])
        except Damaged:
            continue
    client, received, finished = map(events.get, _LINE_NAMES)
    inner = {**(received.obj if received else {}), **(finished.obj if finished else {})}
    cut_fields: set[str] = set()
    request = _flattened(client.obj, "", cut_fields) if client else None
    sampling = inner.get("sampling_params")
    sampling = sampling if isinstance(sampling, dict) else request or {}
    return Served(
        place=place,
        logged=logged,
        request=request,
        cut_fields=frozenset(cut_fields),
        text=inner.get("text") if _is_made_of(inner.get("text"), str, str) else None,
        ids=inner.get("input_ids") if _is_made_of(inner.get("input_ids"), list, int) else None,
        sampling={name: sampling[name] for name in _SAMPLING if isinstance(sampling.get(name), int | float)},
        reply=_reply(finished.out) if finished else None,
        damaged=tuple(name for kind, name in _LINE_NAMES.items() if kind in logged.lines and kind not in events),
        sent_as_text=bool(received and received.obj.get("text")),
    )


def _is_made_of(value: Any, whole: type[str] | type[list[Any]], part: type) -> bool:
    """False for a batch, whose fields are lists of what a single request has."""
    ends = (value.head, value.tail) if isinstance(value, Cut) else (value,)
    return all(isinstance(end, whole) and (whole is str or set(map(type, end)) == {part}) for end in ends)


def _flattened(value: Any, key: str, cut_fields: set[str]) -> Any:
    if as_cut(value):
        cut_fields.add(key)
    if isinstance(value, Cut):
        gap = "..." if isinstance(value.head, str) else ["..."]
        return _flattened(value.head + gap + value.tail, key, cut_fields)
    if isinstance(value, dict):
        return {name: _flattened(item, name, cut_fields) for name, item in value.items()}
    return [_flattened(item, key, cut_fields) for item in value] if isinstance(value, list) else value


def _reply(out: dict[str, Any]) -> LoggedReply:
    meta = out.get("meta_info")
    meta = meta if isinstance(meta, dict) else {}
    reason = meta.get("finish_reason")
    reason = reason if isinstance(reason, dict) else {"type": reason}
    text = _flattened(out.get("text"), "", set())
    counts = [meta.get(f"{name}_tokens") for name in ("prompt", "cached", "completion")]
    prompt, cached, completion = (count if isinstance(count, int) else None for count in counts)
    return LoggedReply(
        text=text if isinstance(text, str) else None,
        finish_reason=reason["type"] if isinstance(reason.get("type"), str) else None,
        prompt_tokens=prompt,
        cached_tokens=cached,
        completion_tokens=completion,
        only_prefill=reason.get("type") == "length" and reason.get("length") == 0,
    )
