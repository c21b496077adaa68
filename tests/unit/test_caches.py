"""Which changes give a worker new JIT caches, and which caches are removed."""

import os
from dataclasses import replace

import pytest

from orchestrator.remote.process.gpus import Gpu
from orchestrator.remote.releases import pruning
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.releases.readiness import HostSurvey, PythonRuntime
from orchestrator.rollout.plan.caches import cache_for
from orchestrator.stack import build_release, open_stack
from tests.stack.kit import diff, write_files
from tests.standin.build import write_wheel
from tests.unit import kit

BASE = {
    "sglang/srt/entrypoints/chat.py": "x = 1\n",
    "sglang/srt/managers/helper.py": "import triton\n",
    "sglang/srt/layers/constants.py": "x = 1\n",
    "sglang/include/tiles.cuh": "x = 1\n",
    "sglang/srt/tuning.json": "x = 1\n",
}
HOST = HostSurvey(PythonRuntime("3.11", "x86_64", "2.36", {"triton": "3.9"}), True, True, 0)


@pytest.fixture
def release_with(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    wheel = write_wheel(tmp_path, "sglang", "9.0", {path: text.encode() for path, text in BASE.items()})

    def build(path=None):
        files = {"stack.yaml": f"base: {{wheel: {wheel}}}\n", "series": "one.patch\n" if path else ""}
        files |= {"one.patch": diff(BASE[path], "x = 2\n", f"python/{path}")} if path else {}
        write_files(tmp_path / "patches/stack", files)
        return build_release(open_stack(tmp_path, "stack"))

    return build


@pytest.mark.parametrize("path", BASE)
def test_only_a_patch_that_has_no_part_in_a_kernel_keeps_the_cache(release_with, path):
    before, after = (
        cache_for(kit.observed(), HOST, release, "python") for release in (release_with(), release_with(path))
    )
    assert (before == after) == path.endswith("chat.py")


def test_the_runtime_the_gpu_and_the_compiler_each_have_their_own(release_with):
    release, on_a_gpu = release_with(), kit.observed()
    on_a_gpu.facts.gpus = [Gpu("B200", "10.0", "580")]
    upgraded = replace(HOST, runtime=replace(HOST.runtime, packages={"triton": "4.0"}))
    usual = cache_for(kit.observed(), HOST, release, "python")
    assert (
        cache_for(kit.observed(env={"NCCL_DEBUG": "INFO"}, flags={"page-size": 64}), HOST, release, "python") == usual
    )
    others = [(on_a_gpu, HOST), (kit.observed(), upgraded), (kit.observed(env={"CUDA_HOME": "/cuda-13"}), HOST)]
    assert len({usual, *(cache_for(observed, host, release, "python") for observed, host in others)}) == 4


def test_idle_caches_go_oldest_first_and_only_beyond_the_budget(tmp_path):
    place = WorkerFolder(str(tmp_path), "no-such-unit")
    for age, name in enumerate(("used", "old", "new")):
        write_files(tmp_path / f"cache/kernels-{name}", {"triton/a.cubin": "x" * 100})
        os.utime(tmp_path / f"cache/kernels-{name}", (age, age))
    write_files(
        tmp_path / "workers/other/deployments/a", {"env": f"TRITON_CACHE_DIR={tmp_path}/cache/kernels-used/triton"}
    )
    for budget, left in ((300, ["used", "old", "new"]), (250, ["used", "new"]), (0, ["used"])):
        pruning.prune([place], [], budget)
        assert sorted(pruning.cache_sizes(str(tmp_path))) == sorted(f"kernels-{name}" for name in left)
