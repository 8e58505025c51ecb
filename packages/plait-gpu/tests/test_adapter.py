"""The adapter, with the real CuPy."""

import subprocess
import sys

import cupy
import numpy as np
import pytest

from plait import devices
from plait.gpu import _device, _launch
from plait.gpu._launch import load


@pytest.fixture(autouse=True)
def real_adapter(card):
    devices.extend.register_device("gpu", _device.CuPyDevice())


def test_a_program_on_the_host_does_not_import_cupy():
    program = (
        "import sys, plait.gpu; from plait import nn; "
        "nn.Dense(2, 2)([1, 2]); sys.exit('cupy' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}; {program}"], check=True
    )


def test_with_no_cupy_the_error_names_the_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(devices.DeviceError, match=r"needs CuPy.*cuda12 or cuda13"):
        devices.gpu(np.ones(2))


@pytest.mark.parametrize(
    ("status", "driver", "words"),
    [
        (35, 0, "no NVIDIA driver"),
        (35, 12040, r"CUDA 12\.4, which is too old"),
        (100, 0, "no card"),
    ],
)
def test_a_missing_driver_or_card_is_named(status, driver, words, monkeypatch):
    def fail():
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", fail)
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: driver)
    with pytest.raises(devices.DeviceError, match=words):
        devices.gpu(np.ones(2))


def test_a_kernel_refuses_an_array_on_another_card(monkeypatch, unbacked):
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 1)
    kernel = load("activation", "activation", np.dtype(np.float32))
    with pytest.raises(devices.DeviceError, match="on card 0, while card 1 is in use"):
        kernel(*_launch.over_elements(3), (unbacked(3),))
