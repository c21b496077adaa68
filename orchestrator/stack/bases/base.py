"""Finding a stack's base, and holding it to its pin."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import BadInput, Dsv4Error
from orchestrator.stack.bases.gitbase import GitBase, is_fetched
from orchestrator.stack.bases.imagebase import cached_base, image_base, pin_of
from orchestrator.stack.bases.pins import LOCK, keeps_version_id, read_pins, record_pin
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.bases.pypi import cached_wheels, fetch_base
from orchestrator.stack.bases.wheelbase import WheelBase, open_wheel
from orchestrator.stack.config import Config, GitSource, ImageSource, PypiSource, WheelSource
from orchestrator.stack.series.model import Stack
from orchestrator.userfiles import shown

Base = WheelBase | GitBase


def open_base(stack: Stack, platform: Platform | None = None) -> Base:
    """The stack's base, which is pinned if this is its first use."""
    base = pinned_base(stack, platform)
    record_pin(stack.folder, *base.pin)
    return base


def pinned_base(stack: Stack, platform: Platform | None = None) -> Base:
    """Writes nothing. Without a platform: this machine's if it has a wheel, as the sources are the same in all."""
    pins = read_pins(stack.folder)
    return hold_to_pin(find_base(stack.config, platform, pins), stack.folder, pins)


def hold_to_pin(base: Base, folder: Path, pins: Mapping[str, str]) -> Base:
    name, actual = base.pin
    if isinstance(base, WheelBase) and name not in pins:
        name = base.path.name  # a pin by the bare name binds too
    if pins.get(name, actual) != actual:
        raise BadInput(
            f"the base {name} has the wrong hash: SHA-256 {actual}, pinned {pins[name]}",
            f"if you replaced it on purpose, delete its line from {shown(folder / LOCK)}",
        )
    return base


def find_base(config: Config, platform: Platform | None, pins: Mapping[str, str]) -> Base:
    source = config.base
    if isinstance(source, GitSource):
        return GitBase(source, config.components, pins)
    if isinstance(source, ImageSource):
        return image_base(source, pins)
    base = open_wheel(source.path) if isinstance(source, WheelSource) else _from_pypi(source.version, platform, pins)
    if not (base.paths and base.version):
        raise BadInput(f"{shown(base.path)} is not a wheel of SGLang: it lacks sglang/ or its metadata")
    if platform and not platform.runs(base.path.name):
        hint = 'give a wheel for that platform, or let dsv4ops choose: base: {pypi: "sglang==VERSION"}'
        raise BadInput(f"the base {base.path.name} does not run on {platform}", hint)
    if isinstance(source, WheelSource) and not keeps_version_id(pins, *base.pin):
        return base.named_by_hash()
    return base


def is_at_hand(stack: Stack) -> bool:
    """Whether the base can be read without the network."""
    source = stack.config.base
    if isinstance(source, PypiSource):
        return any(Platform.local().runs(wheel.name) for wheel in cached_wheels(source.version))
    if isinstance(source, WheelSource):
        return source.path.is_file()
    if isinstance(source, ImageSource):
        return cached_base(source, pin_of(source, read_pins(stack.folder))) is not None
    return is_fetched(source, read_pins(stack.folder))


def _from_pypi(version: str, platform: Platform | None, pins: Mapping[str, str]) -> WheelBase:
    chosen = platform or Platform.local()
    try:
        path = fetch_base(version, chosen)
    except Dsv4Error:
        if platform or chosen == Platform():
            raise
        chosen = Platform()
        path = fetch_base(version, chosen)
    with suppress(BadInput):
        base = open_wheel(path)
        if pins.get(path.name, base.sha256) == base.sha256:
            return base
    # The fault may lie with the cache and not with the index.
    return open_wheel(fetch_base(version, chosen, anew=True))
