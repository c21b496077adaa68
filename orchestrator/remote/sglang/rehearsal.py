"""Running the server's own request handlers beside it, in front of a scripted engine.

A live worker cannot be told what to generate, and a prefill or decode worker cannot be asked alone on any API but chat.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from orchestrator.remote.masking import scrub
from orchestrator.remote.problems import Problem, explain
from orchestrator.remote.process.server import Server
from orchestrator.remote.sglang import model
from orchestrator.remote.web import HttpReply

_TIMEOUT = 180
_APART = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

Groups = dict[str, dict[str, Any]]


def run(server: Server, folder: str, settings: dict[str, Any], program: str, groups: Groups) -> Groups:
    """The outcome of each exchange, by group and name. Status 0 means that the handlers could not be run."""
    if not any(groups.values()):
        return groups
    # Given a name and not a folder, SGLang would download it.
    folders = {"tokenizer": folder, "model": model.folder_of(server, settings, settings["model_path"]) or folder}
    job = {"first_path": server.first_path, "settings": settings, "groups": groups, **folders}
    apart = replace(server, env={**server.env, **_APART})
    try:
        answer = json.loads(apart.run_python(program, given=json.dumps(job), timeout=_TIMEOUT))
    except (Problem, OSError) as error:
        answer = {"problem": explain(error)}
    if "problem" in answer:
        why = scrub(f"its request handlers could not be run apart from it: {answer['problem']}", server.keys)
        return {group: {name: {"status": 0, "error": why} for name in names} for group, names in groups.items()}
    outcomes: Groups = answer["groups"]
    for outcome in (outcome for group in outcomes.values() for outcome in group.values()):
        if "error" in outcome:
            outcome["error"] = HttpReply(outcome["status"], outcome["error"], tuple(server.keys)).problem
    return outcomes
