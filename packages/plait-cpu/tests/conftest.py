import pytest

from plait import cpu


@pytest.fixture(autouse=True)
def three_threads():
    """An odd team, whatever the machine, so that work is shared and shared unevenly."""
    cpu.set_threads(3)
    yield
    cpu.set_threads(None)
