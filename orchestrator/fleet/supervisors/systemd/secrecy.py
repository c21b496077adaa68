"""Keeping a worker's secrets from the other users of its host."""

from dataclasses import replace

from orchestrator.fleet import declared
from orchestrator.fleet.model import Worker
from orchestrator.remote.masking import is_credential, is_secret
from orchestrator.remote.releases.install import PRIVATE_UNIT
from orchestrator.remote.sglang.launch import belongs_in_config


def split_arguments(worker: Worker) -> tuple[list[str], dict[str, str]]:
    """The words of the command line, and by flag name what goes in the file that only the service reads."""
    public = _public_flags(worker)
    hidden = {flag[2:]: values[0] for flag, values in worker.settings.flags.items() if flag not in public}
    without_secrets = replace(worker, settings=worker.settings.model_copy(update={"flags": public}))
    return declared.arguments(without_secrets), {**hidden, **declared.keys(worker)}


def unit_mark(worker: Worker) -> str:
    """Ends a unit that has to hold a secret. Being part of the deployment, it also replaces one that all can read."""
    service = worker.settings.service
    commands = [" ".join(worker.settings.launch_prefix), *worker.settings.before_start, *worker.settings.container_args]
    holds_a_secret = (
        bool(service.get("SetCredential"))
        or any(is_credential("", value) for value in (*service.values(), *commands))
        or any(is_credential(flag, value) for flag, values in _public_flags(worker).items() for value in values)
    )
    return PRIVATE_UNIT if holds_a_secret else ""


def secrets_of(worker: Worker) -> list[str]:
    """What an excerpt of its log must not show."""
    settings = worker.settings
    return [
        *declared.keys(worker).values(),
        *(value for name, value in settings.env.items() if is_secret(name, value)),
        *(value for flag, values in settings.flags.items() for value in values if is_credential(flag, value)),
        settings.service.get("SetCredential", "").partition(":")[2],
    ]


def _public_flags(worker: Worker) -> dict[str, list[str]]:
    return {flag: values for flag, values in worker.settings.flags.items() if not belongs_in_config(flag, values)}
