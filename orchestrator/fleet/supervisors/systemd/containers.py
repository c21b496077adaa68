"""The command with which a unit runs its worker in a container."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.fleet.model import Worker
from orchestrator.remote.containers.container import UNIT_LABEL, own_name
from orchestrator.remote.containers.image import OFFICIAL_PACKAGE, ImageRuntime
from orchestrator.remote.layout import cache_folder, release_folder
from orchestrator.remote.masking import is_secret
from orchestrator.stack.release.built import Release

START = "start.sh"
# NVIDIA's runtime reads these from the container's description, before any process starts.
_FOR_THE_RUNTIME = "NVIDIA_"


def run_command(
    worker: Worker, release: Release, runtime: ImageRuntime, env: Mapping[str, str], deployment: Path, cache_name: str
) -> list[str]:
    """All that comes before the server's own command.

    The client stays attached, so the output reaches the journal, and the unit ends when the container does.
    Variables and keys are in mounted files: `docker inspect` would show them otherwise.
    """
    root = worker.settings.root
    staged, cache = release_folder(root, release.id), cache_folder(root, cache_name)
    package = release.image.package if release.image else OFFICIAL_PACKAGE
    return [
        *(runtime.engine, "run", "--rm", f"--name={own_name(worker.unit)}", f"--label={UNIT_LABEL}={worker.unit}"),
        *("--log-driver=none", "--pull=never", *runtime.options),
        *(f"--volume={staged}:{staged}:ro", f"--volume={staged}/sglang:{package}:ro"),
        *(f"--volume={deployment}:{deployment}:ro", f"--volume={cache}:{cache}"),
        f"--workdir={worker.settings.working_folder or cache}",
        *(
            f"--env={name}={value}"
            for name, value in env.items()
            if name.startswith(_FOR_THE_RUNTIME) and not is_secret(name, value)
        ),
        *("--entrypoint=/bin/sh", runtime.image, f"{deployment}/{START}"),
    ]
