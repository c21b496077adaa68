"""dsv4ops from its wheel, outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.fleetkit import KERNEL

pytestmark = pytest.mark.lab


def test_the_wheel_holds_all_that_init_a_rollout_and_an_audit_need(standin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(Path(__file__).parents[2])).build(directory=str(folder), versions=["standard"])
    shutil.unpack_archive(wheel, folder / "site", "zip")
    options = {"env": {**standin.env, "PYTHONPATH": str(folder / "site")}}
    where = [sys.executable, "-P", "-c", "from orchestrator.paths import shipped; print(shipped('playbooks'))"]
    assert subprocess.check_output(where, text=True, **options).startswith(str(folder))
    standin.run("init", str(folder / "workspace"), **options)
    assert (folder / "workspace/patches/sglang-0.5.13/tool-schemas.patch").exists()
    standin.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
    standin.run("rollout", "--yes", "--limit", "decode1", **options)
    standin.run("audit", "--only", "env,code", "--html", "audit.html", "--strict", "--limit", "decode1", **options)
