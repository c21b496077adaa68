"""One page that needs no script, font or network."""

from pathlib import Path

import jinja2

from orchestrator.audit.finding import Report
from orchestrator.audit.reports.grouping import age, grouped, label, summary
from orchestrator.fleet.model import place_name

_WORST_FIRST = ("fail", "unchecked", "warn", "waived")


def as_html(report: Report) -> str:
    groups, applicable = grouped(report.findings), set(report.cells())

    def cell(host: str, role: str, check: str) -> tuple[str, str, str]:
        """(class, text, the anchor of the first thing that it counts)."""
        if (host, role, check) not in applicable:
            return "none", "", ""
        findings, gaps = report.cell(host, role, check)
        states = [label(finding).lower() for finding in findings] + ["unchecked"] * len(gaps)
        state = next((each for each in _WORST_FIRST if each in states), "ok")
        if state in ("ok", "unchecked"):
            return state, state, "unchecked" if gaps else ""
        first = next(
            index
            for index, (finding, places) in enumerate(groups)
            if (finding.check, label(finding).lower()) == (check, state)
            and place_name(host, role) in places.split(", ")
        )
        return state, f"{states.count(state)} {state}", f"finding-{first}"

    template: jinja2.Template = jinja2.Template(
        Path(__file__).with_name("page.html.j2").read_text(), autoescape=True, trim_blocks=True
    )
    return template.render(
        report=report,
        summary=summary(report),
        grid={place_name(*place): [cell(*place, check) for check in report.checks] for place in report.places},
        running={place_name(*place): code for place, code in report.running.items()},
        groups=groups,
        unchecked=grouped(report.unchecked),
        resolved=grouped(report.resolved),
        label=label,
        age=age,
    )
