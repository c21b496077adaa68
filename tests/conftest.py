import os
import sys

import pytest
from hypothesis import settings

from orchestrator.lab.hosts import Lab
from orchestrator.lab.system import obstacle
from tests.fleetkit import standin_fleet
from tests.standin.build import build_standin

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("runtime") and sys.platform != "linux":
        pytest.skip("SGLang has wheels for Linux only")
    if item.get_closest_marker("lab") and (reason := obstacle()):
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)


def lab_name(request):
    return "test-" + request.module.__name__.removeprefix("tests.").replace("test_", "").replace("_", "-").replace(
        ".", "-"
    )


@pytest.fixture(scope="session")
def standin_runtime(tmp_path_factory):
    return build_standin(tmp_path_factory.mktemp("standin"))


@pytest.fixture
def standin(request, tmp_path, standin_runtime):
    """Two hand-run pairs of stand-in workers behind the real router."""
    with standin_fleet(lab_name(request), tmp_path, standin_runtime) as fleet:
        yield fleet


@pytest.fixture
def hosts(request):
    """hosts("a", "b") boots bare lab hosts and returns their Lab."""
    lab = Lab(lab_name(request))

    def boot(*names, shares=None):
        lab.down()
        lab.up(names, shares)
        return lab

    yield boot
    lab.down()
