"""Running the operator's own test, a shell line, on this machine."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping


def run_line(
    line: str, variables: Mapping[str, str], timeout: float, stop: threading.Event | None = None
) -> tuple[int | None, str]:
    """The exit code, None if it had to be killed, and the last line of its output. No child of it is left."""
    deadline, env = time.monotonic() + timeout, {**os.environ, **variables}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            line, shell=True, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        try:
            while (code := process.poll()) is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                time.sleep(0.01)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(output.seek(0, os.SEEK_END) - 400, 0))
        return code, "".join(output.read().decode(errors="replace").strip().splitlines()[-1:])
