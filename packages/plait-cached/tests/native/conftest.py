import pytest

from plait.cached._parts import _recording, _sites

from .mixed_programs import make_everything_hot


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Machine code from the tests stays out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.mktemp("machine-code")))
        yield


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    """Check the typed form after every stage of the compiler."""
    monkeypatch.setattr("plait.compiler._pipeline.is_verifying", True)


@pytest.fixture
def runs(monkeypatch):
    """A list with an item for each time that machine code serves a part."""
    make_everything_hot(monkeypatch)
    served = []

    def record(*args):
        served.append(None)
        return _recording.record(*args)

    monkeypatch.setattr(_sites, "record", record)
    return served
