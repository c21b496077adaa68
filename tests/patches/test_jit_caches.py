"""The caches that a rollout would give a worker, filled by the real Triton and by SGLang's own loader."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator.fleet.declared import jit_caches
from orchestrator.lab.runtime import ensure_runtime
from orchestrator.paths import shipped
from orchestrator.rollout.plan.caches import cache_for
from orchestrator.stack import build_release, open_stack
from orchestrator.stack.release.kernels import kernel_digest
from tests.stack.kit import diff
from tests.unit import kit
from tests.unit.test_caches import HOST

pytestmark = pytest.mark.runtime
HEADER = "python/sglang/jit_kernel/include/sgl_kernel/probe.h"
PROBES = {
    HEADER: "#define ANSWER 1\n",
    "python/sglang/jit_kernel/csrc/probe.cpp": "#include <sgl_kernel/probe.h>\nint probe() { return ANSWER; }\n",
    "python/sglang/srt/layers/probe.py": "import triton\nimport triton.language as tl\n\n\n"
    "@triton.jit\ndef fill(out):\n    tl.store(out, 1.0)\n",
}


@pytest.mark.parametrize("name", ["sglang-0.5.13", "sglang-1.0"])
def test_the_shipped_encoding_patches_keep_the_cache_and_each_kernel_patch_has_its_own(name):
    stack = open_stack(shipped("patches").parent, name)
    kinds = {kind: [each.name for each in stack.patches if each.header.kind == kind] for kind in ("encoding", "kernel")}
    usual = kernel_digest(build_release(stack))
    assert kernel_digest(build_release(stack, without=kinds["encoding"])) == usual
    assert usual not in [kernel_digest(build_release(stack, with_=[patch])) for patch in kinds["kernel"]]


@pytest.mark.full
def test_an_encoding_patch_compiles_nothing_and_a_header_is_never_missed(tmp_path):
    folder = shutil.copytree(shipped("patches") / "sglang-0.5.13", tmp_path / "patches/stack")
    (folder / "probes.patch").write_text("".join(diff("", text, path) for path, text in PROBES.items()))
    (folder / "header.patch").write_text(diff(PROBES[HEADER], "#define ANSWER 2\n", HEADER))
    with (folder / "series").open("a") as series:
        series.write("probes.patch\n#off header.patch\n")

    def start(**toggles):
        """What the C++ kernel returns, and when each compiled file was written."""
        release = build_release(open_stack(tmp_path, "stack"), **toggles)
        cache = tmp_path / "cache" / cache_for(kit.observed(), HOST, release, "python")
        env = {**os.environ, **jit_caches(str(cache)), "PYTHONPATH": str(release.tree())}
        driver = [ensure_runtime().venv / "bin/python", "-B", Path(__file__).with_name("cache_driver.py")]
        answer = subprocess.check_output(driver, env=env, text=True).split()[-1]
        compiled = (path for path in (tmp_path / "cache").rglob("*") if path.suffix in (".cubin", ".o"))
        return answer, {path: path.stat().st_mtime_ns for path in compiled}

    answer, compiled = start(without=["tool-choice"])
    assert (answer, sorted(path.suffix for path in compiled)) == ("1", [".cubin", ".o"])
    assert start() == ("1", compiled)
    assert start(with_=["header"])[0] == "2"
