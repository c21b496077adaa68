"""A server that is known by nothing but its address: one SGLang worker, or a router or a balancer before some."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from orchestrator.errors import BadInput, CannotTell
from orchestrator.probes.channel import Channel
from orchestrator.probes.traits import Traits, traits_of
from orchestrator.remote.process.vitals import WatchedWorker
from orchestrator.remote.sglang.pair import Answer, Request, Sender
from orchestrator.remote.web import Endpoint, HttpReply

KEY_VARIABLE = "DSV4OPS_API_KEY"
ROOM_BEHIND_A_ROUTER = 4096
"""A prompt that does not fit a worker's KV pool can hang that worker, and a router does not tell the pool's size."""


@dataclass(frozen=True)
class UrlChannel(Channel):
    endpoint: Endpoint
    ranks: int = 1

    def __str__(self) -> str:
        return self.endpoint.url

    def ask(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        keys = [self.endpoint.key] if self.endpoint.key else []
        sender = Sender({"server": WatchedWorker(self.endpoint)}, {"server": self.ranks}, keys)
        return sender.send_all(requests, at_once, timeout)


def endpoint_at(url: str, key: str | None) -> Endpoint:
    """Takes the URL that an OpenAI client is given too, which ends in /v1."""
    try:
        parts = urlsplit(url.strip())
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise BadInput("--url is not an HTTP address", "give one such as http://server.example:30000")
    if parts.username is not None or parts.query:
        raise BadInput("--url may hold neither a login nor a query", f"put the API key in {KEY_VARIABLE}")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{KEY_VARIABLE} holds a character that cannot be sent in a header")
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return Endpoint(f"{parts.scheme}://{parts.netloc}{path}", key or None)


def look_at(endpoint: Endpoint, vouched_tokens: int | None) -> tuple[UrlChannel, Traits, str | None]:
    """Also returns what a router in between hides. The operator vouches that prompts of so many tokens fit."""
    info = _get(endpoint, "/server_info")
    if info.ok and isinstance(info.body, dict) and "max_req_input_len" in info.body:
        if (role := info.body.get("disaggregation_mode")) in ("prefill", "decode"):
            raise BadInput(f"{endpoint.url} is a {role} worker, which cannot answer alone", "give the router's address")
        model = _get(endpoint, "/model_info").body
        architectures = model.get("architectures") if isinstance(model, dict) else None
        traits = traits_of([info.body], architectures or ()).beside_users()
        return UrlChannel(endpoint, traits.ranks), traits, None

    models = _get(endpoint, "/v1/models")
    listed = models.body.get("data") if models.ok and isinstance(models.body, dict) else None
    if not listed:
        why = "it lists no model" if models.ok else models.problem
        raise CannotTell(f"no SGLang server answers at {endpoint.url}: /v1/models: {why}")
    traits = Traits(model=listed[0]["id"], room=vouched_tokens or ROOM_BEHIND_A_ROUTER)
    if accepted := listed[0].get("max_model_len"):
        traits = replace(traits, accepted=accepted, room=min(traits.room, accepted * 7 // 8))
    hidden = (
        "a router is in between. It hides which worker and DP rank answered, so one may have gone untested, and a "
        "fault of one may be taken for noise. It retries requests that fail. It hides the size of the KV pool, so "
        f"prompts have at most {traits.room} tokens (--max-tokens). With an inventory, each worker is tested"
    )
    return UrlChannel(endpoint), traits, hidden


def _get(endpoint: Endpoint, path: str) -> HttpReply:
    reply = endpoint.get(path, timeout=30)
    if reply.status in (401, 403):
        fix = f"check {KEY_VARIABLE}" if endpoint.key else f"put its API key in {KEY_VARIABLE}"
        raise CannotTell(f"{endpoint.url} refuses us: {reply.problem}", fix)
    if not reply.status:
        raise CannotTell(f"no answer from {reply.problem}")
    return reply
