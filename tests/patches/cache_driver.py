"""Runs in SGLang's runtime, with a release on PYTHONPATH: compile one Triton kernel and one C++ kernel of its own.

Prints what the C++ kernel returns. Triton compiles for a GPU that is not there.
"""

import triton
from sglang.jit_kernel.utils import load_jit
from sglang.srt.layers.probe import fill
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

triton.compile(ASTSource(fill, {"out": "*fp32"}), target=GPUTarget("cuda", 120, 32))
print(load_jit("probe", cpp_files=["probe.cpp"], cpp_wrappers=[("probe", "probe")]).probe())
