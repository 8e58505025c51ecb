import pytest

from plait import ad


@pytest.fixture(autouse=True)
def _on_tracker():
    """Cached is the default wherever it is installed."""
    with ad.using("tracker"):
        yield
