"""The libraries that a worker's flags need, and that SGLang's wheel does not always name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.fleet.model import Worker

_TRANSFER = "--disaggregation-transfer-backend"
_CHOOSING = (_TRANSFER, "--moe-a2a-backend", "--hicache-storage-backend")
_MOONCAKE_VERSION = "0.3.13.post1"


@dataclass(frozen=True)
class Library:
    name: str
    module: str
    distributions: tuple[str, ...]
    """How the names of its builds start."""

    def is_among(self, requirements: Iterable[str]) -> bool:
        return any(canonicalize_name(Requirement(each).name).startswith(self.distributions) for each in requirements)

    def package(self, worker: Worker, pins: Sequence[str]) -> str | None:
        """What to install beside the base's `pins`. None for DeepEP, whose builds each fit one version of torch."""
        if self.module != "mooncake":
            return "nixl" if self.module == "nixl" else None
        cuda = next((each for each in map(Requirement, pins) if each.name == "cuda-python"), None)
        build = "-cuda13" if cuda and not cuda.specifier.contains("12.9") else ""
        return f"mooncake-transfer-engine{'-non-cuda' if is_on_cpu(worker) else build}=={_MOONCAKE_VERSION}"


_MOONCAKE = Library("Mooncake", "mooncake", ("mooncake-transfer-engine",))
_BY_BACKEND = {
    "mooncake": _MOONCAKE,
    "mooncake_tcp": _MOONCAKE,
    "nixl": Library("NIXL", "nixl", ("nixl",)),
    "deepep": Library("DeepEP", "deep_ep", ("deep-ep", "sgl-deep-ep")),
}
MODULES = sorted({library.module for library in _BY_BACKEND.values()})


def is_on_cpu(worker: Worker) -> bool:
    return worker.settings.flags.get("--device") == ["cpu"]


def needed_by(worker: Worker) -> dict[Library, str]:
    """Each with the flag that needs it."""
    flags = {_TRANSFER: ["mooncake"], **worker.settings.flags}
    if worker.is_unified:
        del flags[_TRANSFER]
    chosen = ((flag, value) for flag in _CHOOSING for value in flags.get(flag, ()))
    return {_BY_BACKEND[value]: f"{flag} {value}" for flag, value in chosen if value in _BY_BACKEND}
