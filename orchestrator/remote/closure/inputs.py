"""The files that a launch names: models, templates, settings and scripts."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Collection, Iterator
from functools import partial

from orchestrator.remote.closure.filesets import FileSet, single, walk
from orchestrator.remote.files import read_text
from orchestrator.remote.process.server import Server
from orchestrator.remote.sglang import model
from orchestrator.remote.systemd import scripts, units, unitsyntax

_MODEL_FLAGS = {
    "--model-path": "model_path",
    "--model": "model_path",
    "--tokenizer-path": "tokenizer_path",
    "--speculative-draft-model-path": "draft",
    "--speculative-draft-model": "draft",
    "--lora-paths": "lora_paths",
    "--revision": "revision",
    "--download-dir": "download_dir",
}
_OF_A_MODEL = re.compile(
    r"\.(safetensors|bin|pt|pth|gguf|jinja|model|tiktoken)$|/(encoding|inference)/[^/]+\.py$|/(merges|vocab)\.txt$"
    r"|(config|\.index|/tokenizer|/special_tokens_map|/added_tokens|/chat_template|/vocab)\.json$"
)
"""What a loader may read. Notes, scripts, results and backups beside the weights are left out."""
_UNREADABLE = (
    "import json, os, sys; print(json.dumps([path for path in json.load(sys.stdin) if not os.access(path, os.R_OK)]))"
)
_LONGEST_HEADER = 100 << 20
_SETTINGS = (".json", ".jinja", ".j2", ".yaml", ".yml", ".toml", ".xml", ".conf", ".pt", ".py", ".sh", ".so")
_CHANGES_BY_ITSELF = re.compile(r"(^|_)(logs?|dump|output|trace|cache|profiler?|credentials?)(_|$)", re.IGNORECASE)


def model_sets(server: Server) -> Iterator[FileSet]:
    """Those that a start loads. A name is the one in its flag, so that a link or a Hub revision that moves shows."""
    flags = server.flags(_MODEL_FLAGS)
    revision = "".join(flags["revision"].values) if "revision" in flags else None
    given = (
        value
        for dest in set(_MODEL_FLAGS.values()) - {"revision", "download_dir"}
        if dest in flags
        for value in flags[dest].values
    )
    for name in sorted({value.rpartition("=")[2] for value in given}):
        folder = model.folder_of(server, {"revision": revision}, name)
        label = f"{name}@{revision}" if revision and not os.path.isabs(name) else name
        yield FileSet("model", label, partial(_model_files, folder or server.on_host(name)))
        # The weights then go there, and the rest where it always does.
        if "download_dir" in flags and not os.path.isabs(name):
            for place in flags["download_dir"].values:
                if weights := model.folder_of(server, {"revision": revision}, name, hub=place):
                    yield FileSet("model", f"{name}@{place}", partial(_model_files, weights))


def _model_files(folder: str) -> Iterator[str]:
    if os.path.isfile(folder):
        yield folder
    configs = (os.path.join(folder, name) for name in ("config.json", "tokenizer_config.json"))
    has_own_code = any("auto_map" in read_text(path) for path in configs if os.access(path, os.R_OK))
    for path in walk(folder):
        if (_OF_A_MODEL.search(path) or (has_own_code and path.endswith(".py"))) and "/tests/" not in path[
            len(folder) :
        ]:
            yield path


def defects_in(server: Server, paths: list[str]) -> dict[str, str]:
    """Of a model's files, those that would fail its next start. Other copies of the weights do not."""
    top = min(map(os.path.dirname, paths), key=len, default="")
    paths = [path for path in paths if os.path.dirname(path) == top and path.endswith((".json", ".safetensors"))]
    index = "".join(read_text(path) for path in paths if path.endswith(".index.json") and os.access(path, os.R_OK))
    paths = [path for path in paths if not index or path.endswith(".json") or f'"{os.path.basename(path)}"' in index]
    found = dict.fromkeys(filter(_is_truncated, paths), "truncated")
    if doubtful := [path for path in paths if not os.stat(path).st_mode & stat.S_IROTH]:
        found.update(dict.fromkeys(json.loads(server.run_python(_UNREADABLE, given=json.dumps(doubtful))), "closed"))
    return found


def _is_truncated(path: str) -> bool:
    """A safetensors file starts with the length of its header, which says where each tensor ends."""
    if not (path.endswith(".safetensors") and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
        ends = re.findall(rb'"data_offsets": ?\[\d+, ?(\d+)\]', file.read(min(length, _LONGEST_HEADER)))
    return size < 8 + length + max(map(int, ends), default=0)


def named_sets(server: Server, command: Collection[str]) -> Iterator[FileSet]:
    """`command` is that of its container, if it has one."""
    named = [(dest, value) for dest, flag in server.flags({}).items() if dest != "config" for value in flag.values]
    named += [*server.env.items(), *(("", word) for word in " ".join(command).split() if word.endswith(".sh"))]
    for name, value in named:
        path = server.on_host(value.removeprefix("@"))
        if _CHANGES_BY_ITSELF.search(name):
            continue
        if value.endswith(_SETTINGS) and ":" not in value and not re.search(r"\s", value) and name != "LD_PRELOAD":
            yield single("file", path)
        elif name.endswith("_CONFIG_DIR") and name.startswith("SGLANG_") and value:
            yield FileSet("file", path, partial(walk, path))
    for path in ("/etc/nccl.conf", os.path.join(server.env.get("HOME", "/root"), ".nccl.conf")):
        yield single("file", path)


def script_sets(unit: units.Unit | None) -> Iterator[FileSet]:
    """Of every command of a unit, with the files that they source."""
    found: set[str] = set()
    if not unit:
        return
    for path in [unit.path, *(drop_in.path for drop_in in unit.drop_ins)]:
        for _, key, line in unitsyntax.directives(read_text(path)):
            if key.startswith("Exec") and (words := unitsyntax.words(line.lstrip("@-:+!"))):
                found.update(scripts.texts(words, ""))
                found.update(re.findall(r"(?<![\w=])/[\w./@+-]+\.(?:sh|py)\b", line))
    for path in sorted(filter(None, found)):
        yield single("file", path)
