"""The files that users keep in a workspace open whole."""

import json
import re
from pathlib import Path

import pytest
import yaml

from orchestrator.encoding import load_cases
from orchestrator.stack import open_stack
from tests.compat import readers
from tests.compat.kit import run
from tests.compat.values import assert_whole

pytestmark = pytest.mark.usefixtures("workspace")
STACKS = ("sample", "from-pypi", "from-git")


def stored(path):
    """As plain data, with dates as text."""
    return json.loads(json.dumps(yaml.safe_load(Path(path).read_text()), default=str))


@pytest.mark.parametrize("name", STACKS)
def test_a_stacks_configuration_opens_whole(workspace, name):
    config = readers.stack_config(open_stack(workspace, name))
    assert_whole(stored(f"patches/{name}/stack.yaml"), config, "stack.yaml")


@pytest.mark.parametrize("name", STACKS)
def test_a_stacks_lock_opens_whole(workspace, name):
    folder = workspace / "patches" / name
    assert_whole(stored(folder / "stack.lock"), readers.stack_lock(folder), "stack.lock")


def test_a_stacks_lock_still_binds_its_base(workspace):
    lock = workspace / "patches/sample/stack.lock"
    lock.write_text(re.sub(r"[0-9a-f]{64}", "f" * 64, lock.read_text()))
    assert "stack.lock" in run("build", "--stack", "sample", code=2).stderr


def test_a_series_keeps_its_order_its_switches_and_its_comments(workspace):
    stack = open_stack(workspace, "sample")
    assert readers.series_lines(stack) == (stack.folder / "series").read_text().splitlines()
    assert [(patch.name, patch.enabled) for patch in stack.patches] == [
        ("rounding", True),
        ("short-window", False),
        ("banner", True),
        ("limits", True),
        ("sm120-tiles", False),
    ]


def test_every_header_of_a_patch_is_read(workspace):
    stack = open_stack(workspace, "sample")
    headers = {
        "rounding": {
            "subject": "Round the logprobs up",
            "kind": "kernel",
            "env": {"SGLANG_DSA_FUSE_TOPK": "0", "SGLANG_DSV4_REASONING_EFFORT": "max"},
            "pinned": True,
            "check": "python -c 'import sglang.srt.kernel'",
            "upstream": "https://git.example/sglang/pull/1",
        },
        "banner": {"kind": "encoding", "pinned": False},
        "sm120-tiles": {"requires": ["rounding", "limits"], "gpu": ["sm120"]},
    }
    assert_whole(headers, {patch.name: readers.patch_header(patch) for patch in stack.patches}, "patches")


def test_waivers_open_whole(workspace):
    assert_whole(stored("waivers.yaml"), readers.waivers(workspace / "waivers.yaml"), "waivers.yaml")


def test_a_case_file_opens_whole(workspace):
    cases = {case.name: case for case in load_cases([workspace / "cases"])}
    file = stored("cases/support.yaml")
    for entry in file["cases"]:
        case = cases[entry["name"]]
        read = {field: getattr(case, field) for field in ("name", "request", "rule", "oracle", "why", "synthetic")}
        read["mode"] = "think" if case.request["chat_template_kwargs"]["thinking"] else "non-think"
        assert_whole({"synthetic": file["synthetic"], **entry}, read, case.name)


def test_a_saved_request_opens_whole(workspace):
    cases = {case.name: case for case in load_cases([workspace / "cases"])}
    assert_whole(stored("cases/saved-request.json"), cases["saved-request"].request, "saved-request.json")
