"""The rules of `scipy.spatial`. Those for `Rotation` and ``distance_matrix`` need Cached."""

from . import _rotations, distance  # noqa: F401 - They register rules.

__all__: list[str] = []
