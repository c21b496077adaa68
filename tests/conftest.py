import os

import pytest
from hypothesis import settings

from orchestrator.lab.hosts import Lab
from orchestrator.lab.system import obstacle

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and (reason := obstacle()):
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)


@pytest.fixture
def hosts(request):
    """hosts("a", "b") boots bare lab hosts and returns their Lab."""
    lab = Lab("test-" + request.module.__name__.rpartition(".")[2].removeprefix("test_").replace("_", "-"))

    def boot(*names, shares=None):
        lab.down()
        lab.up(names, shares)
        return lab

    yield boot
    lab.down()
