"""The CuPy adapter and its CUDA kernels.

There is nothing here to call: install the package, and move a model with `plait.devices.gpu`.
Every program imports this one through an entry point, so it does not import CuPy until it is used.
"""

from plait import devices

from . import _kernels  # noqa: F401  (they register)
from ._device import CuPyDevice

__all__: list[str] = []

devices.extend.register_device("gpu", CuPyDevice())
