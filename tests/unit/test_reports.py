from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.audit import cron, history, webhook
from orchestrator.audit.catalogue import FINDINGS
from orchestrator.audit.finding import Finding, Report, Unchecked
from orchestrator.audit.reports import html, machine, text
from orchestrator.audit.waivers import apply_waivers, load_waivers
from orchestrator.cli.output import printable
from orchestrator.errors import BadInput, CannotTell
from orchestrator.paths import shipped
from orchestrator.stack.imports.remedies import Remedies
from tests.unit import kit

NIGHT = datetime(2030, 1, 10, 3, tzinfo=UTC)
HOSTILE = '<script>alert("x")</script>\x1b[2J\x00'
FLEET = kit.inventory(kit.worker("decode1"), kit.worker("decode2"))


def stray(host="decode1", message="STRAY is set"):
    return Finding("env.added", "fail", "STRAY", message, host=host, role="decode")


def report(*findings, unchecked=(), night=0, checks=("env",)):
    places = [("decode1", "decode"), ("decode2", "decode")]
    return Report("test", NIGHT + timedelta(days=night), checks, places, list(findings), list(unchecked))


def waivers(tmp_path, content):
    (tmp_path / "waivers.yaml").write_text(content)
    return load_waivers(tmp_path / "waivers.yaml")


def test_a_shared_fault_is_printed_once():
    lines = [line for line, _ in text.lines(report(stray(), stray("decode2")), Remedies())]
    assert [line for line in lines if "STRAY" in line] == ["FAIL env  decode1, decode2  STRAY is set"]


def test_a_clean_summary_owns_up_to_the_cases_that_did_not_run():
    def summary(*findings):
        return next(text.lines(report(*findings, checks=("encoding", "reply")), Remedies()))[0]

    other = Finding("encoding.other-model", "info", "model", "", host="decode1", role="decode")
    assert summary(other, replace(other, id="reply.not-applicable")).endswith(
        "on 2 workers); the cases of encoding, reply do not apply to the model of 1 worker"
    )
    assert summary(replace(other, id="reply.not-applicable", subject="calls")).endswith("on 2 workers)")


def deviation(rule, host="decode1", **more):
    finding = Finding("encoding.deviation", "fail", rule, f"{rule}: wrong", "its own fix", detail="its diff")
    return replace(finding, **{"host": host, "role": "decode", "fixed_by": (rule,), **more})


def printed(*findings, verbose=False):
    return [line for line, _ in text.lines(report(*findings, checks=("encoding",)), Remedies(), verbose)]


def test_the_summary_leads_and_what_patches_fix_stands_under_one_command():
    findings = [deviation(rule, host) for rule in ("tool-choice", "tool-schemas") for host in ("decode1", "decode2")]
    summary, fault, _, command, more = printed(*findings)
    assert summary.startswith("drift: 2 fail")
    assert fault == "FAIL encoding  decode1, decode2  the prompt breaks 2 rules: tool-choice, tool-schemas"
    assert command.endswith("dsv4ops patch add-shipped tool-choice tool-schemas, then: dsv4ops rollout --canary")
    assert "--verbose" in more
    assert printed(*findings, verbose=True).count("     its diff") == 2


def test_a_rollout_is_not_advised_ahead_of_the_patches_that_it_should_bring():
    behind = replace(stray(), id="code.behind", severity="warn", fix="dsv4ops rollout --canary")
    assert "     fix: dsv4ops rollout --canary" in printed(behind)
    assert "     fix: dsv4ops rollout --canary" not in printed(behind, deviation("tool-schemas"))


def test_a_routers_warnings_take_one_line_which_says_what_is_new():
    old = replace(stray("router1", "it drops task"), id="encoding.lost-on-the-way", severity="warn", new=False)
    new = replace(old, subject="tools", message="it drops tools", new=True)
    told = "  it drops task; it drops tools\n     [encoding.lost-on-the-way, new: tools]"
    assert told in "\n".join(printed(old, new))


def test_a_fault_that_no_patch_fixes_or_that_is_waived_is_told_in_full():
    for finding in (deviation("tokenizer", fixed_by=()), deviation("tool-choice", waiver="until May")):
        lines = printed(finding)
        assert "     its diff" in lines
        assert not any("add-shipped" in line or "--verbose" in line for line in lines)


def test_text_from_a_host_stays_text_in_every_report():
    result = report(stray(message=HOSTILE), unchecked=[Unchecked("env", HOSTILE, "decode2", "decode")])
    assert "<script" not in html.as_html(result)
    assert "\x1b" not in printable("\n".join(line for line, _ in text.lines(result, Remedies())))
    suite = ElementTree.fromstring(machine.as_junit(result)).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "1"]
    assert suite.find("*/failure").get("message").startswith("<script>")


def test_prometheus_has_zeros_too():
    families = {
        each.name: each.samples for each in text_string_to_metric_families(machine.as_prometheus(report(stray())))
    }
    failing = {
        each.labels["host"]: each.value
        for each in families["dsv4ops_audit_findings"]
        if each.labels["severity"] == "fail"
    }
    assert failing == {"decode1": 1, "decode2": 0}
    assert families["dsv4ops_audit_clean"][0].value == 0


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ("expires: 2030-01-10", "clean"),
        ("expires: '2030-01-10', hosts: decode*, subject: STR*", "clean"),
        ("expires: 2030-01-09", "drift"),
        ("expires: 2030-01-10, hosts: [decode2]", "drift"),
        ("expires: 2030-01-10, subject: OTHER", "drift"),
    ],
)
def test_a_waiver_holds_where_and_while_it_says(tmp_path, fields, verdict):
    result = report(stray())
    apply_waivers(result, waivers(tmp_path, f"waivers: [{{id: env.added, reason: debugging, {fields}}}]"))
    assert result.verdict == verdict
    assert ("expired" in result.findings[0].detail) == ("01-09" in fields)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- {id: env.added, expires: 2030-01-01}", "waiver 1: reason: is required"),
        ("- {id: env.added, reason: ' ', expires: 2030-01-01}", "waiver 1: reason"),
        ("- {id: env.added, reason: r}", "expires: is required"),
        ("- {id: env.added, reason: r, expires: 01/02/2030}", "YYYY-MM-DD"),
        ("- {id: env.added, reason: r, expires: 2030-01-01, host: a}", "host: is not a known key"),
        ("- {id: env.addded, reason: r, expires: 2030-01-01}", "no finding has the id"),
        ("format: 2", "format"),
        ("waivers: [", "not valid YAML"),
    ],
)
def test_a_malformed_waiver_file_stops_the_run(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        waivers(tmp_path, content)


def test_a_pasted_subject_matches(tmp_path):
    content = "- {id: env.*, reason: r, expires: 2030-01-01, subject: request\u00a0log}"
    assert waivers(tmp_path, content)[0].subject == "request log"


def test_waiver_dates_are_days(tmp_path):
    assert waivers(tmp_path, "- {id: env.*, reason: r, expires: 2030-01-01 10:00:00}")[0].expires == date(2030, 1, 1)


def test_a_finding_is_new_then_ongoing_and_resolved_only_by_an_audit_that_looked(tmp_path):
    nights = [
        report(stray()),
        report(unchecked=[Unchecked("env", "down", "decode1", "decode")], night=1),
        report(night=2, checks=("code",)),
        report(stray(), night=3),
        report(night=4),
        report(stray(), night=5),
    ]
    for night in nights:
        with history.opened(tmp_path / "history.json") as past:
            past.update(night, FLEET)
    assert [len(night.resolved) for night in nights] == [0, 0, 0, 0, 1, 0]
    ages = [(each.new, (each.since - NIGHT).days) for night in nights for each in night.findings]
    assert ages == [(True, 0), (False, 0), (True, 5)]


def test_history_is_bounded_and_audits_do_not_overlap(tmp_path):
    with history.opened(tmp_path / "history.json") as past:
        for night in range(200):
            past.update(report(night=night), FLEET)
        assert len(past.runs) == 90
        with pytest.raises(CannotTell, match="still running"), history.opened(tmp_path / "history.json"):
            pass


def test_a_failed_post_is_made_again_and_does_not_show_the_url(monkeypatch):
    past, sent = history.History(), []

    def refuse(*_, **__):
        raise ConnectionRefusedError

    monkeypatch.setattr("urllib.request.urlopen", refuse)
    with pytest.raises(CannotTell) as failure:
        webhook.post_changes("http://127.0.0.1/password", report(stray()), past)
    assert "password" not in failure.value.message
    monkeypatch.setattr(webhook, "_send", lambda _, body: sent.append((len(body["new"]), len(body["resolved"]))))
    for night in (report(stray()), report(stray()), report(), report()):
        webhook.post_changes("http://127.0.0.1/password", night, past)
    assert sent == [(1, 0), (0, 1)]


@pytest.mark.parametrize("schedule", ["61 3 * * *", "3 * * *", "* * * * *; rm", "0 3 * * funday", "*/0 * * * *"])
def test_a_bad_schedule_is_refused(tmp_path, schedule):
    with pytest.raises(BadInput, match="--schedule"):
        cron.entry(tmp_path, tmp_path / "inventory", schedule, [])


def test_the_manual_explains_every_finding():
    manual = (shipped("patches").parent / "docs/audit.md").read_text()
    assert [each for each in FINDINGS if f"`{each}`" not in manual] == []
