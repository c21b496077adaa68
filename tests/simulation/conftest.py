import pytest

pytest.register_assert_rewrite("tests.simulation.terminal")

from tests.simulation import stacks as built_stacks  # noqa: E402
from tests.simulation.simulation import Simulation  # noqa: E402
from tests.simulation.terminal import Terminal  # noqa: E402


@pytest.fixture(scope="module")
def stacks():
    with built_stacks.opened() as opened:
        yield opened


@pytest.fixture
def simulate(stacks):
    """simulate(shape) is a new fleet. A test that fails shows how each of them ended."""
    made = []

    def make(*arguments, **options):
        made.append(Simulation(stacks, *arguments, **options))
        return made[-1]

    yield make
    for simulation in made:
        print(simulation.transcript(60))


@pytest.fixture
def operate(simulate, monkeypatch):
    """operate(shape) is a new fleet of two pairs, and the dsv4ops command pointed at it."""
    return lambda *arguments, **options: Terminal(simulate(*arguments, **options), monkeypatch)


@pytest.fixture
def fleet(operate):
    return operate()
