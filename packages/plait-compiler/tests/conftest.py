import pytest


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    """Check the typed form after every stage of the compiler."""
    monkeypatch.setattr("plait.compiler._pipeline.is_verifying", True)
