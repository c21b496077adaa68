"""The fleet that an inventory declares."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.errors import BadInput, Dsv4Error, did_you_mean
from orchestrator.fleet.settings import Role, Settings
from orchestrator.remote import defaults
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.routers.facts import Member
from orchestrator.remote.web import url_of
from orchestrator.wording import some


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
    return host if role in host or role == "unified" else f"{host}/{role}"


@dataclass(frozen=True)
class Span:
    """A node's place in a worker that spans machines."""

    rank: int
    size: int
    rendezvous: str


@dataclass(frozen=True)
class Worker:
    """It is also its own first node. Each further node has this type too, and is no worker of the inventory."""

    host: str
    role: Role
    machine: Machine = field(compare=False)
    settings: Settings = field(compare=False)
    is_declared: bool = field(default=True, compare=False)
    """False if it was only found running, so that nothing says how it should be."""
    followers: tuple["Worker", ...] = field(default=(), compare=False)
    span: Span | None = field(default=None, compare=False)

    @property
    def nodes(self) -> tuple["Worker", ...]:
        return (self, *self.followers)

    @property
    def is_follower(self) -> bool:
        return bool(self.span and self.span.rank)

    @property
    def name(self) -> str:
        return place_name(self.host, self.role)

    @property
    def unit(self) -> str:
        return self.settings.unit or defaults.unit_of(self.role)

    @property
    def is_unified(self) -> bool:
        return self.role == "unified"

    @property
    def answers_clients(self) -> bool:
        """A prefill worker's reply goes no further than the router."""
        return self.role != "prefill" and not self.is_follower

    @property
    def address(self) -> str:
        """Where the router and the other role reach it."""
        return self.settings.address or self.machine.address

    @property
    def url(self) -> str:
        return url_of(self.address, self.settings.port)

    @property
    def folder(self) -> WorkerFolder:
        return WorkerFolder(self.settings.root, self.unit, self.settings.port)

    @property
    def ref(self) -> ServerRef:
        return self.folder.ref

    @property
    def bootstrap_port(self) -> int | None:
        """Only a prefill worker listens on one."""
        return self.settings.bootstrap_port if self.role == "prefill" else None

    @property
    def member(self) -> Member:
        """As a router should list it."""
        return Member(self.url, "regular" if self.is_unified else self.role, self.bootstrap_port)


@dataclass(frozen=True)
class Router:
    host: str
    machine: Machine = field(compare=False)
    settings: Settings = field(compare=False)

    @property
    def address(self) -> str:
        return self.settings.address or self.machine.address

    @property
    def url(self) -> str:
        """As its own host reaches it."""
        bound = self.settings.router_flags.get("--host", [self.address])[0]
        return url_of(bound, self.settings.router_port)

    @property
    def folder(self) -> str:
        return f"{self.settings.root}/fleets/{self.settings.router_unit}"

    @property
    def takes_commands(self) -> bool:
        """It is some other balancer, which the operator's own commands drive."""
        return bool(self.settings.withdraw_command or self.settings.admit_command)


Place = Worker | Router


@dataclass(frozen=True)
class FrontDoor:
    """Where clients come in, as this machine reaches it."""

    url: str
    key: str | None = field(default=None, repr=False, compare=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc


@dataclass(frozen=True)
class Group:
    """The workers that answer one request, in the order in which they work on it."""

    workers: tuple[Worker, ...]

    @property
    def host(self) -> str:
        return self.responder.host

    @property
    def responder(self) -> Worker:
        """The one whose reply the client gets."""
        return self.workers[-1]

    @property
    def settings(self) -> Settings:
        return self.responder.settings

    def __str__(self) -> str:
        return " + ".join(worker.name for worker in self.workers)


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
    doubts: tuple[str, ...] = ()
    """Where its files are likely not read as they were meant."""

    @property
    def chosen(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.host in self.selected]

    @property
    def gpus(self) -> list[str]:
        """Of all workers, whatever --limit says: one build serves the whole fleet."""
        return sorted({cap for worker in nodes_of(self.workers) if (cap := worker.settings.gpu_compute_cap)})

    @property
    def front_doors(self) -> list[FrontDoor]:
        places: list[Place] = [*self.workers, *self.routers]
        settings = [place.settings for place in places]
        return [*dict.fromkeys(FrontDoor(each.front_url, each.front_api_key) for each in settings if each.front_url)]

    @property
    def own_gates(self) -> set[str]:
        return {name for worker in self.workers for name in worker.settings.gate_commands}

    def require_workers(self, limit: str | None) -> None:
        if not self.chosen:
            raise BadInput(f'--limit "{limit}" leaves no worker')

    def named(self, given: Iterable[str]) -> list[Worker]:
        """The workers that have these nodes."""
        nodes = self.named_nodes(given)
        return [worker for worker in self.workers if any(node in nodes for node in worker.nodes)]

    def named_nodes(self, given: Iterable[str]) -> list[Worker]:
        """A host's name stands for each node on it, and HOST/ROLE for one."""
        found: list[Worker] = []
        nodes = nodes_of(self.workers)
        for name in given:
            matches = [node for node in nodes if name in (node.host, f"{node.host}/{node.role}")]
            if not matches:
                known = [node.name for node in nodes]
                raise BadInput(f'there is no worker "{name}"', did_you_mean(name, known) or f"it has {some(known, 8)}")
            found += matches
        return [node for node in nodes if node in found]

    def in_order(self, workers: Collection[Worker]) -> list[Worker]:
        return [worker for worker in self.workers if worker in workers]

    def only(self, workers: Collection[Worker]) -> "Inventory":
        return replace(self, workers=tuple(workers), selected=frozenset(worker.host for worker in workers))


WorkerResults = dict[Worker, Dsv4Error | None]
"""For each worker, what went wrong, if anything did."""


def names(workers: Iterable[Worker]) -> str:
    return ", ".join(worker.name for worker in workers)


def as_arguments(workers: Iterable[Worker]) -> str:
    """For an advised command. A bare host would name every worker on it."""
    return " ".join(worker.name for worker in workers)


def nodes_of(workers: Iterable[Worker]) -> list[Worker]:
    return [node for worker in workers for node in worker.nodes]


def by_role(workers: Iterable[Worker]) -> dict[Role, list[Worker]]:
    found: dict[Role, list[Worker]] = {}
    for worker in workers:
        found.setdefault(worker.role, []).append(worker)
    return found


def of_role(workers: Iterable[Worker], role: Role) -> list[Worker]:
    return [worker for worker in workers if worker.role == role]
