"""The tokenizers of the checkpoints that workers serve, fetched once and kept by their hash."""

import base64
import hashlib
import zlib
from pathlib import Path

from orchestrator.errors import CannotTell
from orchestrator.fleet.ssh import Session
from orchestrator.paths import cache_dir
from orchestrator.remote import collect
from orchestrator.userfiles import write_atomic


def fetch_tokenizer(session: Session, folder: str, digest: str | None) -> Path:
    if not (digest and digest.isalnum()):
        raise CannotTell(f"{folder}/tokenizer.json cannot be read")
    path = cache_dir() / "tokenizers" / f"{digest}.json"
    if not path.exists():
        data = zlib.decompress(base64.b64decode(session.call(collect.tokenizer, folder)))
        if hashlib.sha256(data).hexdigest() != digest:
            raise CannotTell(f"{folder}/tokenizer.json changed while it was read")
        write_atomic(path, data)
    return path
