import pytest

from tests.conftest import lab_name
from tests.containers.labs import engine_hosts


@pytest.fixture
def fleet(request, tmp_path, standin_runtime):
    with engine_hosts(lab_name(request), tmp_path, standin_runtime) as fleet:
        yield fleet
