"""Findings that someone has accepted, for a reason and for a time."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from orchestrator.audit.catalogue import FINDINGS
from orchestrator.audit.finding import Finding, Report
from orchestrator.errors import BadInput, did_you_mean
from orchestrator.userfiles import read_yaml, shown

# A subject pasted from a mail or a page may have no-break spaces.
_Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(lambda text: " ".join(text.split()))
]


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value).strip()[:10])
    except ValueError:
        raise ValueError(f'"{value}" is not a date written as YYYY-MM-DD') from None


class Waiver(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: _Text
    reason: _Text
    expires: Annotated[date, BeforeValidator(_day)]
    """The last day, in UTC, on which it holds."""
    subject: _Text = "*"
    hosts: Annotated[list[_Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = ["*"]

    def matches(self, finding: Finding) -> bool:
        subject = self.subject == finding.subject or fnmatchcase(finding.subject, self.subject)
        return (
            subject and fnmatchcase(finding.id, self.id) and any(fnmatchcase(finding.host, each) for each in self.hosts)
        )


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, "1"] = 1
    waivers: Annotated[list[Waiver], BeforeValidator(lambda value: value or [])] = []


def load_waivers(path: Path) -> list[Waiver]:
    data = read_yaml(path)
    try:
        waivers = _File.model_validate({"waivers": data} if isinstance(data, list | None) else data).waivers
    except ValidationError as invalid:
        error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = [f"waiver {part + 1}" if isinstance(part, int) else part for part in error["loc"] if part != "waivers"]
        cause = {"missing": "is required", "extra_forbidden": "is not a known key"}.get(error["type"], error["msg"])
        hint = (
            did_you_mean(place[-1], [*Waiver.model_fields, "waivers"]) if error["type"] == "extra_forbidden" else None
        )
        message = ": ".join([shown(path), *place, cause.removeprefix("Value error, ")])
        raise BadInput(message, hint or "a waiver has id, reason and expires, and may have subject and hosts") from None
    for number, waiver in enumerate(waivers, 1):
        if not any(fnmatchcase(known, waiver.id) for known in FINDINGS):
            message = f'{shown(path)}: waiver {number}: no finding has the id "{waiver.id}"'
            raise BadInput(message, did_you_mean(waiver.id, FINDINGS))
    return waivers


def apply_waivers(report: Report, waivers: Sequence[Waiver]) -> None:
    def waived(finding: Finding) -> Finding:
        waiver = max((each for each in waivers if each.matches(finding)), key=lambda each: each.expires, default=None)
        if waiver is None:
            return finding
        if waiver.expires < report.time.date():
            return replace(finding, detail=f"{finding.detail}\nits waiver expired on {waiver.expires}".strip())
        return replace(finding, waiver=f"until {waiver.expires}: {waiver.reason}")

    report.findings = list(map(waived, report.findings))
