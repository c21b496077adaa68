"""Compiles the extension, and each CUDA file for each GPU that the build is for."""

import os
import platform
import subprocess
import sysconfig
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    built = ["sgl_kernel.abi3.so"]
    include = sysconfig.get_path("include")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include}", "-o", *built, *Path("csrc").glob("*.c")], check=True)
    gpus = os.environ.get("CUDAARCHS", "")
    for source in Path("csrc").glob("*.cu"):
        for gpu in gpus.split(";"):
            built.append(f"{source.stem}.sm_{gpu}.cubin")
            subprocess.run(["nvcc", "--cubin", f"-arch=sm_{gpu}", "-o", built[-1], source], check=True)
    tag, info = f"cp39-abi3-linux_{platform.machine()}", "sgl_kernel-1.0.dist-info"
    name = f"sgl_kernel-1.0-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path in built:
            wheel.write(path)
        wheel.writestr(f"{info}/built-by", f"{platform.node()} for {gpus}")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: sgl-kernel\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name


if __name__ == "__main__":
    build_wheel(os.environ["OUT"])
