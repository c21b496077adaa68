import pytest
from typer.testing import CliRunner

from orchestrator.cli.lab.stories import Teller
from orchestrator.cli.main import make_app
from orchestrator.errors import Refused


@pytest.fixture(autouse=True)
def not_root(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr("sys.platform", "linux")


def test_the_lab_says_why_in_one_line():
    result = CliRunner().invoke(make_app(), ["lab", "up"])
    assert (result.exit_code, result.stderr) == (3, "error: the lab needs root to create its hosts' namespaces\n")


@pytest.mark.runtime
@pytest.mark.parametrize(("ci", "code"), [("", 0), ("true", 3)])
def test_the_demo_still_builds_but_in_ci_it_fails(capfd, ci, code):
    result = CliRunner().invoke(make_app(), ["demo"], env={"CI": ci})
    assert ("with 18 of 21 patches" in capfd.readouterr().out) == (not ci)
    assert result.exit_code == code
    assert "the lab needs root" in result.output


@pytest.mark.parametrize(("code", "hint"), [(3, "try again"), (1, None)])
def test_the_demo_advises_another_try_only_after_a_command_that_could_not_tell(tmp_path, monkeypatch, code, hint):
    monkeypatch.setattr("subprocess.call", lambda *_, **__: code)
    with pytest.raises(Refused, match="the demo expected exit code 0") as stopped:
        Teller(tmp_path).type("rollout", if_unsure="try again")
    assert stopped.value.hint == hint
