"""SGLang 1.0 imports its CUDA kernels even on a CPU. Here every name imports, and raises if it is ever called."""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def unavailable(*args, **kwargs):
        raise RuntimeError(f"sgl_kernel.{name} needs a GPU, and the lab has none")

    return unavailable
