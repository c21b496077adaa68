"""What a group did on one release. Kept in the store as a baseline, so that a later rollout can compare with it."""

import json
import re
from collections.abc import Collection
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.store.store import Lease, Store

FORMAT = 2
UNMANAGED = "unmanaged"
"""Stands for a release's id where SGLang was not deployed by dsv4ops."""
M = TypeVar("M", bound=BaseModel)


class Measurements(BaseModel):
    format: Literal[2] = 2
    release: str
    model: str
    limit: int
    """The longest prompt to send."""
    wire: dict[str, str]
    """The terms of KV transfer."""
    gates: dict[str, Any] = {}
    """By name: each gate's own measurement."""
    problems: dict[str, str] = {}
    """By name: why a gate's measurement is missing."""

    def of(self, gate: str, kind: type[M]) -> M | None:
        return kind.model_validate(self.gates[gate]) if gate in self.gates else None


def parse(text: str) -> Measurements:
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise CannotTell("a baseline was measured by a newer dsv4ops", "upgrade dsv4ops")
    return Measurements.model_validate(_from_format_1(stored) if stored["format"] == 1 else stored)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had fields for four gates, which were empty if the gate had measured nothing."""
    gates = {}
    if stored["encoding"]:
        gates["encoding"] = {"statuses": stored["encoding"]}
    if stored["traces"]:
        gates["parity"] = {"traces": stored["traces"], "noise": stored["noise"]}
    if stored["recalled"]:
        gates["recall"] = {"right": stored["recalled"]}
    if stored["seconds"]:
        gates["latency"] = {"seconds": stored["seconds"]}
    return {**stored, "format": FORMAT, "gates": gates}


def keep(lease: Lease, run: str, when: Literal["before", "after"], measured: Measurements) -> None:
    lease.write(f"baselines/{run}.{when}.{measured.release}.json", measured.model_dump_json())


def _newest(store: Store, pattern: str) -> Measurements | None:
    text = store.newest(f"baselines/{pattern}.json")
    return parse(text) if text else None


def before_run(store: Store, run: str) -> Measurements | None:
    return _newest(store, f"{run}.before.*")


def of_release(store: Store, release: str) -> Measurements | None:
    return _newest(store, f"*.{release}") if re.fullmatch(r"\w+", release) else None


def chosen_baseline(store: Store, release: str) -> Measurements:
    """The one that --baseline names."""
    if found := of_release(store, release):
        return found
    hint = f'give a release that a canary has measured (see dsv4ops history), or "{UNMANAGED}" for the hand-run fleet'
    raise BadInput(f'--baseline: no measurements are kept for "{release}"', hint)


class GoodEnd(BaseModel):
    """What a bisect measured without the patches that it went on to name."""

    format: Literal[1] = 1
    culprits: list[list[str]]
    measured: Measurements

    def is_fixed_in(self, patches: Collection[str]) -> bool:
        return not any(set(together) <= set(patches) for together in self.culprits)


def keep_good_end(lease: Lease, run: str, good_end: GoodEnd) -> None:
    lease.write(f"baselines/{run}.good-end.json", good_end.model_dump_json())


def good_end_of(store: Store, run: str) -> GoodEnd | None:
    text = store.newest(f"baselines/{run}.good-end.json")
    return GoodEnd.model_validate_json(text) if text else None
