"""The fleet that an inventory declares."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.fleet.settings import Role, Settings
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.routers import sglang_router


@dataclass(frozen=True)
class Machine:
    """How to log in. Inventory hosts that are aliases of one machine compare equal."""

    address: str
    port: int | None = None
    user: str | None = None
    key_file: str | None = None
    ssh_arguments: tuple[str, ...] = ()
    python: str = "python3"
    become: bool | None = None
    become_password: str | None = field(default=None, repr=False)


def place_name(host: str, role: str) -> str:
    return host if role in host else f"{host}/{role}"


def _url(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


@dataclass(frozen=True)
class Worker:
    host: str
    role: Role
    machine: Machine = field(compare=False)
    settings: Settings = field(compare=False)

    @property
    def name(self) -> str:
        return place_name(self.host, self.role)

    @property
    def unit(self) -> str:
        return self.settings.unit or f"sglang-dsv4-{self.role}"

    @property
    def address(self) -> str:
        """Where the router and the other role reach it."""
        return self.settings.address or self.machine.address

    @property
    def url(self) -> str:
        return _url(self.address, self.settings.port)

    @property
    def place(self) -> WorkerFolder:
        return WorkerFolder(self.settings.root, self.unit)

    @property
    def member(self) -> sglang_router.Member:
        return sglang_router.Member(
            self.url, self.role, self.settings.bootstrap_port if self.role == "prefill" else None
        )


@dataclass(frozen=True)
class Router:
    host: str
    machine: Machine = field(compare=False)
    settings: Settings = field(compare=False)

    @property
    def address(self) -> str:
        return self.settings.address or self.machine.address

    @property
    def access(self) -> sglang_router.RouterAccess:
        bound = self.settings.router_flags.get("--host", [self.address])[0]
        url = _url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound), self.settings.router_port)
        return sglang_router.RouterAccess(self.settings.router_unit, url, self.settings.router_api_key)

    @property
    def ledger(self) -> str:
        return f"{self.settings.root}/fleets/{self.settings.router_unit}"


@dataclass(frozen=True)
class Pair:
    prefill: Worker
    decode: Worker

    @property
    def workers(self) -> tuple[Worker, Worker]:
        return self.prefill, self.decode

    def __str__(self) -> str:
        return f"{self.prefill.name} + {self.decode.name}"


@dataclass(frozen=True)
class Inventory:
    name: str
    path: Path
    workers: tuple[Worker, ...]
    routers: tuple[Router, ...]
    selected: frozenset[str]
    """The hosts that --limit leaves."""
    canaries: frozenset[str] = frozenset()
    builders: tuple[tuple[str, Machine], ...] = ()
    stack: str | None = None

    @property
    def chosen(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.host in self.selected]

    @property
    def gpus(self) -> list[str]:
        """Of all workers, whatever --limit says: one build serves the whole fleet."""
        return sorted({cap for worker in self.workers if (cap := worker.settings.gpu_compute_cap)})

    @property
    def own_gates(self) -> set[str]:
        return {name for worker in self.workers for name in worker.settings.gate_commands}

    def listed_by_all(self, routers: Collection[sglang_router.RouterFacts]) -> set[Worker]:
        """The workers that every one of these routers sends traffic to."""
        listed = [{member.url for member in facts.members or () if member.healthy} for facts in routers]
        return {worker for worker in self.workers if listed and all(worker.url in urls for urls in listed)}


def names(workers: Iterable[Worker]) -> str:
    return ", ".join(worker.name for worker in workers)


def of_role(workers: Iterable[Worker], role: Role) -> list[Worker]:
    return [worker for worker in workers if worker.role == role]
