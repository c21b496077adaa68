import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import make_app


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
