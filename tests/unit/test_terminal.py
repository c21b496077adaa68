"""dsv4ops at a shell: completion, colour, narrow terminals and pipes."""

import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_group

from orchestrator.cli.main import make_app
from orchestrator.fleet.inventory.outline import OutlineCache
from tests.stack.kit import BASE, diff, make_wheel, write_files

DSV4OPS = str(Path(sys.executable).with_name("dsv4ops"))
HOSTS = "[prefill]\ngpu1.example\n[decode]\ngpu2.example\n[router]\nfront.example\n[all:vars]\ndsv4_stack=new\n"
NEEDED = ["tool-schemas", "call-arguments", "default-thinking"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    config = f"base: {{wheel: {make_wheel(tmp_path / 'wheels', BASE)}}}\n"
    for stack, patch in (("new", "indexer"), ("old", "index-cache")):
        text = diff("", "x = 1\n", "python/sglang/x.py")
        files = {"stack.yaml": config, "series": f"{patch}.patch\n", f"{patch}.patch": text}
        write_files(tmp_path / "patches" / stack, files)
    write_files(tmp_path / "inventories/prod", {"hosts": HOSTS})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("NO_COLOR", "DSV4OPS_INVENTORY"):
        monkeypatch.delenv(name, raising=False)


def completions(line):
    """Through the script that `--show-completion` gives bash."""
    script = 'source <("$0" --show-completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
    script += '_dsv4ops_completion "$0"; echo "${COMPREPLY[@]}"'
    env = {**os.environ, "_TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION": "1"}
    result = subprocess.run(
        ["bash", "-c", script, DSV4OPS, "dsv4ops", *line.split(" ")], env=env, capture_output=True, text=True
    )
    assert result.stderr == ""
    return result.stdout.split()


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    subprocess.run([DSV4OPS, *arguments], stdout=theirs, stderr=theirs, env={**os.environ, **env})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    return shown.decode()


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("patch disable ind", ["index-cache", "indexer"]),
        ("rollout --stack old --without ", ["index-cache"]),
        ("build --stack ", ["new", "old"]),
        ("audit -i ", ["prod"]),
        ("audit --limit g", ["gpu1.example", "gpu2.example"]),
        ("status --limit gpu1.example,de", ["gpu1.example,decode"]),
        ("audit -i missing --limit ", []),
    ],
)
def test_completion_knows_the_workspaces_names(line, names):
    assert completions(line) == names


def test_each_command_is_there_when_it_is_loaded_alone():
    everything = get_group(make_app()).commands
    for name in everything:
        assert name in (alone := get_group(make_app(name)).commands)
        assert len(alone) < len(everything)


def test_an_edited_inventory_is_read_again():
    assert "indexer" in subprocess.check_output([DSV4OPS, "patch", "list"], text=True)
    assert OutlineCache(Path("inventories/prod")).recall().is_certain
    Path("inventories/prod/hosts").write_text(HOSTS.replace("=new", "=old"))
    assert "index-cache" in subprocess.check_output([DSV4OPS, "patch", "list"], text=True)


def test_a_stack_that_a_template_chooses_is_never_remembered(monkeypatch):
    Path("inventories/prod/hosts").write_text(HOSTS.replace("=new", "=\"{{ lookup('env', 'WHICH') }}\""))
    for stack, patch in (("new", "indexer"), ("old", "index-cache")):
        monkeypatch.setenv("WHICH", stack)
        assert patch in subprocess.check_output([DSV4OPS, "patch", "list"], text=True)


def test_colour_is_for_terminals_that_want_it():
    failing = ("patch", "show", "missing")
    assert "\x1b[31merror" in on_a_terminal(*failing)
    assert on_a_terminal(*failing, NO_COLOR="1").startswith("error")
    assert subprocess.run([DSV4OPS, *failing], capture_output=True, text=True).stderr.startswith("error")


@pytest.fixture
def long_row():
    files = {f"{name}.patch": diff("", "x = 1\n", f"python/sglang/{name}.py") for name in [*NEEDED, "indexer"]}
    files["indexer.patch"] = f"Requires: {', '.join(NEEDED)}\n\n{files['indexer.patch']}"
    write_files(Path("patches/new"), {**files, "series": "\n".join(files)})
    return ", ".join(NEEDED)


@pytest.mark.parametrize("columns", [45, 70])
def test_a_table_fits_a_narrow_terminal_and_loses_nothing(long_row, columns):
    shown = on_a_terminal("patch", "list", "--stack", "new", COLUMNS=str(columns))
    assert max(map(len, shown.splitlines())) <= columns
    assert long_row in " ".join(shown.split())


def test_in_a_pipe_a_row_is_one_line(long_row, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    assert long_row in subprocess.check_output([DSV4OPS, "patch", "list", "--stack", "new"], text=True)


def test_a_reader_that_has_gone_is_no_error_and_no_answer():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([DSV4OPS, "patch", "list", "--stack", "new"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")
