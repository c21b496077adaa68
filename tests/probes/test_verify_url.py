"""`dsv4ops verify --url`, with no workspace, on a stand-in process."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import make_app
from tests.fleetkit import KERNEL
from tests.probes.conftest import free_port
from tests.standin.build import SOURCE

KEY = "sk-0123456789abcdef"


@pytest.fixture
def serve(launch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def start(*flags, role="null", window=None):
        source = shutil.copytree(SOURCE, tmp_path / "source")
        text = (source / KERNEL).read_text().replace("COPIES = False", "COPIES = True")
        (source / KERNEL).write_text(text.replace("WINDOW = None", f"WINDOW = {window}").replace("0.004", "0"))
        return launch(role, "--served-model-name=m", *flags, source=source).server.endpoint().url

    return start


def verify(url, *options, expect, key=None):
    words = ["verify", "--url", url, "--max-tokens", "700", "--burst", "20", *options]
    result = CliRunner().invoke(make_app("verify"), words, env={"DSV4OPS_API_KEY": key}, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    assert KEY not in result.output
    return result


def test_a_healthy_server_passes_with_the_key_from_the_environment(serve):
    url = serve(f"--api-key={KEY}")
    assert "put its API key in DSV4OPS_API_KEY" in verify(url, expect=3).stderr
    said = verify(f"{url}/v1/", expect=0, key=f"{KEY}\n").stdout
    assert "pass: context, consistency, burst passed" in said
    assert "went up to 700 of the 8186 tokens that it accepts" in said


def test_probes_that_do_not_apply_are_not_called_a_pass(launch):
    url = launch("null", "--served-model-name=m").server.endpoint().url
    assert verify(url, "--only", "context", expect=0).stdout.endswith("nothing was tested: context did not apply\n")


def test_a_forgetful_server_fails(serve):
    answer = json.loads(verify(serve(window=256), "--json", expect=1).stdout)
    (context,) = (each for each in answer["probes"] if each["name"] == "context")
    assert (answer["verdict"], context["verdict"], "are lost in decode" in context["evidence"]) == (
        "fail",
        "fail",
        True,
    )


def test_a_saved_request_is_replayed_alone(serve, tmp_path):
    content = "The quince is in the cellar. " + " ".join(map(str, range(300)))
    (tmp_path / "forgot.json").write_text(json.dumps({"messages": [{"role": "user", "content": content}]}))
    result = verify(serve(window=256), "--request", "forgot.json", expect=1)
    assert "fail: replay failed\n" in result.stdout
    assert "quince" not in result.output


def test_half_of_a_pair_is_sent_nothing(serve):
    assert "give the router's address" in verify(serve(role="prefill"), expect=2).stderr


@pytest.mark.parametrize(
    ("url", "options", "code", "words"),
    [
        ("server.example:30000", [], 2, "not an HTTP address"),
        (f"http://user:{KEY}@127.0.0.1", [], 2, "neither a login nor a query"),
        ("http://127.0.0.1:{port}", ["--only", "contxt"], 2, 'did you mean "context"'),
        ("http://127.0.0.1:{port}", ["--only", "replay"], 2, "no request to replay"),
        ("http://127.0.0.1:{port}", [], 3, "Connection refused"),
    ],
)
def test_bad_input_is_named(url, options, code, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert words in verify(url.format(port=free_port()), *options, expect=code).stderr
