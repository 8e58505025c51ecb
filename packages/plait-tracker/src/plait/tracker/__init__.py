"""Automatic differentiation of plain NumPy code, by recording a tape."""

from . import _interface, _operators  # noqa: F401  (they give tracked values their behaviour)
from ._engine import Tracker
from ._implicit import Grads, Params, data, forward, gradient, param, track

__all__ = ["Grads", "Params", "Tracker", "data", "forward", "gradient", "param", "track"]
