"""For scripts, CI servers and Prometheus."""

import re
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from orchestrator.audit.finding import Finding, Report
from orchestrator.audit.reports.text import explanation
from orchestrator.fleet.model import place_name

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def finding_as_json(finding: Finding) -> dict[str, Any]:
    since = finding.since and finding.since.isoformat()
    return {**asdict(finding), "check": finding.check, "waived": finding.waiver is not None, "since": since}


def as_json(report: Report) -> dict[str, Any]:
    return {
        "inventory": report.inventory,
        "time": report.time.isoformat(),
        "verdict": report.verdict,
        "checks": report.checks,
        "workers": [{"host": host, "role": role, **asdict(code)} for (host, role), code in report.running.items()],
        "findings": [finding_as_json(finding) for finding in report.findings],
        "unchecked": [asdict(gap) for gap in report.unchecked],
        "resolved": [finding_as_json(finding) for finding in report.resolved],
    }


def as_junit(report: Report) -> str:
    """A test case for each worker and check."""
    suite = ElementTree.Element(
        "testsuite", name=f"dsv4ops audit {report.inventory}", timestamp=report.time.isoformat()
    )
    properties = ElementTree.SubElement(suite, "properties")
    for place, code in report.running.items():
        ElementTree.SubElement(properties, "property", name=place_name(*place), value=str(code))
    for host, role, check in report.cells():
        case = ElementTree.SubElement(suite, "testcase", classname=place_name(host, role), name=check)
        findings, gaps = report.cell(host, role, check)
        failing = [finding for finding in findings if report.fails(finding)]
        if failing:
            ElementTree.SubElement(case, "failure", message=failing[0].message, type=failing[0].id).text = _told(
                failing
            )
        elif gaps:
            ElementTree.SubElement(case, "error", message=gaps[0].reason, type="unchecked")
        if others := [finding for finding in findings if finding not in failing]:
            ElementTree.SubElement(case, "system-out").text = _told(others)
    for name, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}.items():
        suite.set(name, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode", xml_declaration=False)) + "\n"


def _told(findings: list[Finding]) -> str:
    return "\n\n".join(
        "\n".join([f"{each.severity} {each.id}: {each.message}", *explanation(each)]) for each in findings
    )


def as_prometheus(report: Report) -> str:
    """Every series is written each time, zeros too, so that an alert can tell "none" from "no audit"."""
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()

    def gauge(name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"dsv4ops_audit_{name}", text, ["inventory", *labels], registry=registry)

    gauge("last_run_timestamp_seconds", "When the audit ran.").labels(report.inventory).set(report.time.timestamp())
    gauge("clean", "1 if nothing failed and everything was checked.").labels(report.inventory).set(
        report.verdict == "clean"
    )
    found = gauge("findings", "Findings; a waived one counts as severity waived.", "host", "role", "check", "severity")
    unchecked = gauge("unchecked", "1 if the check could not run.", "host", "role", "check")
    running = gauge("worker_info", "What a worker runs.", "host", "role", "release", "version")
    for place, code in report.running.items():
        running.labels(report.inventory, *place, code.release or "", code.version or "").set(1)
    for cell in report.cells():
        findings, gaps = report.cell(*cell)
        unchecked.labels(report.inventory, *cell).set(bool(gaps))
        severities = ["waived" if finding.waiver else finding.severity for finding in findings]
        for severity in ("fail", "warn", "info", "waived"):
            found.labels(report.inventory, *cell, severity).set(severities.count(severity))
    return generate_latest(registry).decode()
