"""Clients that keep a lab's router busy, and count what fails."""

import http.client
import json
import threading
import time
from dataclasses import dataclass, field
from types import TracebackType
from urllib.parse import urlsplit

from orchestrator.lab.serving import MODEL_NAME

_TOKENS = 8
_TIMEOUT = 30


@dataclass
class Load:
    """Every other client streams. A stream that ends early counts as failed, though its status was 200."""

    url: str
    clients: int = 2
    pause: float = 0.5
    key: str | None = None
    sent: int = 0
    failures: list[str] = field(default_factory=list)
    _stop: threading.Event = field(default_factory=threading.Event)
    _counting: threading.Lock = field(default_factory=threading.Lock)
    _threads: list[threading.Thread] = field(default_factory=list)

    def __enter__(self) -> "Load":
        self._threads = [
            threading.Thread(target=self._run, args=[n % 2 == 0], daemon=True) for n in range(self.clients)
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _run(self, stream: bool) -> None:
        while not self._stop.wait(self.pause):
            problem = self._request(stream)
            with self._counting:
                self.sent += 1
                if problem:
                    self.failures.append(f"{time.strftime('%H:%M:%S')} {problem}")

    def _request(self, stream: bool) -> str | None:
        body = {"model": MODEL_NAME, "messages": [{"role": "user", "content": f"Lab request {self.sent}"}]}
        headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {self.key}"} if self.key else {})}
        options = {"stream": stream, "max_tokens": _TOKENS, "ignore_eos": True}
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=_TIMEOUT)
        try:
            connection.request("POST", "/v1/chat/completions", json.dumps({**body, **options}), headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            return f"{type(error).__name__}: {error}"
        finally:
            connection.close()
        is_whole = '"finish_reason":"length"' in text.replace(" ", "") and (not stream or "[DONE]" in text)
        return None if response.status == 200 and is_whole else f"HTTP {response.status}: {text[-200:]}"
