"""A deployment as systemd takes it: a unit, an environment file and a file of keys."""

import functools
import hashlib
import json
import re
import shlex
from typing import Any

import jinja2
import yaml

from orchestrator.errors import BadInput
from orchestrator.fleet import declared
from orchestrator.fleet.model import Worker
from orchestrator.fleet.supervisors.supervisor import Deployment
from orchestrator.fleet.supervisors.systemd import containers, secrecy
from orchestrator.paths import shipped
from orchestrator.remote.containers.container import own_name
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.layout import cache_folder
from orchestrator.remote.systemd.unitsyntax import quote_env, quote_word
from orchestrator.stack.release.built import Release


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("playbooks") / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(unit_word=quote_word, env_value=quote_env, shell_word=shlex.quote)
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(values)


def deployment_for(
    worker: Worker, release: Release, python: str, identifier: str | None = None, cache: str | None = None
) -> Deployment:
    if not worker.settings.model_path:
        hint = "dsv4ops adopt reads it from a live fleet"
        raise BadInput(f"inventory: {worker.host}: dsv4_model_path is not set", hint)
    cache = cache or release.id
    # The id covers every byte, but some of those bytes name the id: so render without it first.
    runtime = declared.image_runtime(worker, {release.image.reference: release.image.pin} if release.image else {})
    if identifier is None:
        _, draft = _launch(worker, release, python, runtime, "", cache)
        identifier = hashlib.sha256(json.dumps(draft).encode()).hexdigest()[:12]
    env, files = _launch(worker, release, python, runtime, identifier, cache)
    patches = [{"name": patch.name, "env": dict(patch.env)} for patch in release.patches]
    described = {"format": 1, "release": release.id, "patches": patches}
    described |= {} if cache == release.id else {"cache": cache}
    files["deployment.json"] = json.dumps(
        described | ({"container_args": runtime.options} if runtime else {}), indent=1
    )
    earlier_form = files["unit"]
    if not (worker.settings.working_folder or runtime):
        files["unit"] = _remaking_its_cache(earlier_form, worker.settings.user)
    return Deployment(identifier, release, python, env, files, earlier_form, runtime, cache=cache)


def _remaking_its_cache(unit: str, user: str) -> str:
    """People delete JIT caches, and a unit whose working folder is gone cannot start. This is no part of the id."""
    lines = rf"WorkingDirectory=-\1\nExecStartPre=+install -d -o {user} \1"
    return re.sub(r"(?m)^WorkingDirectory=(.*)$", lines, unit, count=1)


def _launch(
    worker: Worker, release: Release, python: str, runtime: ImageRuntime | None, identifier: str, cache: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The environment, and the files by name."""
    settings = worker.settings
    folder = worker.folder.deployment(identifier)
    arguments, keys = secrecy.split_arguments(worker)

    env = declared.environment(worker, release.id, python, release.env, cache)
    env[declared.DEPLOYMENT_VARIABLE] = identifier
    command = [*settings.launch_prefix, python, "-m", "sglang.launch_server", *arguments]
    if keys:
        command += ["--config", f"{folder}/keys.yaml"]
    if runtime:
        command = [*containers.run_command(worker, release, runtime, env, folder, cache), *command]
    unit = render(
        "container.service" if runtime else "worker.service",
        container=own_name(worker.unit),
        role=worker.role,
        release=release.id,
        user=settings.user,
        cache=cache_folder(settings.root, cache),
        working_folder=settings.working_folder,
        before_start=settings.before_start,
        folder=folder,
        command=command,
        service=settings.service,
    )
    files = {"unit": unit + secrecy.unit_mark(worker), "env": render("env", env=env)}
    if runtime:
        files[containers.START] = render("start.sh", folder=folder, before_start=settings.before_start)
    if keys:
        files["keys.yaml"] = yaml.safe_dump(keys)
    return env, files
