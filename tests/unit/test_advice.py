"""An advised command must reach the fleet that the operator named."""

import pytest
import typer
from typer.main import get_group
from typer.testing import CliRunner

from orchestrator.cli import advice, output
from orchestrator.cli.command import command
from orchestrator.cli.main import make_app
from orchestrator.cli.options import InventoryName
from orchestrator.errors import NeedsPerson
from tests.stack.kit import write_files

ROLLBACK = "run dsv4ops rollback --run 3"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    write_files(tmp_path, {"inventories/prod/hosts": "", "other fleet/hosts": ""})
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DSV4OPS_INVENTORY", raising=False)


def told(*arguments, says=ROLLBACK, fails=False, **env):
    app = typer.Typer()

    @app.command()
    @command
    def advise(inventory: InventoryName = None):
        if fails:
            raise NeedsPerson("it is stuck", says)
        output.say(says)

    result = CliRunner().invoke(app, arguments, env=env)
    assert result.exit_code == (4 if fails else 0)
    return result.stderr


@pytest.mark.parametrize("fails", [False, True])
def test_advice_that_would_go_to_the_workspaces_own_fleet_is_corrected(fails):
    assert "add -i 'other fleet' to each" in told("-i", "other fleet", fails=fails).splitlines()[-1]


def test_so_is_advice_that_would_go_to_the_environments_fleet_or_to_none(tmp_path):
    assert "add -i prod" in told("-i", "prod", DSV4OPS_INVENTORY="other fleet")
    write_files(tmp_path, {"inventories/staging/hosts": ""})
    assert "add -i prod" in told("-i", "prod")


def test_advice_that_works_as_it_is_printed_gets_no_note():
    assert told() == told("-i", "prod") == told("-i", "inventories/prod") == ""
    assert told(DSV4OPS_INVENTORY="other fleet") == ""
    for says in ("dsv4ops audit -i 'other fleet'", "dsv4ops did not deploy it", "dsv4ops bisect reset"):
        assert told("-i", "other fleet", says=says) == ""


def test_every_command_that_takes_an_inventory_is_known():
    commands = get_group(make_app()).commands
    taking = {name for name, each in commands.items() if any(option.name == "inventory" for option in each.params)}
    assert taking - {"bisect"} == set(advice.TAKE_AN_INVENTORY)
