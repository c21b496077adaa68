"""The box with stand-in workers: scripts, a checkout, and one pair."""

import pytest
import yaml

from orchestrator.lab.box import CHECKOUT, HOST, PORTS
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, replacing, the_box
from tests.standin.build import SOURCE

pytestmark = pytest.mark.lab
CHANGES = {
    "1-commit": ("Use a window", KERNEL, "WINDOW = None", "WINDOW = 64"),
    "2-commit": ("Round", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01"),
    "edit": ("", "sglang/launch_server.py", "import json", "import json  # edited"),
}
DECODE = PORTS["decode"]


@pytest.fixture(scope="module")
def box(request, tmp_path_factory, standin_runtime):
    patches = tmp_path_factory.mktemp("commits")
    for name, (subject, *change) in CHANGES.items():
        (patches / f"{name}.patch").write_text(f"Subject: {subject}\n\n{replacing(SOURCE, *change)}")
    with the_box(lab_name(request), tmp_path_factory.mktemp("box"), standin_runtime, patches=patches) as box:
        box.sh(HOST, "sed -i '/^ulimit/a if true; then echo hello; fi' /root/serve_decode.sh")
        box.sh(HOST, "touch -d '1 hour ago' /root/serve_decode.sh")
        yield box


def test_a_first_audit_needs_no_workspace_and_names_the_file_and_the_commit(box):
    report = box.json("audit", *box.login(HOST), "--only", "env,logging,code,fleet", expect=1)
    said = {(each["id"], each["message"]) for each in report["findings"] if each["severity"] != "info"}
    assert sorted(kind for kind, _ in said) == ["code.commit", "code.commit", "code.modified"]
    assert any('"Use a window"' in message and KERNEL in message for _, message in said)
    assert (report["unchecked"], list(box.workspace.glob("[!.]*"))) == ([], [])


def test_adopt_writes_all_that_a_rollout_needs(box):
    said = box.run("adopt", *box.login(HOST)).stdout
    assert "which equals the files that run" in said
    assert "not carried over: /root/serve_decode.sh, line 8: a condition" in said
    assert (box.workspace / "patches/adopted/series").read_text().split() == [
        "use-a-window.patch",
        "round.patch",
        "uncommitted.patch",
    ]
    variables = yaml.safe_load((box.workspace / "inventories/adopted/group_vars/all.yml").read_text())
    assert variables["dsv4_router_flags"]["host"] == "0.0.0.0"
    assert variables["dsv4_before_start"] == ["mkdir -p /root/dumps"]
    box.run("audit", "--only", "env,fleet", "--strict")

    plan = box.json("rollout", "--dry-run")
    assert [loss["what"] for loss in plan["losses"]] == [
        "/root/serve_decode.sh, line 8: a condition, a loop or a function"
    ]
    assert "base changes" not in plan["downtime"]


@pytest.mark.full
def test_a_plan_says_first_what_it_would_lose_and_the_command_that_it_gives_keeps_it(box):
    variables = box.workspace / "inventories/adopted/group_vars/all.yml"
    kept = yaml.safe_load(variables.read_text())
    for name in ("dsv4_launch_prefix", "dsv4_before_start", "dsv4_working_folder"):
        del kept[name]
    del kept["dsv4_env"]["PATH"]
    variables.write_text(yaml.safe_dump(kept))
    box.sh(
        HOST, f"cd {CHECKOUT}; echo 'X = 1' > python/sglang/new.py; git add python/sglang/new.py; git commit -qm New"
    )

    head = box.run("rollout", "--dry-run").stdout.partition("\nrelease ")[0]
    for loss in ('"New", in sglang/new.py', "the launch prefix", "/root/bin", "mkdir -p", f"folder {CHECKOUT}"):
        assert loss in head.partition("to keep them: dsv4ops adopt")[0]
    box.run("adopt", "--yes")
    assert len(box.json("rollout", "--dry-run")["losses"]) == 1

    box.run("patch", "disable", "new")
    assert "to keep it: dsv4ops patch enable new" in box.run("rollout", "--dry-run").stdout

    box.sh(HOST, f"cd {CHECKOUT}; git reset -q --keep HEAD~")
    assert box.json("adopt", "--yes")["stack"] == "adopted"
    box.sh(HOST, f"cd {CHECKOUT}; git checkout -q -- python")
    again = box.json("adopt", "--yes")
    assert (again["stack"], len(again["patches"]), again["matches"]) == ("adopted-3", 2, True)


@pytest.mark.full
def test_a_bisect_restores_the_scripts_and_the_fix_passes_a_canary_with_all_that_they_did(box):
    before = box.process(HOST, DECODE)
    with (box.workspace / "inventories/adopted/group_vars/all.yml").open("a") as variables:
        variables.write("dsv4_soak_seconds: 0\ndsv4_parity_max_tokens: 600\ndsv4_latency_max_ratio: 5\n")
    found = box.json("bisect", "--gate", "parity", "--allow-downtime", "--yes")
    assert found["culprits"] == [["use-a-window"]]
    assert "DSV4OPS_RELEASE" not in box.process(HOST, DECODE)["env"]

    box.sh(HOST, "rmdir /root/dumps")
    accept = ("--accept", "encoding", "--reason", "the stand-in has no encoder")
    box.run(*found["command"].split()[1:], *accept, "--yes")
    after = box.process(HOST, DECODE)
    assert "DSV4OPS_RELEASE" in after["env"]
    for key in ("cwd", "placed", "files", "who"):
        assert after[key] == before[key]
    assert {name: after["env"][name] for name in ("PATH", "CUDA_VISIBLE_DEVICES")}.items() <= before["env"].items()
    box.sh(HOST, "test -d /root/dumps")
    box.run("audit", "--only", "env,logging,code,fleet")
