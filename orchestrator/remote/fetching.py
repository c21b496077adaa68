"""What the controller fetches from a worker when it needs it, as the server sees it. Changes nothing."""

from __future__ import annotations

import base64
import zlib
from pathlib import Path
from typing import Any

from orchestrator.remote.process.server import ServerRef, find_server, require_server
from orchestrator.remote.releases import export, in_image
from orchestrator.remote.releases.code import Location
from orchestrator.remote.sglang import checkpoint


def references(ref: ServerRef, folder: str, plan: dict[str, Any]) -> dict[str, Any]:
    """What the checkpoint's own encoder says."""
    server = require_server(ref)
    return server.call(checkpoint.inspect, folder, server.python, server.user, plan)


def source_tree(ref: ServerRef, location: Location) -> export.SourceTree:
    server = find_server(ref)
    if server and server.container:
        return in_image.source_tree(server, server.container, location)
    return export.source_tree(location)


def tokenizer(ref: ServerRef, folder: str) -> str:
    """tokenizer.json, deflated, in base64."""
    server = find_server(ref)
    return server.call(_deflated_tokenizer, folder) if server else _deflated_tokenizer(folder)


def _deflated_tokenizer(folder: str) -> str:
    return base64.b64encode(zlib.compress(Path(folder, "tokenizer.json").read_bytes(), 3)).decode()
