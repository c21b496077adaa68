"""The options that would make a container like this one, and what they leave out."""

from __future__ import annotations

import contextlib
import csv
import io
import os
from collections.abc import Iterator
from typing import Any

from orchestrator.remote.containers import options
from orchestrator.remote.containers.container import Container

_PLAIN = {
    "NetworkMode": "network",
    "IpcMode": "ipc",
    "PidMode": "pid",
    "UTSMode": "uts",
    "UsernsMode": "userns",
    "Runtime": "runtime",
    "CgroupParent": "cgroup-parent",
    "Privileged": "privileged",
    "Init": "init",
    "ReadonlyRootfs": "read-only",
    "OomKillDisable": "oom-kill-disable",
    "OomScoreAdj": "oom-score-adj",
    "CpusetCpus": "cpuset-cpus",
    "CpusetMems": "cpuset-mems",
    "CpuShares": "cpu-shares",
    "CpuQuota": "cpu-quota",
    "CpuPeriod": "cpu-period",
    "PidsLimit": "pids-limit",
    "CapAdd": "cap-add",
    "CapDrop": "cap-drop",
    "SecurityOpt": "security-opt",
    "GroupAdd": "group-add",
    "ExtraHosts": "add-host",
    "Dns": "dns",
    "DnsSearch": "dns-search",
    "DnsOptions": "dns-option",
    "DeviceCgroupRules": "device-cgroup-rule",
    "ShmSize": "shm-size",
    "Memory": "memory",
    "MemorySwap": "memory-swap",
    "MemoryReservation": "memory-reservation",
}
_DEFAULTS = {
    "NetworkMode": ("default",),
    "IpcMode": ("private",),
    "PidMode": ("private",),
    "UTSMode": ("private",),
    "Runtime": ("runc", "oci"),
    "ShmSize": (64 << 20, 65536000),
}
_HANDLED = (
    *("Binds", "Mounts", "VolumesFrom", "Tmpfs", "Devices", "DeviceRequests", "Ulimits", "Sysctls", "NanoCpus"),
    *("PortBindings", "PublishAllPorts", "RestartPolicy", "AutoRemove", "LogConfig", "ContainerIDFile", "Annotations"),
    *("ConsoleSize", "MaskedPaths", "ReadonlyPaths", "CgroupnsMode", "CgroupManager", "CgroupMode", "Cgroups"),
)
_OF_THE_TOOLS = ("com.docker.compose.", "io.podman.compose.", "PODMAN_SYSTEMD_UNIT", "dsv4ops.")
COMPOSE_PROJECT = "com.docker.compose.project"


def options_of(container: Container, image_config: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The options, and words for each thing that they do not carry."""
    typed = _as_typed(container)
    found = list(_from_description(container, image_config)) if typed is None else typed
    left = [] if typed is not None else list(_unknown(container.host_config))
    for option in list(found):
        value = option.partition("=")[2]
        # Each names something that goes with another container, or that the engine holds only as its content.
        if value.startswith(("container:", "seccomp={")) or options.name_of(option) == "pod":
            found.remove(option)
            left.append(f"--{options.name_of(option)}={value[:10]}...")
    driver = (container.host_config.get("LogConfig") or {}).get("Type")
    if driver not in ("json-file", "local", "journald", "k8s-file", "none", "passthrough"):
        left.append(f"--log-driver={driver}; a managed worker logs to the journal")
    if container.config.get("Healthcheck") not in (None, image_config.get("Healthcheck"), {"Test": ["NONE"]}):
        left.append("its health check")
    return [*found, *_ports(container), *_mounts(container)], left


def _as_typed(container: Container) -> list[str] | None:
    """Podman keeps its command line, and describes less: not --ipc=host, and no GPU."""
    words = container.config.get("CreateCommand") or []
    verb = next((at for at, word in enumerate(words) if word in ("run", "create")), None)
    if verb is None:
        return None
    with contextlib.suppress(ValueError):
        typed, _ = options.split(words[verb + 1 :])
        described = ("volume", "mount", "volumes-from", "publish", *options.OURS)
        kept = [option for option in typed if options.name_of(option) not in described]
        return [option for option in kept if not option.startswith(tuple(f"--label={each}" for each in _OF_THE_TOOLS))]
    return None


def _from_description(container: Container, image_config: dict[str, Any]) -> Iterator[str]:
    given, config = container.host_config, container.config
    yield from map(_device_request, given.get("DeviceRequests") or ())
    for device in given.get("Devices") or ():
        words = [device["PathOnHost"], device["PathInContainer"], device.get("CgroupPermissions") or "rwm"]
        yield options.canonical(f"--device={':'.join(words)}")
    for key, name in _PLAIN.items():
        value = given.get(key)
        if value and value not in _DEFAULTS.get(key, ()) and not _is_implied(container, key):
            for each in value if isinstance(value, list) else [value]:
                yield (
                    f"--{name}"
                    if each is True
                    else f"--{name}={_size(each) if 'mem' in name or 'shm' in name else each}"
                )
    if given.get("NanoCpus"):
        yield f"--cpus={given['NanoCpus'] / 1e9:g}"
    for limit in given.get("Ulimits") or ():
        name = limit["Name"].lower().removeprefix("rlimit_")
        yield options.canonical(f"--ulimit={name}={limit['Soft']}:{limit['Hard']}")
    yield from (f"--sysctl={name}={value}" for name, value in (given.get("Sysctls") or {}).items())
    yield from (f"--tmpfs={path}:{modes}".rstrip(":") for path, modes in (given.get("Tmpfs") or {}).items())
    if config.get("User") and config["User"] != image_config.get("User"):
        yield f"--user={config['User']}"
    if config.get("Hostname") not in (container.id[:12], os.uname().nodename, "", None):
        yield f"--hostname={config['Hostname']}"
    for name, value in container.labels.items():
        if not name.startswith(_OF_THE_TOOLS) and (image_config.get("Labels") or {}).get(name) != value:
            yield f"--label={name}={value}"
    if not _is_implied(container, "NetworkMode"):
        yield from _on_its_network(container)


def _is_implied(container: Container, key: str) -> bool:
    """Whether the engine or compose filled it in."""
    given = container.host_config
    if key == "MemorySwap":
        return bool(given[key] == 2 * given["Memory"])
    if key == "SecurityOpt":
        return given[key] == ["label=disable"] and (
            given["Privileged"] or "host" in (given["IpcMode"], given["PidMode"])
        )
    # `compose down` removes this network, and a container that is alone on it loses nothing without it.
    project = container.labels.get(COMPOSE_PROJECT)
    return key == "NetworkMode" and given[key] == f"{project}_default" and not companions(container)


def companions(container: Container) -> list[str]:
    """The names of the other containers of its compose project."""
    project = container.labels.get(COMPOSE_PROJECT)
    if not project:
        return []
    names = container.engine.run("ps", f"--filter=label={COMPOSE_PROJECT}={project}", "--format={{.Names}}").split()
    return [name for name in names if name != container.name]


def _on_its_network(container: Container) -> Iterator[str]:
    """The names and the address by which other containers reach it."""
    networks = (container.described.get("NetworkSettings") or {}).get("Networks") or {}
    mode = container.host_config["NetworkMode"]
    if mode in networks and mode not in ("host", "bridge", "none"):
        if address := (networks[mode].get("IPAMConfig") or {}).get("IPv4Address"):
            yield f"--ip={address}"
        names = {container.name, *(networks[mode].get("Aliases") or ())} - {container.id[:12]}
        yield from (f"--network-alias={name}" for name in sorted(names))


def _device_request(request: dict[str, Any]) -> str:
    devices = ",".join(request.get("DeviceIDs") or ())
    if request.get("Driver") == "cdi":
        return f"--device={devices}"
    count = "all" if request["Count"] < 0 else str(request["Count"])
    fields = [f"device={devices}" if devices else count]
    if more := [each for group in request.get("Capabilities") or () for each in group if each != "gpu"]:
        fields.append(f"capabilities={','.join(more)}")
    return f"--gpus={_csv(fields)}"


def _csv(fields: list[str]) -> str:
    """As the engines read --gpus and --mount."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields)
    return text.getvalue()


def _size(value: Any) -> Any:
    units = (("g", 30), ("m", 20)) if isinstance(value, int) else ()
    return next((f"{value >> bits}{unit}" for unit, bits in units if value % (1 << bits) == 0), value)


def _ports(container: Container) -> Iterator[str]:
    """With the numbers that they have now, also those that the engine chose."""
    given = container.host_config.get("PortBindings") or {}
    live = (container.described.get("NetworkSettings") or {}).get("Ports") or {}
    for inner in [] if container.has_host_network else sorted({*given, *live}):
        chosen = [each for each in given.get(inner) or () if each.get("HostPort")]
        for each in chosen or (live.get(inner) or ())[:1]:
            address = each.get("HostIp") or "0.0.0.0"
            yield options.canonical(
                f"--publish={f'[{address}]' if ':' in address else address}:{each['HostPort']}:{inner}"
            )


def _mounts(container: Container) -> Iterator[str]:
    for mount in container.mounts:
        destination = mount["Destination"]
        source = mount.get("Name") if mount["Type"] == "volume" else mount.get("Source")
        modes = [] if mount.get("RW", True) else ["ro"]
        if mount["Type"] == "tmpfs" or not source:
            yield f"--tmpfs={destination}"
        elif ":" in source + destination:
            yield "--mount=" + _csv([f"type={mount['Type']}", f"src={source}", f"dst={destination}", *modes])
        else:
            modes += [mode for mode in (mount.get("Mode") or "").split(",") if mode in ("z", "Z") and source[0] == "/"]
            modes += [mount["Propagation"]] if mount.get("Propagation") not in (None, "", "rprivate") else []
            yield f"--volume={source}:{destination}:{','.join(modes)}".rstrip(":")


def _unknown(host_config: dict[str, Any]) -> Iterator[str]:
    for key, value in host_config.items():
        if value and key not in (*_PLAIN, *_HANDLED):
            yield f"its option {key}"
