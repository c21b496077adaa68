"""Plant the whole table on lab hosts, and write recorded.yaml anew: make record-drift."""

import tempfile
from pathlib import Path

from tests.drift.live import audit_on_hosts
from tests.drift.table import DRIFTS
from tests.standin.build import build_standin

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as standin:
        _, recording = audit_on_hosts("record-drift", Path(workspace), build_standin(Path(standin)), DRIFTS)
    recording.save()
