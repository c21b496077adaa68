"""What is parsed and written on hosts."""

import ast
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import remote
from orchestrator.remote.masking import mask
from orchestrator.remote.process.flags import parse_flags, server_arguments
from orchestrator.remote.routers.sglang_router import without_workers
from orchestrator.remote.systemd import unitsyntax
from orchestrator.remote.systemd.units import Unit, UnitSetting, command, shell_commands

TEXT = st.text(st.sampled_from(" \t\n\"'\\$%`{};#=aé"))


@given(st.lists(TEXT, max_size=4))
def test_any_arguments_survive_a_unit_file(arguments):
    line = "ExecStart=/bin/x " + " ".join(map(unitsyntax.quote_word, arguments))
    ((_, key, value),) = unitsyntax.directives(f"[Service]\n{line}\n")
    assert command("u", Unit("", "", service={key: UnitSetting(value, "")})) == ["/bin/x", *arguments]


@given(TEXT, TEXT)
def test_any_values_survive_an_environment_file(one, other):
    text = f"A={unitsyntax.quote_env(one)}\nB={unitsyntax.quote_env(other)}\n"
    assert unitsyntax.env_file(text) == {"A": one, "B": other}


def test_an_environment_file_is_not_a_shell_script():
    text = "# c\n; c\nexport A=1\nB = two words # kept \r\nC='$x'\nD=a\\\nb\n"
    assert unitsyntax.env_file(text) == {"B": "two words # kept", "C": "$x", "D": "ab"}


def test_flags_are_read_as_argparse_reads_them():
    dests = {
        "--tp-size": "tp_size",
        "--tensor-parallel-size": "tp_size",
        "--log-requests": "on",
        "--log-requests-level": "level",
    }
    flags = parse_flags(["--tensor-parallel-size", "2", "--tp=4", "--log-requests", "--log-req", "--seed", "-1"], dests)
    assert {dest: (each.values, each.known) for dest, each in flags.items()} == {
        "tp_size": (["4"], True),
        "on": ([], True),
        "log_req": ([], False),
        "seed": (["-1"], False),
    }


def test_the_server_is_found_inside_a_shell_command():
    argv = ["/bin/bash", "-lc", "source /v/bin/activate && exec sglang serve --port 1 2>&1 | tee log"]
    assert [found for each in shell_commands(argv) if (found := server_arguments(each))] == [["--port", "1"]]


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("r --prefill http://a:1 8998 --prefill http://a:10 none --x", "r --prefill http://a:10 none --x"),
        ("sh -c 'r --decode http://b:2 --decode http://a:1'", "sh -c 'r --decode http://b:2'"),
        ('r "--decode=x" --decode="http://a:1/" 2>&1', 'r "--decode=x" 2>&1'),
    ],
)
def test_a_held_worker_leaves_the_routers_command(line, left):
    assert without_workers(line, ["http://a:1"]) == left


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("HF_TOKEN", "abc", True),
        ("AWS_SECRET_ACCESS_KEY", "a/b", True),
        ("PGPASSWORD", "abc", True),
        ("HTTPS_PROXY", "http://user:pass@proxy.example", True),
        ("ANYTHING", "sk-0123456789abcdef", True),
        ("api_key", "1", True),
        ("SGLANG_PER_TOKEN_GROUP_QUANT", "1", False),
        ("SGLANG_MAX_TOKENS", "1048576", False),
        ("tokenizer_path", "/srv/model", False),
    ],
)
def test_secrets_are_masked_and_settings_are_not(name, value, secret):
    assert (mask(name, value, "salt") != value) == secret


@pytest.mark.parametrize("path", sorted(Path(remote.__file__).parent.rglob("*.py")), ids=lambda path: path.name)
def test_code_for_hosts_needs_only_the_standard_library_of_python_3_9(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
        foreign = {name.partition(".")[0] for name in names if not name.startswith(remote.__name__)}
        assert foreign <= sys.stdlib_module_names
