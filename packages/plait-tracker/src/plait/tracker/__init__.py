"""Automatic differentiation of plain NumPy code, by recording a tape."""

from . import _interface  # noqa: F401  (gives tracked values their methods)
from ._engine import Tracker
from ._implicit import Grads, Params, data, forward, gradient, param, track

__all__ = ["Grads", "Params", "Tracker", "data", "forward", "gradient", "param", "track"]
