"""The SM120 patches: their self-tests pass, fail when a kernel is wrong, and the kernels build for Blackwell."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import yaml

from orchestrator.lab.runtime import LabRuntime, ensure_runtime
from orchestrator.paths import cache_dir

HERE = Path(__file__).parent
STACK = HERE.parents[1] / "patches/sglang-0.5.13"
DECODE, INDEXER, GEMM = PATCHES = ("sm120-sparse-decode", "sm120-indexer-logits", "sm120-bf16-gemm")
MUTATIONS = yaml.safe_load((HERE / "kernel_mutations.yaml").read_text())


def patch_file(patch: str) -> Path:
    return STACK / f"{patch}.patch"


def header(patch: str) -> dict[str, str]:
    fields = patch_file(patch).read_text().partition("\n\n")[0]
    return dict(line.split(": ", 1) for line in fields.splitlines())


def check_arguments(patch: str) -> list[str]:
    program, *arguments = shlex.split(header(patch)["Check"])
    assert program == "python"
    return arguments


def environment(home: Path, **variables: str) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        **variables,
    }


@dataclass(frozen=True)
class Tree:
    """A copy of SGLang, laid out as its repository, with some patches applied."""

    runtime: LabRuntime
    root: Path

    @property
    def package(self) -> Path:
        return self.root / "python/sglang"

    def apply(self, patch: str) -> None:
        # Inside another repository, git would skip every path and still succeed.
        env = os.environ | {"GIT_CEILING_DIRECTORIES": str(self.root.parent)}
        subprocess.run(["git", "apply", patch_file(patch)], cwd=self.root, env=env, check=True)
        module = header(patch)["Check"].split()[-1]
        assert (self.root / "python" / f"{module.replace('.', '/')}.py").is_file()

    @contextmanager
    def edited(self, path: str, old: str, new: str) -> Iterator[None]:
        file = self.package / path
        original = file.read_text()
        assert original.count(old) == 1
        file.write_text(original.replace(old, new))
        try:
            yield
        finally:
            file.write_text(original)


@pytest.fixture(scope="module")
def tree_with(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Tree]]:
    runtime = ensure_runtime("0.5.13.post1")
    scratch = tmp_path_factory.mktemp("kernels")

    @cache
    def build(*patches: str) -> Tree:
        tree = Tree(runtime, scratch / "+".join(patches))
        shutil.copytree(runtime.package, tree.package)
        for patch in patches:
            tree.apply(patch)
        return tree

    yield build
    shutil.rmtree(scratch)


Python = Callable[..., subprocess.CompletedProcess[str]]


@contextmanager
def forking_python(home: Path, **variables: str) -> Iterator[Python]:
    """python(tree, *arguments), by way of kernel_driver.py."""
    # Bytecode of a mutation could outlive it: its size and time may equal the original's.
    command = [ensure_runtime("0.5.13.post1").python, "-B", HERE / "kernel_driver.py"]
    env = environment(home, **variables)
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:

        def python(tree: Tree, *arguments: str) -> subprocess.CompletedProcess[str]:
            print(json.dumps({"tree": str(tree.root), "arguments": arguments}), file=driver.stdin, flush=True)
            code = int(driver.stdout.readline())
            stdout, stderr = ((tree.root / name).read_text() for name in ("stdout", "stderr"))
            return subprocess.CompletedProcess(arguments, code, stdout, stderr)

        yield python


@pytest.fixture(scope="module")
def interpreting(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Python]:
    # Choosing the interpreter here saves a check from importing SGLang a second time.
    with forking_python(tmp_path_factory.mktemp("home"), TRITON_INTERPRET="1") as python:
        yield python


@pytest.fixture(scope="module")
def compiling(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Python]:
    # Triton's cache is keyed by the source, the target and the compiler, so an edited kernel is compiled anew.
    with forking_python(tmp_path_factory.mktemp("home"), TRITON_CACHE_DIR=str(cache_dir() / "lab/triton")) as python:
        yield python


def assert_passed(result: subprocess.CompletedProcess[str]) -> None:
    assert result.returncode == 0, result.stderr
    assert "Running on the CPU" in result.stdout
    # Only graph replay and timing need a GPU.
    assert result.stderr.rstrip().endswith("OK (skipped=2)")


@pytest.mark.parametrize("patch", PATCHES)
def test_header_declares_the_gpu_and_a_check_that_the_patch_adds(patch: str) -> None:
    fields = header(patch)
    assert (fields["Kind"], fields["Gpu"]) == ("kernel", "sm120")
    module = fields["Check"].removeprefix("python -m ")
    assert f"--- /dev/null\n+++ b/python/{module.replace('.', '/')}.py\n" in patch_file(patch).read_text()


@pytest.mark.runtime
@pytest.mark.parametrize("patch", PATCHES)
def test_check_passes_with_the_patch_alone(tree_with: Callable[..., Tree], interpreting: Python, patch: str) -> None:
    assert_passed(interpreting(tree_with(patch), *check_arguments(patch)))


@pytest.mark.runtime
def test_patches_apply_together_in_either_order(tree_with: Callable[..., Tree]) -> None:
    shared = "srt/layers/attention/dsv4/indexer.py"
    forward, backward = ((tree_with(*order).package / shared).read_text() for order in (PATCHES, PATCHES[::-1]))
    assert forward == backward
    assert "sm120_indexer_logits" in forward
    assert "out_dtype=torch.float32" in forward


@pytest.mark.runtime
@pytest.mark.full
@pytest.mark.parametrize("patch", PATCHES)
def test_check_finds_the_interpreter_and_passes_with_all_patches_on(tree_with: Callable[..., Tree], patch: str) -> None:
    tree = tree_with(*PATCHES)
    command = [tree.runtime.python, *check_arguments(patch)]
    env = environment(tree.root, PYTHONPATH=str(tree.package.parent))
    assert_passed(subprocess.run(command, cwd=tree.root, env=env, capture_output=True, text=True))


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("patch", "mutation"),
    [
        pytest.param(patch, each, id=f"{patch}: {each['fault']}", marks=[] if each.get("quick") else [pytest.mark.full])
        for patch in PATCHES
        for each in MUTATIONS[patch]
    ],
)
def test_check_fails_on_a_wrong_kernel(
    tree_with: Callable[..., Tree], interpreting: Python, patch: str, mutation: dict[str, str]
) -> None:
    tree = tree_with(patch)
    with tree.edited(mutation["file"], mutation["old"], mutation["new"]):
        result = interpreting(tree, *check_arguments(patch), "-k", mutation["case"])
    # An edit that merely fails to run would be reported as an error, not as a failure.
    mismatched = result.returncode == 1 and re.search(r"^FAILED \(failures=\d+\)$", result.stderr, re.MULTILINE)
    faulted = mutation.get("reads_out_of_bounds") and result.returncode == -signal.SIGSEGV
    assert mismatched or faulted, result.stderr


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("patch", "name", "operands", "most_variants"),
    [(DECODE, "_split_kernel", "f32.bf16.bf16.f32", 6), (INDEXER, "_logits_kernel", "f32.e4m3.e4m3.f32", 1)],
    ids=[DECODE, INDEXER],
)
@pytest.mark.full
def test_kernels_compile_for_tensor_cores_within_shared_memory(
    tree_with: Callable[..., Tree], compiling: Python, patch: str, name: str, operands: str, most_variants: int
) -> None:
    result = compiling(tree_with(patch), str(HERE / "kernel_compile.py"), patch, "120", "121")
    assert result.returncode == 0, result.stderr
    kernels = json.loads(result.stdout)
    assert max(kernel["shared_bytes"] for kernel in kernels) <= 99 * 1024
    for target in ("sm_120", "sm_121"):
        variants = [kernel for kernel in kernels if (kernel["name"], kernel["target"]) == (name, target)]
        # More would mean that a new batch size or context length compiles a kernel under traffic.
        assert 1 <= len(variants) <= most_variants
        for kernel in variants:
            assert kernel["mma"]
            assert all(instruction.endswith(operands) for instruction in kernel["mma"])
