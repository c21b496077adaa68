"""One container, as its engine describes it. What is read here holds secrets, and stays on the host."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import PurePosixPath
from typing import Any

from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.containers.options import Binding
from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem

UNIT_LABEL = "dsv4ops.unit"
IMAGE_LABEL, REFERENCE_LABEL = "dsv4ops.image", "dsv4ops.reference"
"""On the copy that stands in for a container that was started with --rm: the image of the original."""
_CGROUP = re.compile(r"/(docker|libpod)(?:-payload)?[-/]([0-9a-f]{64})")


def own_name(unit: str) -> str:
    """Of a managed worker's container."""
    return "dsv4ops-" + unit.replace("@", "-")


def variables(config: dict[str, Any] | None) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in (config or {}).get("Env") or ())


def seconds(stamp: str) -> float:
    """Of a time in RFC 3339, with nanoseconds."""
    zone = re.search(r"[+-]\d\d:\d\d$", stamp)
    whole = datetime.fromisoformat(stamp[:19] + zone[0]) if zone else datetime.fromisoformat(stamp[:19])
    fraction = re.match(r"\.\d+", stamp[19:])
    return whole.replace(tzinfo=whole.tzinfo or timezone.utc).timestamp() + (float(fraction[0]) if fraction else 0)


@dataclass
class Container:
    engine: Engine
    described: dict[str, Any] = field(repr=False)

    @classmethod
    def named(cls, engine: Engine, name: str) -> Container | None:
        described = engine.inspect("container", name)
        return cls(engine, described) if described else None

    @classmethod
    def of_process(cls, pid: int) -> Container:
        cgroups = read_text(f"/proc/{pid}/cgroup")
        match = _CGROUP.search(cgroups)
        if match is None or "kubepods" in cgroups:
            raise Problem("it runs in a container that is neither Docker's nor Podman's")
        engine = Engine("docker" if match[1] == "docker" else "podman")
        if container := cls.named(engine, match[2]):
            return container
        raise Problem(f"it runs in a container that this user's {engine.name} does not have: a rootless one?")

    @property
    def id(self) -> str:
        return str(self.described["Id"])

    @property
    def name(self) -> str:
        return str(self.described["Name"]).lstrip("/")

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.described["Config"])

    @property
    def host_config(self) -> dict[str, Any]:
        return dict(self.described["HostConfig"])

    @property
    def labels(self) -> dict[str, str]:
        return self.config.get("Labels") or {}

    @property
    def unit(self) -> str | None:
        """If it is a managed worker's."""
        return self.labels.get(UNIT_LABEL)

    @property
    def is_ours(self) -> bool:
        return self.unit is not None

    @property
    def image_id(self) -> str:
        return self.labels.get(IMAGE_LABEL) or "sha256:" + self.described["Image"].removeprefix("sha256:")

    @property
    def reference(self) -> str:
        """Its image, as it was named when the container was made."""
        return self.labels.get(REFERENCE_LABEL) or str(self.config["Image"])

    @property
    def pid(self) -> int:
        return int(self.described["State"]["Pid"])

    @property
    def is_up(self) -> bool:
        state = self.described["State"]
        return bool(state["Running"] or state.get("Restarting"))

    @property
    def created(self) -> float:
        return seconds(self.described["Created"])

    @property
    def restarts(self) -> int:
        return int(self.described.get("RestartCount") or 0)

    @property
    def restart_policy(self) -> str:
        policy = self.host_config.get("RestartPolicy") or {}
        tries = policy.get("MaximumRetryCount")
        return (policy.get("Name") or "no") + (f":{tries}" if tries else "")

    @property
    def is_removed_at_exit(self) -> bool:
        return bool(self.host_config.get("AutoRemove"))

    @property
    def keeps_a_log(self) -> bool:
        return (self.host_config.get("LogConfig") or {}).get("Type") not in ("none", "passthrough")

    @property
    def command(self) -> list[str]:
        words = [self.described["Path"], *(self.described.get("Args") or ())]
        if words[0].endswith("podman-init"):
            return words[2:]
        return words[1:] if words[1:2] == words[:1] else words  # Podman repeats a command of one word

    @property
    def has_host_network(self) -> bool:
        return self.host_config.get("NetworkMode") == "host"

    @property
    def mounts(self) -> list[dict[str, Any]]:
        return sorted(self.described.get("Mounts") or (), key=lambda mount: mount["Destination"])

    def binding(self, port: int) -> Binding | None:
        """Where the host reaches this port of the container's."""
        live = (self.described.get("NetworkSettings") or {}).get("Ports") or {}
        declared = self.host_config.get("PortBindings") or {}
        for each in live.get(f"{port}/tcp") or declared.get(f"{port}/tcp") or ():
            if str(each.get("HostPort")).isdigit():
                return Binding(each.get("HostIp") or "0.0.0.0", int(each["HostPort"]), port)
        return None

    def outer_port(self, port: int) -> int | None:
        binding = self.binding(port)
        if self.has_host_network:
            return port
        return binding.outer if binding else None

    def mount_holding(self, path: str) -> dict[str, Any] | None:
        holders = [mount for mount in self.mounts if PurePosixPath(path).is_relative_to(mount["Destination"])]
        return holders[-1] if holders else None

    def on_host(self, path: str) -> str:
        """Where the host has this file of the container's."""
        mount = self.mount_holding(path)
        if mount and mount.get("Source"):
            return str(PurePosixPath(mount["Source"], PurePosixPath(path).relative_to(mount["Destination"])))
        return f"/proc/{self.pid}/root{path}"

    def written(self) -> list[str]:
        """What was added or changed in its own layer, which goes when it is removed."""
        lines = self.engine.run("diff", self.id, timeout=120).splitlines()
        return [line[2:] for line in lines if line[:2] in ("A ", "C ")]
