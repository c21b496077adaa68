"""What earlier audits of an inventory found, so that a finding reads as new, ongoing or resolved."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from orchestrator.audit.finding import Finding, Report
from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.model import Inventory
from orchestrator.paths import state_dir
from orchestrator.userfiles import write_atomic

_KEPT_RUNS = 90


class Summary(BaseModel):
    time: datetime
    verdict: str
    findings: int
    unchecked: int


class Posted(BaseModel):
    """Something that the webhook has been told of."""

    host: str
    role: str
    check: str
    text: str


class History(BaseModel):
    format: Literal[1] = 1
    open: list[Finding] = []
    runs: list[Summary] = []
    posted: dict[str, Posted] = {}
    """Apart from `open`, so that neither an audit by hand nor a failed post swallows a change."""

    def update(self, report: Report, inventory: Inventory) -> None:
        before = {finding.key: finding for finding in self.open}
        report.findings = [
            replace(
                each, since=before[each.key].since if each.key in before else report.time, new=each.key not in before
            )
            for each in report.findings
        ]
        current = {finding.key for finding in report.findings}
        hosts = {
            each.host for places in (inventory.workers, inventory.routers, inventory.front_doors) for each in places
        }
        absent = [finding for key, finding in before.items() if key not in current and finding.host in hosts]
        # A finding is resolved only if this audit looked where it was.
        gone = [each for each in absent if report.covers(each.host, each.role, each.check, each.id)]
        report.resolved = [finding for finding in gone if finding.severity != "info"]
        self.open = [*report.findings, *(finding for finding in absent if finding not in gone)]
        summary = Summary(
            time=report.time, verdict=report.verdict, findings=len(current), unchecked=len(report.unchecked)
        )
        self.runs = [*self.runs, summary][-_KEPT_RUNS:]


def history_path(inventory: Inventory) -> Path:
    digest = hashlib.sha256(bytes(inventory.path)).hexdigest()[:8]
    return state_dir() / "audit" / f"{inventory.name}-{digest}.json"


@contextmanager
def opened(path: Path) -> Iterator[History]:
    """Also keeps two audits of one inventory from overlapping."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CannotTell("another audit of this inventory is still running") from None
    try:
        try:
            history = History.model_validate_json(path.read_bytes()) if path.exists() else History()
        except ValidationError as error:
            hint = "upgrade dsv4ops, or delete the file to start the history again"
            raise BadInput(f"{path} is damaged, or was written by a newer dsv4ops", hint) from error
        yield history
        write_atomic(path, history.model_dump_json(), 0o600)
    finally:
        lock.release()
