"""What is read from the source of each SGLang, and what its own parser says."""

import json
import subprocess
import sys
import zipfile

import pytest

from orchestrator.audit.checks.variables import judge
from orchestrator.fleet.supervisors import shipping
from orchestrator.lab.runtime import ensure_runtime
from orchestrator.remote.sglang import registry
from orchestrator.remote.sglang.arguments import flag_registry, removed_options
from orchestrator.stack import Platform, fetch_base
from tests.stack.kit import Workspace, write_files

pytestmark = pytest.mark.runtime
HOSTS = "[unified]\na.example\n"
PARSER = """
import argparse, json, sys
sys.path.append(sys.argv[1])
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)
actions = parser._actions[1:]
print(json.dumps({name: each.nargs for each in actions for name in each.option_strings if name[1] == "-"}))
"""


def unpacked(version, folder):
    with zipfile.ZipFile(fetch_base(version, Platform.local())) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if not name.endswith(".so")])
    return str(folder / "sglang")


def published():
    listing = subprocess.run(
        [sys.executable, "-m", "pip", "index", "versions", "sglang"], capture_output=True, text=True
    )
    versions = listing.stdout.partition("Available versions: ")[2].splitlines()[0].split(", ")
    return versions[: versions.index("0.5.12") + 1]


@pytest.mark.full
def test_every_published_version_is_read_as_its_own_parser_reads_it(tmp_path):
    """The lab's two runtimes together can import the parser of each."""
    older, newer = ensure_runtime(), ensure_runtime("1.0.1")
    differences = {}
    for version in published():
        package = unpacked(version, tmp_path / version)
        own, other = (newer, older) if version.startswith(("1.", "0.5.2")) else (older, newer)
        command = [own.python, "-B", "-W", "ignore", "-c", PARSER, other.package.parent]
        asked = subprocess.run(command, cwd=tmp_path / version, capture_output=True)
        assert not asked.returncode, (version, asked.stderr[-300:])
        true = json.loads(asked.stdout.splitlines()[-1])
        read = flag_registry(package)
        wrong = true.keys() ^ {*read, *removed_options(package).flags}
        for name in read.keys() & true.keys():
            if (read[name]["switch"] and true[name] != 0) or (
                read[name]["needs_value"] and true[name] in (0, "?", "*")
            ):
                wrong.add(name)
        print(version, len(true), "flags; misread:", differences.setdefault(version, sorted(wrong)))
        rules = registry.env_rules(package, [])
        assert len(rules.types) > 250
        assert not rules.removed.keys() & rules.renamed.values(), version
    assert {version: found for version, found in differences.items() if found} == {}


def test_flags_that_are_annotated_fields_are_read_and_a_new_form_is_not_taken_for_few_flags(tmp_path):
    package = unpacked("0.5.19", tmp_path)
    flags = flag_registry(package)
    assert (flags["--tensor-parallel-size"]["dest"], flags["--enable-metrics"]["switch"]) == ("tp_size", True)
    finding = judge("SGLANG_QUEUED_TIMEOUT_MS", "5", registry.env_rules(package, []))
    assert (finding.id, finding.fix) == (
        "env.renamed",
        "use SGLANG_REQ_WAITING_TIMEOUT, in seconds and not in milliseconds",
    )
    source = tmp_path / "sglang/srt/server_args.py"
    source.write_text(source.read_text().replace(": A[", ": Option["))
    assert flag_registry(package) == {}


def test_advice_on_1_0_keeps_a_variables_sense_and_knows_what_stops_the_server():
    inverted, fatal = "SGL_DISABLE_TP_MEMORY_INBALANCE_CHECK", "SGL_ENABLE_JIT_DEEPGEMM"
    old, new = (
        registry.env_rules(str(ensure_runtime(each).package), [inverted, fatal]) for each in ("0.5.13.post1", "1.0.1")
    )
    assert all("its sense is the opposite" in judge(inverted, "1", rules).fix for rules in (old, new))
    assert [judge(fatal, "0", rules).id for rules in (old, new)] == ["env.renamed", "env.removed"]


@pytest.mark.full
def test_the_ledger_has_what_would_stop_the_new_base_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = {"tp-size": 2, "enable-metrics": True, "enable-dp-attention": True, "attention-backend": "compressed"}
    variables = {"dsv4_flags": flags, "dsv4_env": {"SGL_ENABLE_JIT_DEEPGEMM": 0}}
    write_files(tmp_path, {"patches/s/stack.yaml": "base: {pypi: sglang==0.5.13.post1}", "patches/s/series": ""})
    write_files(tmp_path, {"inventories/a/hosts": HOSTS, "inventories/a/group_vars/all.json": json.dumps(variables)})

    def ledger(version):
        answer = Workspace(tmp_path, tmp_path).json("patch", "rebase", f"sglang=={version}", "--dry-run")
        return {each["name"]: each["advice"] for each in answer["settings"] if each["change"] != "new-default"}

    assert ledger("0.5.19") == {}
    assert ledger("1.0.1") == {
        "--attention-backend compressed": "use dsv4",
        "--enable-dp-attention": "use --attn-dp-size <N> instead of --dp-size <N> --enable-dp-attention",
        "SGL_ENABLE_JIT_DEEPGEMM": "use SGLANG_ENABLE_JIT_DEEPGEMM",
    }


@pytest.mark.full
@pytest.mark.parametrize(
    ("version", "words", "cause"),
    [
        ("0.5.13.post1", ["--kv-cache-dtype", "fp9"], "invalid choice: 'fp9'"),
        ("0.5.13.post1", ["--tp-size", "2"], None),
        ("1.0.1", ["--enable-dp-attention"], "use --attn-dp-size"),
        ("1.0.1", ["--attention-backend", "compressed"], "use dsv4"),
        ("1.0.1", ["--tp-size", "2"], None),
    ],
)
def test_the_releases_own_parser_judges_a_command_line(version, words, cause):
    job = json.dumps([[], [["--model-path", "/absent", *words]]])
    asked = subprocess.run(
        [ensure_runtime(version).python, "-c", shipping._IMPORT, job], capture_output=True, text=True
    )
    assert asked.returncode == bool(cause)
    assert not cause or ("the release refuses its command line" in asked.stdout and cause in asked.stdout)
