"""What the audit, `adopt` and the plan need to know of a server's container. Secrets are masked."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.remote.containers import carrying, keeping, options
from orchestrator.remote.containers.container import Container, variables
from orchestrator.remote.containers.image import OFFICIAL_PACKAGE, Image
from orchestrator.remote.facts import ContainerFacts
from orchestrator.remote.masking import masked_words
from orchestrator.remote.process import table
from orchestrator.remote.process.flags import server_arguments
from orchestrator.remote.process.server import Server, all_servers
from orchestrator.remote.process.start import SYSTEM_PATH
from orchestrator.remote.releases import in_image
from orchestrator.remote.releases.code import DEPLOYMENT_VARIABLE
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.routers.finding import router_pids
from orchestrator.remote.systemd import units

_OF_THE_ENGINE = re.compile(r"HOSTNAME|HOME|TERM|container")
# Python has run them by the time that this starts, so what they imported is in sys.modules.
_HOOKS = r"""
import glob, json, os, re, site, sys
def source(name):
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return path if os.path.isfile(path) else None
hooks = {path: [path] for path in map(source, ("sitecustomize", "usercustomize")) if path}
for folder in {*site.getsitepackages(), site.getusersitepackages()}:
    for path in glob.glob(glob.escape(folder) + "/*.pth"):
        lines = re.findall(r"(?m)^import[ \t].*", open(path, errors="replace").read())
        if lines and not os.path.basename(path).startswith("__editable__"):
            modules = filter(None, map(source, re.findall(r"[\w.]+", " ".join(lines))))
            hooks[path] = [path, *modules]
def names_sglang(path):
    return bool(re.search(rb"(import|from)\s+sglang\b|[\x22\x27]sglang[.\x22\x27]", open(path, "rb").read()))
print(json.dumps({os.path.realpath(path): any(map(names_sglang, files)) for path, files in hooks.items()}))
"""


def describe(
    server: Server, folder: WorkerFolder, declared: str | None, package: str | None, salt: str
) -> ContainerFacts:
    container = server.container
    assert container
    image = in_image.image_of(container)
    facts = ContainerFacts(
        container.engine.name,
        container.name,
        container.reference,
        image.pin(container.reference),
        image.id,
        container.is_ours,
    )
    facts.ambient = _ambient(server, container, image)
    facts.other_images = _other_images(container, image, declared)
    written = set(container.written())
    facts.hooks = _hooks(server, container, written)
    if container.is_ours:
        given = folder.container_options(server.env[DEPLOYMENT_VARIABLE])
    else:
        given, facts.uncarried = carrying.options_of(container, image.config)
        given = [option for option in given if not _is_over_sglang(option, package)]
        facts.uncarried += [*_of_its_command(container), *_in_its_layer(written, facts.hooks)]
        facts.uncarried += _of_its_unit(folder.unit) if server.has_unit else []
        facts.obstacles = list(_obstacles(server, container))
    facts.options = masked_words(given, salt)
    return facts


def _ambient(server: Server, container: Container, image: Image) -> list[str]:
    of_image, asked = {"PATH": SYSTEM_PATH, **variables(image.config)}, variables(container.config)

    def is_ambient(name: str, value: str) -> bool:
        if name.startswith("NVIDIA_"):
            return asked.get(name) == of_image.get(name)
        if _OF_THE_ENGINE.fullmatch(name):
            return name != "HOME" or asked.get(name) in (None, of_image.get(name), "/root")
        # A deployment sets PYTHONPATH anew, so the image's must be declared to be kept.
        return of_image.get(name) == value and name != "PYTHONPATH"

    return sorted(name for name, value in server.env.items() if is_ambient(name, value))


def _other_images(container: Container, image: Image, declared: str | None) -> dict[str, str]:
    """A host that pulled by digest does not have the tag, which says nothing."""
    found = {}
    for reference in dict.fromkeys(filter(None, [container.reference, declared])):
        named = Image.named(container.engine, reference)
        if named and named.id != image.id:
            found[reference] = named.pin(reference)
        elif not named and reference != container.reference and ("sha256:" in reference or not container.is_ours):
            found[reference] = reference
    return found


def _hooks(server: Server, container: Container, written: set[str]) -> dict[str, str]:
    """Those that name SGLang, and those that were added to the image."""
    found = {}
    python_mounts = [container.mount_holding(path) for path in (server.python, os.readlink(f"/proc/{server.pid}/exe"))]
    for path, names_sglang in json.loads(server.run_python(_HOOKS)).items():
        origin, mount = in_image.origin(container, path, written), container.mount_holding(path)
        # The image says nothing about a Python that is mounted whole.
        if names_sglang or (origin and not (mount and mount in python_mounts)):
            found[path] = origin or "in the image"
    return found


def _is_over_sglang(option: str, package: str | None) -> bool:
    mount = options.mount_of(option)
    return bool(
        mount and any(PurePosixPath(mount[1]).is_relative_to(top) for top in (OFFICIAL_PACKAGE, package) if top)
    )


def _of_its_command(container: Container) -> Iterator[str]:
    command = container.command
    if server_arguments(command[:3]) is None:
        kept = "what that did to the flags, the environment and SGLang's files is kept"
        yield f"whatever else its command, {os.path.basename(command[0])}, does before the server; {kept}"


def _in_its_layer(written: set[str], hooks: dict[str, str]) -> Iterator[str]:
    """A managed worker starts from the image each time."""
    way = "build that into the image, or mount it"
    packages = sorted({os.path.basename(path)[: -len(".dist-info")] for path in written if path.endswith(".dist-info")})
    if packages:
        yield f"what was installed in the container: {', '.join(packages[:8])}; {way}"
    if any(path.endswith(".safetensors") or re.search(r"/models--[^/]+/blobs$", path) for path in written):
        yield "the model's files, which are in the container's own layer and would be fetched at each start; mount them"
    yield from (f"the import hook {path}; {way}" for path in hooks if path in written and "mounted" not in hooks[path])


def _of_its_unit(name: str) -> list[str]:
    unit = units.read_unit(name)
    hooks = (
        [
            key
            for key, each in unit.service.items()
            if key.startswith("Exec") and not re.search("docker|podman", each.value)
        ]
        if unit
        else []
    )
    return [f"its unit's {key}=" for key in hooks if key != "ExecStart"]


def _obstacles(server: Server, container: Container) -> Iterator[str]:
    others = [pid for pid in (*(each.pid for each in all_servers()), *router_pids()) if pid != server.pid]
    if any(table.share_a_container(pid, server.pid) for pid in others):
        yield f"the container {container.name} also runs another server or a router; give each a container of its own"
    if server.has_unit and (companions := carrying.companions(container)):
        yield f"its unit also runs {', '.join(companions)}, which would stop with it; give those a unit of their own"
    if keeping.would_come_back(container):
        why = f"podman-restart.service would start {container.name} at a reboot, and this Podman cannot change that"
        yield f"{why}; disable that unit, or use Podman 5.1 or later"
