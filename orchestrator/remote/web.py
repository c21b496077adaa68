"""HTTP calls to a worker or a router, made from the host so that API keys stay there."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from orchestrator.remote.masking import scrub

BodyReader = Callable[[http.client.HTTPResponse], bytes]


@dataclass(frozen=True)
class HttpReply:
    status: int
    """0 if there was no HTTP answer; `body` then says why."""
    body: Any
    """Parsed JSON, or else the text."""
    secrets: tuple[str | None, ...] = field(default=(), repr=False, compare=False)
    """What `problem` must not show."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def problem(self) -> str:
        detail = self.body
        while isinstance(detail, dict) and (detail.get("message") or detail.get("error")):
            detail = detail.get("message") or detail.get("error")
        text = " ".join(scrub(str(detail), self.secrets).split())[:300]
        return f"HTTP {self.status} {text}".strip() if self.status else text


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(default=None, repr=False)
    other_keys: tuple[str, ...] = field(default=(), repr=False)
    """They are not sent, but an error may quote them."""

    def get(self, path: str, timeout: float = 10) -> HttpReply:
        return self.call("GET", path, None, timeout)

    def post(self, path: str, body: Any, timeout: float = 30) -> HttpReply:
        return self.call("POST", path, body, timeout)

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        timeout: float = 10,
        read: BodyReader = http.client.HTTPResponse.read,
    ) -> HttpReply:
        # http.client, unlike urllib, neither follows redirects nor obeys a proxy variable with our key in hand.
        parts = urlsplit(self.url)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=ssl.create_default_context())
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=timeout)
        )
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        try:
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, parts.path.rstrip("/") + path, data, headers)
            with connection.getresponse() as response:
                text = read(response).decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            return HttpReply(0, f"{self.url}{path}: {getattr(error, 'strerror', None) or error}")
        finally:
            connection.close()
        secrets = (self.key, *self.other_keys)
        try:
            return HttpReply(response.status, json.loads(text), secrets)
        except ValueError:
            return HttpReply(response.status, text, secrets)


def unreachable(addresses: Mapping[str, tuple[str, int]]) -> dict[str, str]:
    """By name, why each takes no connection."""

    def why(address: tuple[str, int]) -> str:
        try:
            socket.create_connection(address, timeout=3).close()
        except OSError as error:
            return error.strerror or str(error)
        return ""

    return {name: reason for name, address in addresses.items() if (reason := why(address))}


def url_of(bind: str, port: int) -> str:
    """Where a host reaches what listens on this address of its own."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind, bind)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
