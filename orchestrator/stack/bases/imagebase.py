"""The SGLang in a container image as the base of a stack. A host reads it, and the cache keeps it as a wheel."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import CannotTell
from orchestrator.paths import cache_dir
from orchestrator.remote.containers.image import is_pinned
from orchestrator.remote.releases.staging import tree_digest
from orchestrator.stack.bases.pins import read_pins
from orchestrator.stack.bases.wheelbase import WheelBase, as_wheel, wheel_name
from orchestrator.stack.config import ImageSource
from orchestrator.userfiles import write_atomic

if TYPE_CHECKING:  # it brings in all that reads a server, which would slow every build
    from orchestrator.remote.releases.in_image import ImageSglang


@dataclass(frozen=True)
class BaseImage:
    reference: str
    pin: str
    package: str
    """Where it has SGLang."""


class ImageBase(WheelBase):
    def __init__(self, path: Path, image: BaseImage) -> None:
        super().__init__(path)
        self.image = image

    @property
    def pin(self) -> tuple[str, str]:
        return ImageSource(self.image.reference).pin_name, self.image.pin

    @cached_property
    def identity(self) -> str:
        """Not the wheel's hash: two hosts may compress the same files differently."""
        return f"{self.version} {tree_digest(self.hashes())}"


def _entry(reference: str) -> Path:
    return cache_dir() / "images" / f"{hashlib.sha256(reference.encode()).hexdigest()[:24]}.v1.json"


def pin_of(source: ImageSource, pins: Mapping[str, str]) -> str | None:
    return pins.get(source.pin_name) or (source.reference if is_pinned(source.reference) else None)


def image_pins(folder: Path) -> dict[str, str]:
    """By reference, what this stack's lock holds."""
    return {name.removeprefix("image "): pin for name, pin in read_pins(folder).items() if name.startswith("image ")}


def cached_base(source: ImageSource, pin: str | None) -> ImageBase | None:
    """With no pin, it is the image that the reference named when a host was last asked."""
    try:
        entry = json.loads(_entry(pin or source.reference).read_bytes())
    except (OSError, ValueError):
        return None
    path = _entry("").with_name(entry["wheel"])
    return ImageBase(path, BaseImage(source.reference, entry["pin"], entry["package"])) if path.exists() else None


def image_base(source: ImageSource, pins: Mapping[str, str]) -> ImageBase:
    base = cached_base(source, pin_of(source, pins))
    if base is None:
        raise CannotTell(
            f"the base {source} has not been read yet", "read it on a host that has it: dsv4ops build -i NAME"
        )
    return base


def keep(read: "ImageSglang") -> None:
    wheel = as_wheel(base64.b64decode(read.archive), read.version)
    name = wheel_name(read.version, hashlib.sha256(wheel).hexdigest())
    write_atomic(_entry("").with_name(name), wheel)
    write_atomic(_entry(read.pin), json.dumps({"wheel": name, "pin": read.pin, "package": read.package}))


def note_pin(source: ImageSource, pin: str) -> None:
    """For a stack that has yet to pin it."""
    write_atomic(_entry(source.reference), _entry(pin).read_bytes())
