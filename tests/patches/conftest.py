import pytest

from tests.patches.encoding_bench import NEW, OLD, open_bench


@pytest.fixture(scope="session")
def benches():
    with open_bench(OLD) as old, open_bench(NEW) as new:
        yield {OLD: old, NEW: new}
