"""The rules for `scipy.sparse`. They serve SciPy's own classes, so they need no stand-ins."""

from . import _building, _elementwise, _indexing, _moves, _products, _reductions  # noqa: F401

__all__: list[str] = []
