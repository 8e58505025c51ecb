import pytest

from plait.cached import Cached
from plait.tracker import Tracker


@pytest.fixture(params=[Tracker, Cached])
def backend(request):
    return request.param()
