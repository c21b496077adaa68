"""Running a component's build command: the same code on the controller and on a builder host."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

FORMAT = 1
JOB = "job.json"
SOURCES = "sources.tar.gz"
OUT = "out"
LOG = "build.log"
STATUS = "status"
TIMED_OUT = "timeout"


def processor() -> str:
    return os.uname().machine


def run_job(path: str) -> None:
    """Leave the wheels, the log and the status in the job folder's `out/`."""
    folder = Path(path)
    job = json.loads((folder / JOB).read_text())
    sources, out = folder / "sources", folder / OUT
    out.mkdir()
    with tarfile.open(folder / SOURCES) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(sources)
    own = job["python"] == f"{sys.version_info.major}.{sys.version_info.minor}"
    python = sys.executable if own else shutil.which(f"python{job['python']}") or sys.executable
    env = {**os.environ, "PYTHON": python, **job["env"], "OUT": str(out), "GIT_CEILING_DIRECTORIES": str(folder)}
    with (out / LOG).open("wb") as log:
        process = subprocess.Popen(
            ["sh", "-ec", job["command"]],
            cwd=sources / job["folder"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            umask=0o022,
        )
        try:
            status = str(process.wait(job["timeout"]))
        except subprocess.TimeoutExpired:
            status = TIMED_OUT
        finally:
            # The compilers are the shell's descendants, and would outlive it.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if not any(out.glob("*.whl")):
        for wheel in (sources / job["folder"]).glob("dist/*.whl"):
            shutil.move(str(wheel), out)
    (out / STATUS).write_text(status)
