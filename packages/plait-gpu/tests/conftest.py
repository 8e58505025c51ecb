"""Every test runs on the card if there is one, and otherwise on a simulation of it.

PLAIT_TEST_GPU=simulated or PLAIT_TEST_GPU=card insists on one of them.
"""

import os

import cupy
import numpy as np
import pytest

from plait import devices
from plait.gpu import _device, _launch

from .simulation import array, compiler


def uses_card():
    wanted = os.environ.get("PLAIT_TEST_GPU")
    if wanted == "simulated":
        return False
    try:
        _device.CuPyDevice().check()
    except devices.DeviceError:
        if wanted == "card":
            raise
        return False
    return True


USES_CARD = uses_card()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"plait-gpu ran on {'a card' if USES_CARD else 'a simulated card'}."
    )


@pytest.fixture(scope="session")
def host_compiler(tmp_path_factory):
    return compiler.Compiler(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(autouse=True)
def card(monkeypatch, host_compiler):
    if not USES_CARD:
        devices.extend.register_device("gpu", array.StrictDevice())
        monkeypatch.setattr(_launch, "load", host_compiler.load)
    yield
    devices.extend.register_device("gpu", _device.CuPyDevice())


@pytest.fixture
def traffic():
    """Counts the host's "waits" for the device, and the "copies" of arrays among them."""
    if USES_CARD:
        pytest.skip("Only the simulation counts waits.")
    array.traffic.clear()
    array.uploads.clear()
    return array.traffic


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def unbacked():
    """Makes a real ``cupy.ndarray`` with no memory behind it, which can be viewed and passed on."""

    def make(*shape):
        memory = cupy.cuda.UnownedMemory(2**20, 2**20, None, device_id=0)
        return cupy.ndarray(shape, np.float32, cupy.cuda.MemoryPointer(memory, 0))

    return make
