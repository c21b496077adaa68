"""Running the operator's own test, a shell line, on this machine."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping

from orchestrator.remote.masking import scrub

_READ_BYTES, _SHOWN_CHARACTERS = 1 << 16, 400


def run_line(
    line: str,
    variables: Mapping[str, str],
    timeout: float,
    stop: threading.Event | None = None,
    secrets: Iterable[str] = (),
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
        output.seek(max(output.seek(0, os.SEEK_END) - _READ_BYTES, 0))
        end = scrub(output.read().decode(errors="replace"), secrets)[-_SHOWN_CHARACTERS:]
        return code, "".join(end.strip().splitlines()[-1:])
