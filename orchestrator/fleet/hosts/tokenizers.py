"""The tokenizers of the checkpoints that workers serve, fetched once and kept by their hash."""

import base64
import hashlib
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.errors import CannotTell
from orchestrator.fleet.transport.ssh import Session
from orchestrator.paths import cache_dir
from orchestrator.remote import fetching
from orchestrator.remote.process.server import ServerRef
from orchestrator.userfiles import write_atomic

_fetching = threading.Lock()


def fetch_tokenizer(session: Session, ref: ServerRef, folder: str, digest: str | None) -> Path:
    if not (digest and digest.isalnum()):
        raise CannotTell(f"{folder}/tokenizer.json cannot be read")
    path = cache_dir() / "tokenizers" / f"{digest}.json"
    if path.exists():
        return path
    with _turn():
        if not path.exists():
            _fetch(session, ref, folder, digest, path)
    return path


@contextmanager
def _turn() -> Iterator[None]:
    """Most workers have the same tokenizer, so one fetches it. The others wait, but not long for a slow host."""
    is_mine = _fetching.acquire(timeout=10)
    try:
        yield
    finally:
        if is_mine:
            _fetching.release()


def _fetch(session: Session, ref: ServerRef, folder: str, digest: str, path: Path) -> None:
    data = zlib.decompress(base64.b64decode(session.call(fetching.tokenizer, ref, folder)))
    if hashlib.sha256(data).hexdigest() != digest:
        raise CannotTell(f"{folder}/tokenizer.json changed while it was read")
    write_atomic(path, data)
