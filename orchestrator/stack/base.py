"""Finding a stack's base, and holding it to its pin."""

from collections.abc import Mapping

from orchestrator.errors import BadInput, Dsv4Error
from orchestrator.stack.config import PypiSource, Source, WheelSource
from orchestrator.stack.model import Stack
from orchestrator.stack.pins import LOCK, read_pins, record_pin
from orchestrator.stack.platforms import Platform
from orchestrator.stack.pypi import cached_wheels, fetch_base
from orchestrator.stack.wheelbase import WheelBase
from orchestrator.userfiles import shown

Base = WheelBase


def open_base(stack: Stack, platform: Platform | None = None) -> Base:
    """The stack's base, which is pinned if this is its first use."""
    base = pinned_base(stack, platform)
    record_pin(stack.folder, *base.pin)
    return base


def pinned_base(stack: Stack, platform: Platform | None = None) -> Base:
    """Writes nothing. Without a platform: this machine's if it has a wheel, as the sources are the same in all."""
    pins = read_pins(stack.folder)
    base = find_base(stack.config.base, platform, pins)
    name, actual = base.pin
    if pins.get(name, actual) != actual:
        raise BadInput(
            f"the base {name} has the wrong hash: SHA-256 {actual}, pinned {pins[name]}",
            f"if you replaced it on purpose, delete its line from {shown(stack.folder / LOCK)}",
        )
    return base


def find_base(source: Source, platform: Platform | None, pins: Mapping[str, str]) -> Base:
    if isinstance(source, PypiSource):
        return _from_pypi(source.version, platform, pins)
    if isinstance(source, WheelSource):
        base = WheelBase(source.path)
        _ = base.version
        return base
    raise BadInput("git bases are not supported")


def is_at_hand(source: Source) -> bool:
    """Whether the base can be read without the network."""
    if isinstance(source, PypiSource):
        return bool(cached_wheels(source.version))
    return isinstance(source, WheelSource) and source.path.is_file()


def _from_pypi(version: str, platform: Platform | None, pins: Mapping[str, str]) -> WheelBase:
    try:
        return WheelBase(fetch_base(version, platform or Platform.local(), pins))
    except Dsv4Error:
        if platform or Platform.local() == Platform():
            raise
        return WheelBase(fetch_base(version, Platform(), pins))
