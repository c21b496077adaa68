"""A schedule says all that happens in one simulated story: the fleet, the command, and the faults."""

import json
import random
from dataclasses import asdict, dataclass, field, replace

from tests.simulation import faults
from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.stacks import BASE, CAUGHT_BY, NEXT_BASE

_BISECTABLE = {"forgetful": "parity", "slow": "latency", "crashes-at-start": "start", "misencodes": "encoding"}


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    """For the world: start-up times, clients, and the order of what is done at once."""
    shape: Shape = field(default_factory=Shape)
    is_managed: bool = False
    """Whether an earlier rollout has replaced the hand-run workers."""
    beforehand: tuple[Fault, ...] = ()
    """What is wrong with the fleet already when the rollout is planned."""
    command: str = "rollout"
    """Or "rollback", of a rollout that went well; or "bisect"."""
    patches: tuple[str, ...] = ("checked",)
    base: str = BASE
    page_size: int | None = None
    options: dict = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    goes_on: bool = True
    """Whether the operator finishes what was left unfinished, or undoes it."""

    def as_text(self):
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_text(cls, text):
        given = json.loads(text)
        given["shape"] = Shape(**{**given["shape"], "workers": tuple(given["shape"]["workers"])})
        given["patches"] = tuple(given["patches"])
        for key in ("beforehand", "faults"):
            given[key] = tuple(Fault(**fault) for fault in given[key])
        return cls(**given)


def from_seed(seed, commands=("rollout",) * 7 + ("rollback",) * 2 + ("bisect",), nodes=1):
    chance = random.Random(seed)
    command = chance.choice(commands)
    shape = replace(_shape(chance, needs_spare=command == "bisect" and chance.random() < 0.7), nodes=nodes)
    story = (
        _bisect(chance, shape) if command == "bisect" else _rollout(chance, shape, may_be_faulty=command == "rollout")
    )
    return Schedule(
        seed=seed,
        shape=shape,
        is_managed=chance.random() < 0.2,
        command=command,
        faults=tuple(_fault(chance, shape, command, story) for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3]))),
        goes_on=chance.random() < 0.5,
        beforehand=_beforehand(chance, shape) if command != "bisect" else (),
        **story,
    )


def _beforehand(chance, shape):
    if not shape.has_spare or chance.random() > 0.2:
        return ()
    return (Fault(chance.choice(faults.BEFOREHAND), 0, chance.choice(list(shape.node_hosts))),)


def _shape(chance, needs_spare):
    sizes = [2, 2, 2, 3] if needs_spare else [1, 2, 2, 2, 3]
    # A story's cost grows with the square of its workers, so large fleets are few.
    is_large = chance.random() < 0.04
    sizes = range(4, 13) if is_large else sizes
    workers = tuple(chance.choice(sizes) for _ in range(chance.choice([1, 2, 2, 2, 2])))
    return Shape(
        workers=workers,
        routers=chance.choice([1, 1, 1, 2, 2, 3] + [0] * (0 if needs_spare or len(workers) > 1 else 4)),
        wave_size=chance.choice([2, 3, 4] if is_large else [1, 1, 2]),
        min_serving=chance.choice([1, 2]) if min(workers) > 2 else 1,
        soak_seconds=chance.choice([0, 30 * (1 + is_large * 3)]),
    )


def _rollout(chance, shape, may_be_faulty):
    story = {"patches": (chance.choice(["harmless", "checked"]),)}
    options = {"canary": may_be_faulty and chance.random() < 0.6, "allow_downtime": not shape.has_spare}
    roll = chance.random()
    if options["canary"] and roll < 0.4:
        story["patches"] = (chance.choice(list(CAUGHT_BY)),)
        options["allow_downtime"] |= chance.random() < 0.2
    elif roll > 0.85:
        story |= chance.choice([{"base": NEXT_BASE}, {"page_size": 64}])
        options["allow_downtime"] = True
    options["hold"] = options["canary"] and shape.routers > 0 and chance.random() < 0.2
    return {**story, "options": options}


def _bisect(chance, shape):
    culprit = chance.choice(list(_BISECTABLE))
    patches = ["one", "two", "three"]
    patches.insert(chance.randrange(4), culprit)
    return {"patches": tuple(patches), "options": {"gate": _BISECTABLE[culprit], "allow_downtime": not shape.has_spare}}


def _fault(chance, shape, command, story):
    """Most strike while the command runs. One that would come after its last call does not strike."""
    calls = 30 * len(shape.node_hosts) + 30 * shape.routers
    calls += 400 if command == "bisect" else 120 * story["options"]["canary"]
    kinds, hosts = chance.choice(
        [
            (faults.TO_THE_CONTROLLER, [""]),
            (faults.TO_A_WORKER, list(shape.node_hosts)),
            (faults.TO_A_WORKER, list(shape.node_hosts)),
            (faults.TO_A_DISK, list(shape.node_hosts)),
            (faults.TO_A_ROUTER, shape.router_hosts) if shape.routers else (faults.TO_THE_CONTROLLER, [""]),
        ]
    )
    return Fault(chance.choice(kinds), chance.randrange(calls), chance.choice(hosts))
