"""The environment variables and flags in which the good end's launch differs from the inventory."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.bisect.search.space import Chosen
from orchestrator.fleet import declared
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.settings import OWN_FLAGS, SPAN_FLAGS
from orchestrator.fleet.store.record import Run
from orchestrator.remote.containers.image import is_pinned
from orchestrator.remote.masking import MASKED, masked_env, masked_values
from orchestrator.remote.process.flags import values_text
from orchestrator.remote.releases.deploy import KeptLaunch
from orchestrator.remote.sglang.launch import belongs_in_config

_ENV, _FLAG = "env:", "flag:"
_NOT_THE_OPERATORS = {*(f"--{name}" for name in OWN_FLAGS), *SPAN_FLAGS, "--disaggregation-mode", "--config"}
Value = list[str] | None
"""A variable has one word, and a switch has none. None if it is not set."""


@dataclass(frozen=True)
class GoodLaunches:
    values: Mapping[str, Mapping[Worker, Value]] = field(default_factory=dict)
    """By candidate: what it was at the good end, for each worker whose inventory now says otherwise."""
    notes: Sequence[str] = ()

    def described(self) -> dict[str, tuple[str, str]]:
        """By candidate: its values at the good end, and at the bad one."""
        return {
            name: (
                " or ".join(dict.fromkeys(map(_shown, by_worker.values()))),
                " or ".join(dict.fromkeys(_shown(_declared(worker).get(name)) for worker in by_worker)),
            )
            for name, by_worker in self.values.items()
        }

    def in_trial(self, worker: Worker, chosen: Chosen) -> Worker:
        earlier = {name: each[worker] for name, each in self.values.items() if name not in chosen and worker in each}
        return _with(worker, earlier) if earlier else worker


def _with(worker: Worker, values: Mapping[str, Value]) -> Worker:
    now = {name: value for name, value in {**_declared(worker), **values}.items() if value is not None}
    update = {
        "env": {name.removeprefix(_ENV): value[0] for name, value in now.items() if name.startswith(_ENV)},
        "flags": {name.removeprefix(_FLAG): value for name, value in now.items() if name.startswith(_FLAG)},
    }
    # What a further node has of its own, such as its address, stays.
    followers = tuple(
        _with(
            node,
            {name: value for name, value in values.items() if _declared(node).get(name) == _declared(worker).get(name)},
        )
        for node in worker.followers
    )
    return replace(worker, settings=worker.settings.model_copy(update=update), followers=followers)


def rollouts_named(runs: Sequence[Run], good: str) -> list[Run]:
    """Oldest first: a later rollout of the same release changed nothing but settings, which may be the regression."""
    rollouts = [run for run in runs if run.kind == "rollout" and good in (run.id, run.id.partition("-")[0])]
    return rollouts or [run for run in runs if (run.kind, run.outcome, run.release) == ("rollout", "done", good)]


def good_launches(fleet: Fleet, rollouts: Sequence[Run], base_version: str) -> GoodLaunches:
    """Those of the first of these rollouts whose deployments the hosts still have."""
    salt, workers = secrets.token_hex(8), fleet.inventory.chosen
    for run in rollouts:

        def read(worker: Worker, run: Run = run) -> KeptLaunch | None:
            step = run.step(worker)
            return fleet.supervisor.kept_launch(worker, step.deployment, salt) if step else None

        kept = {worker: launch for worker, launch in fleet.clock.each(workers, read).items() if launch}
        if not kept:
            continue
        values: dict[str, dict[Worker, Value]] = {}
        fixed: list[str] = []
        for worker, launch in kept.items():
            fixed += _not_varied(worker, launch, base_version)
            for name, before, now in _differences(worker, launch, run.release, salt):
                if any(MASKED.fullmatch(word) for word in [*(before or ()), *(now or ())]):
                    fixed.append(f"{name} (a secret)")
                else:
                    values.setdefault(name, {})[worker] = before
        notes = [f"the good end has the environment variables and flags of rollout {run.id}"] if values else []
        if fixed:
            notes.append(f"changed since rollout {run.id}, but the same in all trials: {', '.join(sorted(set(fixed)))}")
        if unknown := [worker for worker in workers if worker not in kept]:
            notes.append(f"how rollout {run.id} started {names(unknown)} is not known; leave them out with --limit")
        return GoodLaunches(dict(sorted(values.items())), notes)
    return GoodLaunches(notes=["no host knows how the good release was started, so only patches are searched"])


def _named(env: Mapping[str, str], flags: Mapping[str, list[str]]) -> dict[str, Value]:
    variables: dict[str, Value] = {_ENV + name: [value] for name, value in env.items()}
    return variables | {_FLAG + name: values for name, values in flags.items()}


def _declared(worker: Worker) -> dict[str, Value]:
    return _named(worker.settings.env, worker.settings.flags)


def _differences(worker: Worker, launch: KeptLaunch, release: str, salt: str) -> Iterator[tuple[str, Value, Value]]:
    """Each candidate, as it was and as it is declared. Secrets are masked in both."""
    settings = worker.settings
    env = masked_env(settings.env, salt)
    flags = {
        flag: masked_values(flag, values, salt)
        for flag, values in settings.flags.items()
        if not belongs_in_config(flag, values)
    }
    # What a deployment has of dsv4ops, or of a patch, follows each trial's release.
    bare = replace(worker, settings=settings.model_copy(update={"env": {}}))
    ours = declared.environment(bare, release, launch.python, launch.patch_env, launch.cache)
    given = {name: value for name, value in launch.env.items() if value != ours.get(name) or value == env.get(name)}
    given.pop(declared.DEPLOYMENT_VARIABLE, None)
    if "PYTHONPATH" in given:
        given["PYTHONPATH"] = given["PYTHONPATH"].removeprefix(f"{ours['PYTHONPATH']}:")
    before = _named(given, {flag: values for flag, values in launch.flags.items() if flag not in _NOT_THE_OPERATORS})
    now = _named(env, flags)
    return ((name, before.get(name), now.get(name)) for name in before | now if before.get(name) != now.get(name))


def _not_varied(worker: Worker, launch: KeptLaunch, base_version: str) -> Iterator[str]:
    if launch.python != declared.runtime_python(worker, base_version):
        yield "the runtime"
    image = worker.settings.image
    if launch.image != image and (not (image and launch.image) or is_pinned(image)):
        yield "the image"
    if launch.flags.get("--model-path") != [worker.settings.model_path]:
        yield "dsv4_model_path"


def _shown(value: Value) -> str:
    return "unset" if value is None else values_text(value) or '""'
