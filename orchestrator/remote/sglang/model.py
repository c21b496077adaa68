"""What the files of a server's model say about it."""

from __future__ import annotations

import contextlib
import glob
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server

_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@dataclass
class Model:
    folder: str | None
    architectures: list[str]
    sampling: dict[str, Any]
    """What a request gets if it asks for nothing."""
    digests: dict[str, str] = field(default_factory=dict)


def describe(server: Server, info: Mapping[str, Any]) -> Model:
    """`info` is its /server_info."""
    folder = folder_of(server, info, info.get("tokenizer_path") or info["model_path"])
    sampling = _read(folder, "generation_config.json") if info.get("sampling_defaults") == "model" else {}
    preferred = info.get("preferred_sampling_params") or {}
    sampling.update(json.loads(preferred) if isinstance(preferred, str) else preferred)
    defaults = {key: sampling[key] for key in _SAMPLING if sampling.get(key) is not None}
    return Model(folder, _read(folder, "config.json").get("architectures", []), defaults)


def loaded(server: Server) -> dict[str, Any]:
    """/update_weights_from_disk changes this, and in later versions leaves /server_info as it was."""
    reply = server.endpoint().get("/model_info", timeout=30)
    if reply.status == 404:
        return {}
    if not reply.ok or not isinstance(reply.body, dict):
        raise Problem(f"/model_info: {reply.problem}")
    return reply.body


def is_of_another_family(model: Model) -> bool:
    """A DeepSeek model with another's tokenizer is not: it is a DeepSeek model with a fault."""
    if not (model.folder and model.architectures) or any(name.startswith("Deepseek") for name in model.architectures):
        return False
    tokenizer = _read(model.folder, "tokenizer_config.json")
    return bool(tokenizer) and "begin\u2581of\u2581sentence" not in json.dumps(tokenizer, ensure_ascii=False)


def is_v41(folder: str) -> bool:
    """Its config may name V4's architecture."""
    config = _read(folder, "config.json")
    return config.get("model_type") == "deepseek_v41" or "DeepseekV41" in str(config.get("architectures"))


def vocabulary_size(server: Server, info: Mapping[str, Any]) -> int | None:
    name = info.get("model_path")
    size = _read(folder_of(server, info, name), "config.json").get("vocab_size") if name else None
    return size if isinstance(size, int) else None


def folder_of(server: Server, info: Mapping[str, Any], name: str, hub: str | None = None) -> str | None:
    """`name` is a path, or an id on the Hub."""
    env = server.env
    caches = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", "/root"), ".cache")
    home = env.get("HF_HOME") or f"{caches}/huggingface"
    hub = hub or env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    cached = Path(server.on_host(f"{hub}/models--{name.replace('/', '--')}"))
    revision = info.get("revision") or "main"
    if (cached / "refs" / revision).is_file():
        revision = read_text(cached / "refs" / revision).strip()
    candidates = [server.on_host(name), *glob.glob(glob.escape(f"{cached}/snapshots/{revision}") + "*")]
    return next(filter(os.path.isdir, candidates), None)


def _read(folder: str | None, file: str) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return dict(json.loads(read_text(Path(folder, file)))) if folder else {}
    return {}
