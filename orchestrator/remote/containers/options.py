"""The options of `docker run`, each as one word: --name, or --name=value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_LONG = {
    "v": "volume",
    "p": "publish",
    "u": "user",
    "m": "memory",
    "h": "hostname",
    "l": "label",
    "e": "env",
    "w": "workdir",
    "c": "cpu-shares",
    "d": "detach",
    "i": "interactive",
    "t": "tty",
    "P": "publish-all",
    "a": "attach",
    "q": "quiet",
    "net": "network",
}
_SWITCHES = frozenset(
    [
        "detach",
        "interactive",
        "tty",
        "rm",
        "init",
        "privileged",
        "read-only",
        "publish-all",
        "no-healthcheck",
        "oom-kill-disable",
        "quiet",
        "replace",
        "rmi",
        "no-hosts",
        "env-host",
        "sig-proxy",
        "read-only-tmpfs",
        "http-proxy",
        "unsetenv-all",
        "rootfs",
        "tls-verify",
        "passwd",
    ]
)
_SIZES = ("shm-size", "memory", "memory-swap", "memory-reservation")
_OF_ONE_CONTAINER = ("publish", "ip", "ip6", "mac-address", "network-alias", "label")
"""A second container with these would clash with the worker, or draw its traffic."""
OURS = {
    **dict.fromkeys(("env", "env-file"), "use dsv4_env, which stays out of docker inspect"),
    "workdir": "use dsv4_working_folder",
    "entrypoint": "use dsv4_before_start or dsv4_launch_prefix",
    "publish-all": "publish the worker's port by its number",
    **dict.fromkeys(("log-driver", "log-opt"), "a worker logs to the journal"),
    **dict.fromkeys(
        [
            "name",
            "rm",
            "rmi",
            "detach",
            "interactive",
            "tty",
            "attach",
            "restart",
            "replace",
            "pull",
            "cidfile",
            "conmon-pidfile",
            "sdnotify",
            "cgroups",
            "sig-proxy",
            "stop-timeout",
            "stop-signal",
            "quiet",
        ],
        "its unit starts and stops the container",
    ),
}
"""What a managed worker's unit decides, each with the way to say it."""


@dataclass(frozen=True)
class Binding:
    address: str
    outer: int
    inner: int


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The options, and what follows them: the image and its command."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
        else:
            name, value = word[1:2], word[2:]
            if value and _LONG.get(name) in _SWITCHES:  # -dit
                rest.insert(0, f"-{value}")
                value = ""
            equals, value = value, value.removeprefix("=")
        name = _LONG.get(name, name)
        if equals:
            options.append(f"--{name}={value}")
        elif name in _SWITCHES:
            options.append(f"--{name}")
        elif rest and not rest[0].startswith("--"):
            options.append(f"--{name}={rest.pop(0)}")
        else:
            raise ValueError(f"--{name} needs a value; if it is a switch, write --{name}=true")
    return options, rest


def name_of(option: str) -> str:
    return option[2:].partition("=")[0]


def values(options: Iterable[str], name: str) -> list[str]:
    return [option.partition("=")[2] for option in options if name_of(option) == name]


def beside_the_worker(options: Iterable[str]) -> list[str]:
    return [option for option in options if name_of(option) not in _OF_ONE_CONTAINER]


def bindings(options: Iterable[str]) -> list[Binding]:
    found = []
    for value in values(options, "publish"):
        if match := re.fullmatch(r"(?:\[?(.*?)\]?:)?(\d+)(?:-(\d+))?:(\d+)(?:-\d+)?(?:/tcp)?", value):
            first, last, inner = int(match[2]), int(match[3] or match[2]), int(match[4])
            found += [Binding(match[1] or "0.0.0.0", port, inner + port - first) for port in range(first, last + 1)]
    return found


def mount_of(option: str) -> tuple[str, str, bool] | None:
    """Its source, its destination, and whether it is read-only."""
    value = option.partition("=")[2]
    if name_of(option) == "volume" and ":" in value:
        source, destination, *modes = value.split(":")
        return source.rstrip("/"), destination.rstrip("/"), "ro" in "".join(modes).split(",")
    if name_of(option) == "mount":
        fields = dict(part.partition("=")[::2] for part in value.split(","))
        source = fields.get("source") or fields.get("src", "")
        destination = fields.get("target") or fields.get("destination") or fields.get("dst", "")
        is_read_only = fields.get("readonly", fields.get("ro", "false")) not in ("false", "0")
        return source.rstrip("/"), destination.rstrip("/"), is_read_only
    return None


def subject_of(option: str) -> str:
    """What it sets: two options with one subject are two values of one thing."""
    name, value = name_of(option), option.partition("=")[2]
    if mount := mount_of(option):
        return f"the mount at {mount[1]}"
    if name in ("ulimit", "sysctl", "label"):
        return f"--{name}={value.partition('=')[0]}"
    is_a_list = name in ("device", "publish", "cap-add", "cap-drop", "security-opt", "group-add", "add-host", "tmpfs")
    return canonical(option) if is_a_list else f"--{name}"


def canonical(option: str) -> str:
    """The same for the usual spellings of one option."""
    name, value = name_of(option), option.partition("=")[2]
    if mount := mount_of(option):
        return f"--volume={mount[0]}:{mount[1]}{':ro' * mount[2]}"
    if name in _SIZES and (size := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgt]?)i?b?", value.lower())):
        value = str(int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")))
    elif name == "ulimit":
        value = re.sub(r"=(-?\d+):\1$", r"=\1", value)
    elif name == "device":
        value = re.sub(r"^([^:]+):\1$", r"\1", value.removesuffix(":rwm"))
    elif name == "publish":
        value = value.removeprefix("0.0.0.0:").removesuffix("/tcp")
    elif name in ("cap-add", "cap-drop"):
        value = value.upper().removeprefix("CAP_")
    elif name == "gpus":
        value = value.strip('"')
    elif name == "cpus":
        value = re.sub(r"\.0*$", "", value)
    return f"--{name}" if value in ("", "true") else f"--{name}={value}"
