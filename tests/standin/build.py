"""The stand-in as a wheel, and a runtime that has it installed."""

import base64
import hashlib
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import yaml

from orchestrator.lab.runtime import DEFAULT_BASE, LabRuntime, ensure_runtime

SOURCE = Path(__file__).parent
WHEEL = f"sglang-{DEFAULT_BASE}-py3-none-any.whl"


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for path, data in files.items()}
    record = "".join(f"{path},sha256={digests[path].rstrip('=')},{len(data)}\n" for path, data in files.items())
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}.items():
            archive.writestr(zipfile.ZipInfo(member), data)
    return path


def build_standin(folder):
    sources = {str(path.relative_to(SOURCE)): path.read_bytes() for path in sorted(SOURCE.glob("sglang/**/*.py"))}
    wheel = write_wheel(folder, "sglang", DEFAULT_BASE, sources)
    venv.create(folder / "venv", symlinks=True)
    site = folder / f"venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    shutil.unpack_archive(wheel, site, "zip")
    shutil.copytree(Path(yaml.__file__).parent, site / "yaml")
    (site / "mooncake.py").touch()
    return LabRuntime(DEFAULT_BASE, folder / "venv", ensure_runtime().model)
