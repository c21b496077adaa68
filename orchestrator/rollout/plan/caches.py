"""Which JIT caches a deployment uses. To fill them takes 10 to 20 minutes on a GPU."""

import hashlib
import json
import re

from orchestrator.fleet import declared
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.releases.pruning import SHARED_CACHE
from orchestrator.remote.releases.readiness import HostSurvey
from orchestrator.stack import Release
from orchestrator.stack.release.kernels import kernel_digest

_FOR_A_COMPILER = re.compile(
    r"^(CC|CXX|PATH)$|CUDA_(HOME|PATH)|NVCC|ARCH_LIST|FLAGS|JIT|TRITON|DG_|FLASHINFER|TILELANG|INDUCTOR"
)


def cache_for(observed: WorkerObservation, host: HostSurvey, release: Release, python: str) -> str:
    """Named by all that can change a compiled kernel, since some of the caches in it miss a header or the runtime."""
    settings = observed.worker.settings
    image = declared.image_runtime(
        observed.worker, {release.image.reference: release.image.pin} if release.image else {}
    )
    runtime = image.image if image else [python, sorted(host.runtime.packages.items()) if host.runtime else None]
    gpus = sorted({(gpu.name, gpu.compute_cap, gpu.driver) for gpu in observed.facts.gpus or ()})
    env = {name: value for name, value in {**release.env, **settings.env}.items() if _FOR_A_COMPILER.search(name)}
    key = json.dumps([kernel_digest(release), runtime, gpus, env, settings.user], sort_keys=True)
    return SHARED_CACHE + hashlib.sha256(key.encode()).hexdigest()[:12]
