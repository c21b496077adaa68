"""What a host records of a capture, and what the audit makes of it."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from orchestrator.audit.checks.capture import check
from orchestrator.remote.logs import capture
from orchestrator.remote.logs.capture import Capture
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef

OPEN = Capture("ops@laptop", "token", started=1_800_000_000, deadline=1_800_000_600, was_on=False)


@pytest.mark.parametrize(("now", "severity"), [(OPEN.deadline - 1, "warn"), (OPEN.deadline + 60, "fail")])
def test_the_audit_names_the_owner_and_fails_a_capture_past_its_deadline(now, severity, monkeypatch):
    monkeypatch.setattr(capture, "time", SimpleNamespace(time=lambda: now))
    (finding,) = check(SimpleNamespace(facts=SimpleNamespace(capture=OPEN, capture_overdue=OPEN.is_overdue())))
    assert (finding.id, finding.severity) == ("logging.capture", severity)
    assert "ops@laptop" in finding.message
    assert "2027-01-15 08:10:00 UTC" in finding.message


@pytest.mark.parametrize(("text", "complaint"), [("{", "damaged"), (json.dumps(asdict(OPEN) | {"format": 2}), "newer")])
def test_an_unreadable_record_is_not_taken_for_no_capture(text, complaint, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "_FOLDER", tmp_path)
    (tmp_path / "unit").mkdir()
    (tmp_path / "unit/capture.json").write_text(text)
    with pytest.raises(Problem, match=complaint):
        capture.read("unit")


def test_without_root_for_the_timer_logging_is_not_turned_on(monkeypatch):
    monkeypatch.setattr(capture, "os", SimpleNamespace(geteuid=lambda: 1000))
    with pytest.raises(Problem, match="needs root"):
        capture.start(ServerRef("unit"), "ops@laptop", "token", 60)
