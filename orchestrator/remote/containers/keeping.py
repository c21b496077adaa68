"""The operator's own container: stopping it so that it stays stopped, and starting it again as it was."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import defaults, files
from orchestrator.remote.containers import carrying
from orchestrator.remote.containers.container import IMAGE_LABEL, REFERENCE_LABEL, Container
from orchestrator.remote.containers.engine import ENGINES, Engine
from orchestrator.remote.containers.image import Image
from orchestrator.remote.problems import Problem

_NOTES = Path("/var/lib/dsv4ops/containers")
"""By unit, the container that it took over from. A snapshot is pruned in time, and the container stays."""
TIME_TO_STOP = 120
_TIME_FOR_THE_REST = 10
_COPY_SECONDS = 1800
_SERVES = re.compile(r"sglang\.launch_server|sglang serve")


@dataclass
class KeptContainer:
    engine: str
    name: str
    restart_policy: str
    has_unit: bool
    """If so, starting it is that unit's work."""
    was_up: bool = True

    @classmethod
    def of(cls, container: Container, has_unit: bool) -> KeptContainer:
        return cls(container.engine.name, container.name, container.restart_policy, has_unit, container.is_up)

    @property
    def _copy_name(self) -> str:
        return f"{self.name}-dsv4ops-copy"

    def find(self) -> Container | None:
        engine = Engine(self.engine)
        return Container.named(engine, self.name) or Container.named(engine, self._copy_name)

    def stop(self, unit: str, end_server: Callable[[Container], bool]) -> None:
        """Each step can be taken again after a crash. `end_server` says whether it has ended the server in there."""
        files.replace(_NOTES / unit, json.dumps([self.engine, self.name]).encode())
        engine = Engine(self.engine)
        if container := Container.named(engine, self.name):
            if container.is_removed_at_exit and not self.has_unit:
                self._copy(container)
            _set_restart_policy(container, "no")
            if container.is_up:
                _halt(container, _TIME_FOR_THE_REST if end_server(container) else TIME_TO_STOP)
            if container.is_removed_at_exit:
                with contextlib.suppress(Problem):  # the engine is removing it too
                    engine.run("rm", "--force", container.id)
        # While the original is being removed, its name is taken. The copy is found by either.
        with contextlib.suppress(Problem):
            engine.run("rename", self._copy_name, self.name)

    def _copy(self, container: Container) -> None:
        """It was started with --rm, so a stop destroys it, and all that was changed in it."""
        engine = container.engine
        if Container.named(engine, self._copy_name):
            return
        image = engine.run("commit", "--pause=false", container.id, timeout=_COPY_SECONDS).split()[-1]
        original = Image.named(engine, container.image_id)
        options, _ = carrying.options_of(container, original.config if original else {})
        options += [f"--label={IMAGE_LABEL}={container.image_id}", f"--label={REFERENCE_LABEL}={container.reference}"]
        options += [
            f"--{name}" for key, name in (("Tty", "tty"), ("OpenStdin", "interactive")) if container.config[key]
        ]
        engine.run("create", f"--name={self._copy_name}", *options, image)

    def start(self) -> None:
        container = self.find()
        if container is None:
            if self.has_unit:
                return
            raise Problem(f"the container {self.name} is gone")
        _set_restart_policy(container, self.restart_policy)
        if self.was_up and not (self.has_unit or container.is_up):
            container.engine.run("start", container.id)


def _halt(container: Container, seconds: int) -> None:
    try:
        container.engine.run("stop", f"--time={seconds}", container.id, timeout=seconds + 60)
    except Problem:
        if Container.named(container.engine, container.id):  # with --rm, it goes as soon as its server has
            raise


def _set_restart_policy(container: Container, policy: str) -> None:
    if container.restart_policy != policy and _can_update(container):
        container.engine.run("update", f"--restart={policy}", container.id)


def _can_update(container: Container) -> bool:
    """Podman can from 5.1 on."""
    return container.engine.name == "docker" or "--restart" in container.engine.run("update", "--help")


def starts_at_boot(container: Container) -> bool:
    if container.engine.name == "docker":
        return container.restart_policy == "always"
    asked = ["systemctl", "is-enabled", "--quiet", "podman-restart.service"]
    return container.restart_policy == "always" and not subprocess.run(asked, capture_output=True).returncode


def would_come_back(container: Container) -> bool:
    """After `stop`."""
    return starts_at_boot(container) and not _can_update(container)


def taken_over_by(unit: str) -> Container | None:
    with contextlib.suppress(FileNotFoundError):
        engine, name = json.loads((_NOTES / unit).read_bytes())
        return KeptContainer(engine, name, "no", has_unit=False).find()
    return None


def operators_containers(unit: str, port: int) -> list[Container]:
    """Those that are meant to serve on this port, whether or not they do. The one that was started last is first."""
    found = {each.id: each for each in (*filter(None, [taken_over_by(unit)]), *_set_to_serve(port))}
    return sorted(found.values(), key=lambda each: str(each.described["State"]["StartedAt"]), reverse=True)


def _set_to_serve(port: int) -> Iterator[Container]:
    for engine in map(Engine, ENGINES):
        # An engine that is not running starts nothing.
        with contextlib.suppress(Problem):
            ids = engine.run("ps", "--all", "--quiet").split()
            if not ids:
                continue
            for described in json.loads(engine.run("container", "inspect", *ids)):
                container = Container(engine, described)
                command = " ".join(container.command)
                inner = int((re.findall(r"--port[ =]+(\d+)", command) or [defaults.PORT])[-1])
                if _SERVES.search(command) and container.outer_port(inner) == port and not container.is_ours:
                    yield container


def rivals(unit: str, port: int) -> list[Container]:
    """The operator's containers for this port that run, or would after a reboot."""
    return [each for each in operators_containers(unit, port) if each.is_up or starts_at_boot(each)]
