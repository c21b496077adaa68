"""One kind of drift on each host of a fleet, and one audit, which must find just that on each."""

import pytest

from tests.conftest import lab_name
from tests.drift.live import audit_on_hosts
from tests.drift.recording import HOW_TO_RECORD, Recording
from tests.drift.table import DRIFTS

pytestmark = pytest.mark.lab

# Between them these need every part of the collector, and hold every planted secret.
SAMPLE = (
    "variable from a wrapper",
    "secret variable",
    "flag in a config file",
    "request log",
    "request log in a file",
    "dumps left behind",
    "key on the command line",
    "edit that keeps size and mtime",
    "shadowing copy",
    "plugin",
    "another encoder",
    "crash loop",
    "out of the router",
    "wrong GPU",
    "edited bytecode",
    "failing command before the start",
)
BOTH = pytest.mark.parametrize("planted", ["sample", pytest.param("table", marks=pytest.mark.full)])
ROWS = pytest.mark.parametrize(
    ("planted", "name"),
    [
        *(("sample", name) for name in SAMPLE),
        *(pytest.param("table", name, marks=pytest.mark.full) for name in DRIFTS),
    ],
)


@pytest.fixture(scope="module")
def sample(request, tmp_path_factory, standin_runtime):
    return audit_on_hosts(lab_name(request), tmp_path_factory.mktemp("drift"), standin_runtime, SAMPLE)


@pytest.fixture(scope="module")
def table(request, tmp_path_factory, standin_runtime):
    return audit_on_hosts(lab_name(request), tmp_path_factory.mktemp("drift"), standin_runtime, DRIFTS)


@pytest.fixture
def audits(request, planted):
    return request.getfixturevalue(planted)[0]


@pytest.fixture
def returned(request, planted):
    return request.getfixturevalue(planted)[1]


@pytest.fixture(scope="module")
def recorded():
    return Recording.load()


@BOTH
def test_the_clean_fleet_has_no_finding(audits):
    audits.check_clean()


@ROWS
def test_the_drift_is_found_and_nothing_else(audits, name):
    audits.check_row(name)


@BOTH
def test_only_the_dead_workers_are_unchecked(audits):
    audits.check_unchecked()


@BOTH
def test_no_secret_and_no_prompt_is_in_any_output_or_stored_file(audits):
    audits.check_no_secret()


@ROWS
def test_a_drifted_host_still_returns_what_was_recorded(returned, recorded, name):
    assert returned.rows[name] == recorded.rows.get(name), HOW_TO_RECORD


@BOTH
def test_clean_hosts_still_return_what_was_recorded(returned, recorded):
    assert returned.variables == recorded.variables, HOW_TO_RECORD
    assert returned.clean_prefill == recorded.clean_prefill, HOW_TO_RECORD
    assert returned.clean_decode == recorded.clean_decode, HOW_TO_RECORD


@pytest.mark.full
def test_the_router_still_returns_what_was_recorded(table, recorded):
    _, returned = table
    assert returned.clean_router == recorded.clean_router, HOW_TO_RECORD
    assert returned.drifted_router == recorded.drifted_router, HOW_TO_RECORD
