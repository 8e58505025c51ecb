import importlib

import numpy as np
import pytest


@pytest.fixture(params=["Tracker", "Cached"])
def backend(request):
    """Each engine in turn."""
    return getattr(importlib.import_module(f"plait.{request.param.lower()}"), request.param)()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
