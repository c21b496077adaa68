"""Which parts of a release can change what its kernels compile to."""

import json
import re
import zipfile
from functools import cache
from pathlib import Path

from orchestrator.remote.releases import staging
from orchestrator.stack.release.built import Release

_NEVER_COMPILED = re.compile(r"\.(md|rst|jinja)$|\.dist-info/|^sglang/test/")
_NEAR_KERNELS = re.compile(r"kernel|jit|gemm|compil|/layers/|/models/|/environ\.py$")
_USES_A_COMPILER = re.compile(rb"(?i)triton|tilelang|cutlass|torch\.compile|cpp_extension|jit\b|tvm_ffi|deep_gemm")


def kernel_digest(release: Release) -> str:
    """Of its base, its components, and each change but those that plainly have no part in any kernel.

    A needless compile costs minutes, and a missed one serves the wrong kernel.
    """
    return _digest(release.base_wheel, release.overlay)


@cache
def _digest(base_wheel: Path, overlay: Path) -> str:
    with zipfile.ZipFile(overlay) as archive, zipfile.ZipFile(base_wheel) as wheel:
        recipe, entries = json.loads(archive.read(staging.RECIPE)), dict(staging.installed_files(wheel))
        wheels = (name for name in archive.namelist() if name.startswith(staging.WHEELS))
        parts = {name: staging.stream_sha256(archive.open(name)) for name in wheels}
        for path, change in recipe["changes"].items():
            old = wheel.read(entries[path]) if path in entries else b""
            new = staging.join_pieces(old, change["pieces"] or ())
            if _can_affect_kernels(path, old + new):
                parts[path] = json.dumps(change["pieces"])
    return staging.tree_digest({**parts, "": recipe["manifest"]["base"]["sha256"]})


def _can_affect_kernels(path: str, text: bytes) -> bool:
    if _NEVER_COMPILED.search(path):
        return False
    return not path.endswith(".py") or bool(_NEAR_KERNELS.search(path) or _USES_A_COMPILER.search(text))
