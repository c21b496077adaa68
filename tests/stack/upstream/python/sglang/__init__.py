def answer():
    import sgl_kernel

    return f"python says {sgl_kernel.scale(21)}"
