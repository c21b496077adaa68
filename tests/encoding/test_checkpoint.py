"""Running a checkpoint's own encoder."""

import hashlib
import json
import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from orchestrator.remote.sglang import checkpoint

ENCODER = """
import os
print("noise")
def encode_messages(messages, thinking_mode, reasoning_effort=None):
    effort = {efforts!r}.get(reasoning_effort, "")
    if messages[0]["content"] == "who":
        return str(os.getuid())
    return effort + thinking_mode + ":" + messages[0]["content"] + "+tools" * ("tools" in messages[0])
"""
PREVIEW = ENCODER.format(efforts={"max": "M"})


def call(content):
    return json.dumps({"messages": [{"content": content}], "thinking_mode": "chat"})


def inspect(folder, source=PREVIEW, python=sys.executable, user=None):
    if source is not None:
        (folder / "encoding").mkdir(exist_ok=True)
        (folder / "encoding/encoding_dsv4.py").write_text(source)
    plan = {"encoder_calls": {"fine": call("é"), "crashes": call(None), "who": call("who")}}
    return checkpoint.inspect(str(folder), python, user, plan)


@pytest.mark.parametrize(("efforts", "revision"), [({"max": "M"}, "preview"), ({"high": "H", "max": "M"}, "0731")])
def test_the_revision_is_told_by_what_the_encoder_does(tmp_path, efforts, revision):
    found = inspect(tmp_path, ENCODER.format(efforts=efforts))
    assert (found["revision"], found["problem"]) == (revision, None)


def test_it_renders_what_it_can_hashes_the_files_and_writes_nothing(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "encoding").mkdir()
    (tmp_path / "encoding/sibling.py").touch()
    source = f"import sibling{PREVIEW}"

    found = inspect(tmp_path, source)

    assert found["prompts"]["fine"] == "chat:é"
    assert "crashes" not in found["prompts"]
    assert found["tokenizer_sha256"] == hashlib.sha256(b"{}").hexdigest()
    assert found["encoder_sha256"] == hashlib.sha256(source.encode()).hexdigest()
    assert sorted(os.listdir(tmp_path / "encoding")) == ["encoding_dsv4.py", "sibling.py"]


def test_vectors_that_the_encoder_does_not_reproduce_are_named(tmp_path):
    tests = tmp_path / "encoding/tests"
    tests.mkdir(parents=True)
    messages = [{"content": "x"}]
    vectors = [({"messages": messages, "tools": [1]}, "thinking:x+tools"), (messages, "chat:x"), (messages, "other")]
    for number, (given, expected) in enumerate(vectors, 1):
        (tests / f"test_input_{number}.json").write_text(json.dumps(given))
        (tests / f"test_output_{number}.txt").write_text(expected)
    (tests / "test_input_4.json").write_text("{")

    assert inspect(tmp_path)["vectors"] == {"total": 4, "failed": ["test_input_3.json", "test_input_4.json"]}


def test_a_missing_folder_is_no_problem(tmp_path):
    found = inspect(tmp_path / "gone", None)
    assert (found["revision"], found["problem"], found["tokenizer_sha256"]) == (None, None, None)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(", "SyntaxError"),
        ("import os; os._exit(0)", "without an answer"),
        ("import os; os._exit(7)", "exit status 7"),
        (ENCODER.format(efforts={}), "no known revision"),
    ],
)
def test_an_encoder_that_will_not_run_is_data(tmp_path, source, cause):
    found = inspect(tmp_path, source)
    assert found["revision"] is None
    assert cause in found["problem"]


def test_a_hung_encoder_and_a_missing_python_are_data(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_TIMEOUT", 0.2)
    assert "did not finish" in inspect(tmp_path, "import time; time.sleep(60)")["problem"]
    assert "cannot run" in inspect(tmp_path, python=str(tmp_path / "python"))["problem"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_root_runs_it_as_the_service_user_or_not_at_all():
    # pytest's own folders, and perhaps its Python, are closed to other users.
    python = shutil.which("python3", path=os.defpath)
    if python is None:
        pytest.skip("no system Python")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        assert inspect(folder, python=python, user="nobody")["prompts"]["who"] == str(pwd.getpwnam("nobody").pw_uid)
        assert inspect(folder, python=python, user="54321")["prompts"]["who"] == "54321"
        assert "no user" in inspect(folder, python=python, user="no-such-user")["problem"]
