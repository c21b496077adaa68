"""What must hold of the audits of a fleet before and after its drift, whether its hosts are live or recorded."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.drift.table import DEAD, DRIFTS, KEY, PROMPT, TOKEN


def faults(report, host=None):
    """All but info, and the warning that an unmanaged worker is behind the workspace."""
    findings = (each for each in report["findings"] if each["severity"] != "info" and each["id"] != "code.behind")
    return [each for each in findings if host in (None, each["host"])]


@dataclass
class Audits:
    hosts: dict[str, str]
    """By row."""
    clean: dict
    drifted: dict
    workspace: Path

    def check_clean(self):
        assert faults(self.clean) == []
        assert self.clean["unchecked"] == []

    def check_row(self, name):
        drift, found = DRIFTS[name], faults(self.drifted, self.hosts[name])
        assert {each["id"] for each in found} == set(drift.ids.split())
        assert drift.says in " ".join(each[key] for each in found for key in ("message", "source", "fix", "detail"))
        assert all(each["new"] for each in found)

    def check_unchecked(self):
        dead = {host for name, host in self.hosts.items() if name in DEAD}
        assert {gap["host"] for gap in self.drifted["unchecked"]} == dead

    def check_no_secret(self):
        stored = [*self.workspace.glob("audit.*"), *self.workspace.glob(".state/**/*.json")]
        assert len(stored) == 4
        for text in (json.dumps(self.drifted), *(path.read_text() for path in stored)):
            assert not [secret for secret in (PROMPT, KEY, TOKEN, "<secret:") if secret in text]
