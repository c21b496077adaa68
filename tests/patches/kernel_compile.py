"""Compile a patched call's Triton kernels for a GPU that is not there, and print what came out as JSON.

Runs in SGLang's runtime: python kernel_compile.py PATCH CAPABILITY...

The real wrappers are called at production shapes, so Triton specializes on the same strides and alignments as on a
worker. The tensors are on the meta device and have no contents: a wrapper that read one on the host, which would
break CUDA graph capture, fails here.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel

HEADS = 64
DECODE_AND_PREFILL_ROWS = (1, 7, 32, 8192)


def tensor(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def attention_cache(page_size: int) -> torch.Tensor:
    pool = tensor(20_000, triton.cdiv(page_size * 584, 576) * 576, dtype=torch.float8_e4m3fn)
    return pool[:, : page_size * 584].view(-1, page_size, 1, 584)


def sparse_decode(rows: int) -> None:
    from sglang.srt.layers.attention.flash_mla_sm120 import flash_mla_with_kvcache_sm120

    lengths = tensor(rows, dtype=torch.int32)
    # A layer has no extra cache, or one compressed 4 times, or one compressed 128 times and as wide as the context.
    for page_size, width in [(0, 0), (64, 512), (2, 64), (2, 8192)]:
        flash_mla_with_kvcache_sm120(
            q=tensor(rows, 1, HEADS, 512, dtype=torch.bfloat16),
            k_cache=attention_cache(256),
            head_dim_v=512,
            indices=tensor(rows, 1, 128, dtype=torch.int32),
            topk_length=lengths,
            attn_sink=tensor(HEADS, dtype=torch.float32),
            extra_k_cache=attention_cache(page_size) if width else None,
            extra_indices_in_kvcache=tensor(rows, 1, width, dtype=torch.int32) if width else None,
            extra_topk_length=lengths if width else None,
        )


def indexer_logits(rows: int) -> None:
    from sglang.srt.layers.attention.dsv4.sm120_indexer_logits import paged_mqa_logits

    for pages in (1, 37, 4096):
        paged_mqa_logits(
            tensor(rows, 1, HEADS, 128, dtype=torch.float8_e4m3fn),
            tensor(20_000, 64, 1, 132, dtype=torch.uint8),
            tensor(rows, HEADS, dtype=torch.float32),
            tensor(rows, 1, dtype=torch.int32),
            tensor(rows, pages, dtype=torch.int32),
            None,
            pages * 64,
            False,
        )


def compile_launches(call: Callable[[int], None], capability: int) -> list[CompiledKernel]:
    """Every distinct kernel that the call would launch."""
    kernels = {}
    run = triton.JITFunction.run

    def compile_only(function: triton.JITFunction, *args: object, **options: object) -> None:
        kernel = run(function, *args, **{**options, "warmup": True})
        kernels[kernel.hash] = kernel

    driver = SimpleNamespace(
        # Triton keeps one target for each device.
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        for rows in DECODE_AND_PREFILL_ROWS:
            call(rows)
    return list(kernels.values())


def describe(kernel: CompiledKernel) -> dict[str, object]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True)
    resources = dict(re.findall(r"\b(REG|STACK):(\d+)", usage))
    ptx = kernel.asm["ptx"]
    return {
        "name": kernel.name,
        "target": re.findall(r"^\.target (sm_\d+)", ptx, re.MULTILINE)[0],
        "mma": sorted(set(re.findall(r"\bmma\.sync\S+", ptx))),
        "shared_bytes": kernel.metadata.shared,
        "registers": int(resources["REG"]),
        "spilled_bytes": int(resources["STACK"]),
    }


if __name__ == "__main__":
    patch, *capabilities = sys.argv[1:]
    call = {"sm120-sparse-decode": sparse_decode, "sm120-indexer-logits": indexer_logits}[patch]
    print(json.dumps([describe(kernel) for each in capabilities for kernel in compile_launches(call, int(each))]))
