"""Each of these names its cause, exits with the right code, and leaves the fleet as it was."""

import shutil

import pytest

from orchestrator.lab.system import run
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, WORKERS, standin_fleet, unit

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("refusals") / "workspace", standin_runtime) as fleet:
        fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
        shutil.copytree(fleet.workspace, fleet.workspace.with_name("pristine"))
        yield fleet, fleet.fingerprint()


@pytest.fixture
def fleet(shared):
    fleet, before = shared
    yield fleet
    shutil.rmtree(fleet.workspace)
    shutil.copytree(fleet.workspace.with_name("pristine"), fleet.workspace)
    assert fleet.fingerprint() == before
    assert fleet.members() == set(WORKERS)


def refusal(fleet, *arguments, expect):
    return fleet.run("rollout", "--canary", "--yes", *arguments, expect=expect).stderr


def test_a_missing_patch(fleet):
    (fleet.stack / "series").write_text("roundng.patch\n")
    said = refusal(fleet, expect=2)
    assert "series:1" in said
    assert 'did you mean "rounding.patch"' in said


def test_a_conflict(fleet):
    fleet.add_patch("rival", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.02")
    assert "rival" in refusal(fleet, expect=1)


def test_broken_yaml_is_located_and_not_quoted(fleet):
    fleet.variables_file.write_text("dsv4_stack: x\ndsv4_api_key: [hunter2-secret\n")
    said = refusal(fleet, expect=2)
    assert "group_vars/all.yml:3: not valid YAML" in said
    assert "hunter2" not in said


def test_an_unknown_host(fleet):
    assert 'no host or group matches "decode9"' in refusal(fleet, "--limit", "prefill1,decode9", expect=2)


def test_an_empty_group(fleet):
    hosts = fleet.workspace / "inventories/lab/hosts.yml"
    hosts.write_text(hosts.read_text().replace("decode:\n", "decode: {}\nspare:\n"))
    assert 'the group "decode" has no hosts' in refusal(fleet, expect=2)


def test_an_unreachable_host(fleet):
    run("ip", "link", "set", fleet.lab.link("decode2"), "down")
    try:
        assert "decode2: cannot reach" in refusal(fleet, expect=3)
        audit = fleet.json("audit", "--only", "env,code", "--timeout", "8", expect=3)
    finally:
        run("ip", "link", "set", fleet.lab.link("decode2"), "up")
    assert {gap["host"] for gap in audit["unchecked"]} == {"decode2"}
    assert {each["host"] for each in audit["findings"]} == set(WORKERS) - {"decode2"}


@pytest.mark.parametrize(
    ("wrong", "cause"), [(True, "is not the one in known_hosts"), (False, "it is not in known_hosts")]
)
def test_a_wrong_or_unknown_host_key(fleet, wrong, cause):
    path = fleet.lab.folder / "known_hosts"
    known = path.read_text()
    first, second, *rest = known.splitlines(keepends=True)
    path.write_text("".join([f"{first.split()[0]} {second.split(maxsplit=1)[1]}" if wrong else "", second, *rest]))
    try:
        assert cause in refusal(fleet, expect=3).partition("prefill1: ")[2]
    finally:
        path.write_text(known)


def test_no_consent_without_a_terminal_and_a_dry_run(fleet):
    assert "pass --yes" in fleet.run("rollout", expect=2).stderr
    fleet.declare(dsv4_decode_env={"SGLANG_DSA_FUSE_TOPK": False}, dsv4_flags={"max-running-requests": 4})
    plan = fleet.run("rollout", "--dry-run").stdout
    for line in (
        "patches + rounding",
        'env SGLANG_DSA_FUSE_TOPK: unset -> "0"',
        '--max-running-requests is "8", declared "4"',
    ):
        assert line in plan
    assert fleet.sh("decode1", "ls /opt").split() == ["sglang"]


def test_a_gap_in_service_needs_leave(fleet):
    fleet.declare(dsv4_decode_min_serving=2)
    assert "fewer than dsv4_min_serving (2)" in refusal(fleet, expect=2)


def test_the_preflight_lists_every_problem(fleet):
    (fleet.workspace / "lock.txt").write_text("# pins\nsglang==0.1\ntorch==2.13.0 \\\n  --hash=sha256:00\n")
    fleet.add_patch("blackwell", KERNEL, "WINDOW = None", "WINDOW = 0", "Gpu: sm120")
    fleet.declare(
        dsv4_runtime_lock="lock.txt",
        dsv4_flags={"max-runing-requests": 4, "enable-metrics": None, "log-requests": "true", "device": True},
        dsv4_env={"SGLANG_DEFAULT_THINKNG": 1, "HF_TOKEN": "<secret>"},
        dsv4_prefill_flags={"page-size": 64},
        dsv4_prefill_user="nobody-here",
        dsv4_prefill_model_path="/srv/no-model",
        dsv4_soak_seconds=5,
    )
    drop_in = f"/etc/systemd/system/{unit('decode2')}.service.d/mine.conf"
    fleet.lab.write("decode2", drop_in, "[Service]\nEnvironment=PYTHONPATH=/home/ops/sglang\n")
    fleet.sh("decode1", "mkdir /opt/dsv4ops && mount -t tmpfs -o size=16k tiny /opt/dsv4ops")
    try:
        said = refusal(fleet, expect=1)
    finally:
        fleet.sh("decode2", f"rm -r {drop_in.rpartition('/')[0]}")
        fleet.sh("decode1", "umount /opt/dsv4ops && rmdir /opt/dsv4ops")
    for cause in (
        "torch is missing, needs ==2.13.0",
        "blackwell is for sm120, and the host has no GPU",
        'no flag --max-runing-requests; did you mean "--max-running-requests"',
        "--log-requests is a switch",
        "--device needs a value",
        'never reads SGLANG_DEFAULT_THINKNG; did you mean "SGLANG_DEFAULT_THINKING"',
        "HF_TOKEN is still the placeholder",
        "must agree on --page-size",
        "prefill1, prefill2: there is no user nobody-here",
        "/srv/no-model does not exist",
        f"decode2: the drop-in {drop_in} would override the release (PYTHONPATH)",
        "decode1: /opt/dsv4ops has 0 MB of disk space free",
        "the soak needs enable-metrics",
    ):
        assert cause in said


@pytest.mark.full
def test_a_patched_module_that_does_not_import(fleet):
    fleet.add_patch("typo", KERNEL, "import hashlib", "import hashlibb")
    assert "kernel.py:4: ModuleNotFoundError" in refusal(fleet, expect=1)


def test_a_value_that_the_releases_own_parser_refuses(fleet):
    fleet.declare(dsv4_decode_flags={"max-running-requests": "many"})
    assert "the release refuses its command line: argument --max-running-requests" in refusal(fleet, expect=1)


def test_a_flag_a_value_and_a_variable_that_the_release_removed(fleet):
    tables = 'REMOVED_FLAGS = {"--enable-met": "drop it"}\nREMOVED_CHOICES = {"device": {"cpu": "a GPU"}}\n'
    check = 'REFUSES = lambda name: name.startswith("SGL_")\n'
    fleet.add_patch("strict", "sglang/srt/server_args.py", "import yaml\n", f"import yaml\n{tables}{check}")
    fleet.declare(dsv4_flags={"enable-met": True}, dsv4_env={"SGL_DEFAULT_THINKING": 1, "SGLANG_WARM": "/srv"})
    fleet.declare(dsv4_before_start=['ls "$SGLANG_WARM"'])
    said = refusal(fleet, "--dry-run", expect=1)
    for cause in ("refuses --enable-met; drop it", "refuses --device cpu; use a GPU", "use SGLANG_DEFAULT_THINKING"):
        assert cause in said
    assert "SGLANG_WARM" not in said
