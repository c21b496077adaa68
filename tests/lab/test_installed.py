"""dsv4ops as a user installs it, outside the checkout."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.fleetkit import KERNEL
from tests.stack.kit import commit, git

pytestmark = pytest.mark.lab
CHECKOUT = Path(__file__).parents[2]


def wheel(folder):
    (path,) = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    return path


def git_url(folder):
    """Of the files as they are now, committed or not."""
    copy = folder / "repository"
    for name in ("orchestrator", "playbooks", "patches", "inventories"):
        shutil.copytree(CHECKOUT / name, copy / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    git(copy, "init", "--quiet")
    commit(copy, "dsv4ops")
    return f"git+{copy.as_uri()}"


def pip(source, folder, env):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True, env=env)
    subprocess.run([folder / "bin/pip", "install", "--quiet", source], check=True, env=env)


def uv_tool(source, folder, env):
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    command = [Path(sys.executable).with_name("uv"), "tool", "install", "--quiet", "--python", sys.executable, source]
    subprocess.run(command, check=True, env={**env, **places})


def check_first_day(fleet, folder, env):
    fleet.run("init", str(folder / "workspace"), env=env)
    assert (folder / "workspace/patches/sglang-0.5.13/tool-schemas.patch").exists()
    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
    fleet.run("rollout", "--yes", "--limit", "decode1", env=env)
    fleet.run("audit", "--only", "env,code", "--html", "audit.html", "--strict", "--limit", "decode1", env=env)


def test_the_wheel_holds_all_that_init_a_rollout_and_an_audit_need(standin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shutil.unpack_archive(wheel(folder), folder / "site", "zip")
    env = {**standin.env, "PYTHONPATH": str(folder / "site")}
    where = [sys.executable, "-P", "-c", "from orchestrator.paths import shipped; print(shipped('playbooks'))"]
    assert subprocess.check_output(where, text=True, env=env).startswith(str(folder))
    check_first_day(standin, folder, env)


@pytest.mark.full
@pytest.mark.parametrize("source", [wheel, git_url])
@pytest.mark.parametrize("install", [pip, uv_tool])
def test_a_fresh_install_needs_nothing_of_the_checkout(standin, tmp_path_factory, install, source):
    folder = tmp_path_factory.mktemp("installed")
    env = {name: value for name, value in standin.env.items() if name != "PYTHONPATH"} | {"PATH": os.defpath}
    install(source(folder), folder / "env", env)
    check_first_day(replace(standin, command=[str(folder / "env/bin/dsv4ops")]), folder, env)
