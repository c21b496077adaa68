"""What a worker runs: a release, a runtime, and its rendered unit, environment and keys."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2
import yaml

from orchestrator.errors import BadInput
from orchestrator.fleet import declared
from orchestrator.fleet.model import Worker
from orchestrator.paths import shipped
from orchestrator.remote.systemd.unitsyntax import quote_env, quote_word
from orchestrator.stack import Release


@dataclass(frozen=True)
class Deployment:
    id: str
    release: Release
    python: str
    env: dict[str, str] = field(repr=False)
    files: dict[str, str] = field(repr=False)

    @property
    def unit_sha256(self) -> str:
        return hashlib.sha256(self.files["unit"].encode()).hexdigest()


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("playbooks") / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(unit_word=quote_word, env_value=quote_env)
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(values)


def deployment_for(worker: Worker, release: Release, python: str) -> Deployment:
    if not worker.settings.model_path:
        raise BadInput(
            f"inventory: {worker.host}: dsv4_model_path is not set", "dsv4ops adopt reads it from a live fleet"
        )
    # The id covers every byte, but some of those bytes name the id: so render without it first.
    draft = _files(worker, release, python, "")[1]
    identifier = hashlib.sha256(json.dumps(draft).encode()).hexdigest()[:12]
    env, files = _files(worker, release, python, identifier)
    patches = [{"name": patch.name, "env": dict(patch.env)} for patch in release.patches]
    files["deployment.json"] = json.dumps({"format": 1, "release": release.id, "patches": patches}, indent=1)
    return Deployment(identifier, release, python, env, files)


def _files(worker: Worker, release: Release, python: str, identifier: str) -> tuple[dict[str, str], dict[str, str]]:
    settings, folder, keys = worker.settings, worker.place.deployment(identifier), declared.keys(worker)
    env = {**declared.environment(worker, release.id, python, release.env), declared.DEPLOYMENT_VARIABLE: identifier}
    command = [python, "-m", "sglang.launch_server", *declared.arguments(worker)]
    unit = render(
        "worker.service",
        role=worker.role,
        release=release.id,
        user=settings.user,
        cache=f"{settings.root}/cache/{release.id}",
        folder=folder,
        command=[*command, *(["--config", f"{folder}/keys.yaml"] if keys else [])],
        service=settings.service,
    )
    return env, {"unit": unit, "env": render("env", env=env), **({"keys.yaml": yaml.safe_dump(keys)} if keys else {})}
