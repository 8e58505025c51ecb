"""The rules for `scipy.sparse`. They serve SciPy's own classes, so they need no stand-ins."""

# ruff: noqa: F401

from . import _building, _elementwise, _indexing, _moves, _native, _products, _reductions

__all__: list[str] = []
