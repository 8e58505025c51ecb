"""The functions of `scipy.spatial` that have rules. `Rotation` has too, but needs Cached."""

from . import _rotations, distance  # noqa: F401 - They register rules.
from .distance._metrics import distance_matrix

__all__ = ["distance_matrix"]
