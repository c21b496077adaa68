import compileall
import os
import signal
import sys

import pytest
from hypothesis import settings

import orchestrator
from orchestrator.lab.hosts import Lab
from orchestrator.lab.system import obstacle
from tests.fleetkit import standin_fleet
from tests.standin.build import build_standin

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A long file that started last would leave one worker to finish alone.
LONGEST_FIRST = (
    "tests/lab/test_rollout.py",
    "tests/patches/test_encoding_patches.py",
    "tests/patches/test_kernels.py",
    "tests/drift/test_live.py",
    "tests/lab/test_refusals.py",
    "tests/bisect/test_fleet.py",
    "tests/stack/test_components.py",
    "tests/stack/test_real_wheels.py",
    "tests/trace/test_on_hosts.py",
    "tests/containers/test_docker.py",
    "tests/lab/test_installed.py",
    "tests/lab/test_ways_in.py",
    "tests/lab/test_nightly.py",
    "tests/simulation/",
)


def pytest_sessionstart():
    # Where PYTHONDONTWRITEBYTECODE is set, each of the hundreds of commands that tests run would compile the package.
    compileall.compile_dir(orchestrator.__path__[0], quiet=1)
    # A shell's background job ignores Ctrl-C, and so would every command that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    def rank(item):
        places = (place for place, path in enumerate(LONGEST_FIRST) if item.nodeid.startswith(path))
        return next(places, len(LONGEST_FIRST))

    items.sort(key=rank)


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
