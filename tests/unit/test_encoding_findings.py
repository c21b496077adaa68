"""The findings of the encoding and reply checks, and what they advise."""

import sys
from dataclasses import replace

import pytest

from orchestrator.audit.run import judge
from orchestrator.encoding import CaseResult, Vectors, probe_plan
from orchestrator.encoding.diagnose import Deviation
from orchestrator.encoding.oracle import NEEDS_REVISION
from orchestrator.encoding.replies import ReplyResult, judge_replies, reply_plan
from orchestrator.observe.observation import Conformance, FleetObservation
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases.code import PatchInfo
from orchestrator.remote.sglang import rehearsal
from tests.unit import kit

PARSERS = {"reasoning_parser": "deepseek-v4", "tool_call_parser": "deepseekv4"}
MISREAD = ReplyResult("a-call", "fail", "it differs", "", ("reply-parsing",), ("whole",))


def audit(check, host="decode1", results=(), replies=(), patches=(), folder="/model", revision="preview", **settings):
    observed = kit.observed(host)
    observed.facts.effective |= PARSERS | settings
    observed.facts.model.folder = folder
    observed.facts.patches = [PatchInfo(name, {}) for name in patches]
    conformance = Conformance(list(results), revision, bool(revision), None, Vectors(1), replies=list(replies))
    observation = FleetObservation([replace(observed, conformance=conformance)])
    return judge(kit.inventory(observed.worker), observation, [check], None)


def test_right_replies_are_quiet_and_a_prefill_workers_do_not_count():
    assert audit("reply", replies=[ReplyResult("a-call", "pass")]).findings == []
    assert audit("reply", "prefill1", replies=[MISREAD], tool_call_parser=None).findings == []


def test_a_missing_parser_is_a_warning_with_the_checkpoints_own():
    (finding,) = audit("reply", revision="v4.1", tool_call_parser=None).findings
    assert (finding.id, finding.severity) == ("reply.no-parser", "warn")
    assert finding.fix.endswith("tool-call-parser: deepseekv41")


@pytest.mark.parametrize(
    ("setting", "patches", "words"),
    [
        ({}, ("reply-parsing",), "dsv4ops patch add-shipped reply-parsing"),
        ({"patches": ["reply-parsing"]}, (), "dsv4ops bisect --gate reply"),
        ({"version": "0.5.19"}, (), "no shipped patch is known to fix this on SGLang 0.5.19"),
    ],
)
def test_a_patch_is_named_only_if_the_worker_lacks_it_and_can_have_it(setting, patches, words):
    (finding,) = audit("reply", replies=[MISREAD], **setting).findings
    assert (finding.id, finding.fixed_by, words in finding.fix) == ("reply.misread", patches, True)


def test_one_prompt_with_two_differences_makes_two_findings():
    deviations = (Deviation("reasoning-with-tools", "one"), Deviation("tool-schemas", "other", ("tool-schemas",)))
    result = CaseResult("history", "reasoning-with-tools", "fail", "Kept.", "one", deviations=deviations)
    findings = audit("encoding", results=[result]).findings
    assert [(each.subject, each.fixed_by, each.detail.splitlines()[-1]) for each in findings] == [
        ("reasoning-with-tools", (), "one"),
        ("tool-schemas", ("tool-schemas",), "other"),
    ]


@pytest.mark.parametrize(
    ("folder", "command"),
    [
        ("/srv/my model", "hf download REPO --include 'encoding/*' --local-dir '/srv/my model'"),
        ("/hub/models--org--flash/snapshots/abc", "hf download org/flash --include 'encoding/*' --revision abc"),
    ],
)
def test_cases_that_need_the_revision_come_with_the_command_that_fetches_it(folder, command):
    results = [CaseResult("effort-max", "effort-text", "unknown", NEEDS_REVISION)]
    (gap,) = audit("encoding", results=results, revision="", folder=folder, tokenizer_path="org/flash").unchecked
    assert gap.reason.endswith(command)


def test_handlers_that_cannot_be_run_leave_the_replies_unchecked_and_say_why(tmp_path):
    server = Server(1, [sys.executable], {}, 0, tmp_path.stat().st_uid, str(tmp_path), [])
    groups = {"replies": reply_plan()["v4"]}
    outcomes = rehearsal.run(server, "/model", {"model_path": "/model"}, probe_plan([])["program"], groups)
    report = audit("reply", replies=judge_replies(outcomes["replies"], "preview", True, True))
    assert (report.verdict, len(report.unchecked)) == ("incomplete", 1)
    assert "ModuleNotFoundError (sglang)" in report.unchecked[0].reason
