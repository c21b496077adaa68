"""The command line and environment that the inventory asks for. The audit expects them; a rollout writes them."""

import hashlib
import posixpath
from collections.abc import Mapping
from pathlib import Path

from orchestrator.fleet.model import Worker
from orchestrator.remote.containers import options
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.layout import cache_folder, release_folder
from orchestrator.remote.releases.code import DEPLOYMENT_VARIABLE as DEPLOYMENT_VARIABLE
from orchestrator.remote.releases.code import RELEASE_VARIABLE
from orchestrator.userfiles import read_text

_SYSTEM_PATH = "/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Some of these caches are keyed without the headers or the code that a patch changes.
_CACHES = {
    "SGLANG_CACHE_DIR": "general",
    "SGLANG_JIT_CACHE_DIR": "jit",
    "SGLANG_DG_CACHE_DIR": "deep-gemm",
    "TVM_FFI_CACHE_DIR": "tvm-ffi",
    "TRITON_CACHE_DIR": "triton-cache",
    "TILELANG_CACHE_DIR": "tilelang-cache",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer-base",
}
OWN_ENV = frozenset({*_CACHES, RELEASE_VARIABLE, DEPLOYMENT_VARIABLE})


def arguments(worker: Worker) -> list[str]:
    settings = worker.settings
    bindings = options.bindings(settings.container_args) if settings.image else []
    published = next((each for each in bindings if each.outer == settings.port), None)
    own = {
        "--model-path": settings.model_path,
        "--served-model-name": settings.model_name,
        "--host": settings.bind or ("0.0.0.0" if published else worker.address),
        "--port": published.inner if published else settings.port,
        "--disaggregation-mode": None if worker.is_unified else worker.role,
        "--disaggregation-bootstrap-port": worker.bootstrap_port,
    }
    if span := worker.span:
        own |= {"--nnodes": span.size, "--node-rank": str(span.rank), "--dist-init-addr": span.rendezvous}
    return flag_words({**{flag: [str(value)] for flag, value in own.items() if value}, **settings.flags})


def flag_words(flags: Mapping[str, list[str]]) -> list[str]:
    words = []
    for flag, values in flags.items():
        looks_like_flag = len(values) == 1 and values[0].startswith("-")
        words += [f"{flag}={values[0]}"] if looks_like_flag else [flag, *values]
    return words


def keys(worker: Worker) -> dict[str, str]:
    """By flag name. They go in a config file, since anyone on a host can read a command line."""
    given = {"api-key": worker.settings.api_key, "admin-api-key": worker.settings.admin_api_key}
    return {name: key for name, key in given.items() if key}


def changing_with_the_release(worker: Worker) -> set[str]:
    """Environment variables whose change says no more than that the release or the runtime changes."""
    return {*OWN_ENV, *({"PYTHONPATH", "PATH"} - worker.settings.env.keys())}


def jit_caches(parent: str) -> dict[str, str]:
    return {name: f"{parent}/{folder}" for name, folder in _CACHES.items()}


def environment(
    worker: Worker, release: str, python: str, patch_env: Mapping[str, str], cache: str | None = None
) -> dict[str, str]:
    """`cache` names its JIT caches. A deployment of 0.1.0 has its release's own."""
    root, declared = worker.settings.root, worker.settings.env
    return {
        # JIT builds look for ninja and nvcc. An image knows where it has them.
        **({} if worker.settings.image else {"PATH": f"{posixpath.dirname(python)}:{_SYSTEM_PATH}"}),
        **jit_caches(cache_folder(root, cache or release)),
        **patch_env,
        **declared,
        "PYTHONPATH": ":".join(filter(None, [release_folder(root, release), declared.get("PYTHONPATH")])),
        RELEASE_VARIABLE: release,
    }


def container_options(worker: Worker) -> list[str]:
    given = worker.settings.container_args
    has_a_network = options.values(given, "network") or options.values(given, "publish")
    return given if has_a_network else ["--network=host", *given]


def image_runtime(worker: Worker, pins: Mapping[str, str]) -> ImageRuntime | None:
    """None for a worker that runs in no container. `pins` are the stack's, by reference."""
    image = worker.settings.image
    return (
        ImageRuntime(worker.settings.container_engine, pins.get(image, image), container_options(worker))
        if image
        else None
    )


def runtime_python(worker: Worker, base_version: str) -> str:
    """dsv4_python, or else where `provision` puts a runtime. New packages make a new one: rollback keeps the old."""
    settings = worker.settings
    if settings.python or settings.image:
        return settings.python or "python3"
    locked = read_text(Path(settings.runtime_lock)).split() if settings.runtime_lock else []
    digest = hashlib.sha256(" ".join([*locked, *sorted(settings.packages)]).encode()).hexdigest()[:8]
    suffix = f"-{digest}" if settings.runtime_lock or settings.packages else ""
    return f"{settings.root}/runtimes/{base_version}{suffix}/bin/python"
