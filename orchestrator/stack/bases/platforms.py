"""The Python, processor and C library that a release is built for."""

import os
import re
import sys
from dataclasses import dataclass, replace

from orchestrator.errors import BadInput

_MACHINES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_LEGACY_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Platform:
    python: str = "3.11"
    machine: str = "x86_64"
    glibc: str = "2.36"

    @classmethod
    def local(cls) -> "Platform":
        """This machine. SGLang has wheels for glibc Linux only, so elsewhere the nearest such platform."""
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        machine = _MACHINES.get(os.uname().machine, os.uname().machine)
        try:
            return cls(python, machine, (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1])
        except (ValueError, OSError, IndexError):
            return cls(python, machine)

    @classmethod
    def parse(cls, text: str) -> "Platform":
        """Any of a Python, a processor and a glibc, as in `3.12-aarch64`; the rest is this machine's."""
        platform = cls.local()
        for part in re.split(r"[-,/ ]+", re.sub(r"manylinux_2_(\d+)_", r"glibc2.\1-", text.strip().lower())):
            if match := re.fullmatch(r"(?:cp|py|python)?3\.?(\d+)", part):
                platform = replace(platform, python=f"3.{match[1]}")
            elif match := re.fullmatch(r"glibc(2\.\d+)", part):
                platform = replace(platform, glibc=match[1])
            elif (machine := part.removeprefix("linux_")) in _MACHINES:
                platform = replace(platform, machine=_MACHINES[machine])
            elif part != "linux":
                raise BadInput(f'"{text}" is not a platform', "write it like aarch64, 3.12 or 3.12-aarch64-glibc2.35")
        return platform

    def __str__(self) -> str:
        return f"{self.python}-{self.machine}-glibc{self.glibc}"

    def wheel_platforms(self) -> list[str]:
        """Wheel platform tags, best first."""
        names = []
        for minor in range(int(self.glibc.split(".")[1]), 4, -1):
            names += [f"manylinux_2_{minor}", *([_LEGACY_TAGS[minor]] if minor in _LEGACY_TAGS else [])]
        return [f"{name}_{self.machine}" for name in (*names, "linux")]

    def runs(self, wheel_name: str) -> bool:
        from packaging.tags import compatible_tags, cpython_tags
        from packaging.utils import InvalidWheelFilename, parse_wheel_filename

        version, platforms = tuple(map(int, self.python.split(".")[:2])), self.wheel_platforms()
        interpreter = f"cp{version[0]}{version[1]}"
        try:
            tags = parse_wheel_filename(wheel_name)[3]
        except InvalidWheelFilename as error:
            raise BadInput(f'"{wheel_name}" is not the name of a wheel', "give it back its full name") from error
        return not (
            tags.isdisjoint(cpython_tags(version, [interpreter], platforms))
            and tags.isdisjoint(compatible_tags(version, interpreter, platforms))
        )
