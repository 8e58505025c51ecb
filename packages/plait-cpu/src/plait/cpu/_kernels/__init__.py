"""The implementations of plait's kernels. Each checks shapes, plans, and launches routines.

A portable kernel's docstring is the contract of the implementation that has its name.
"""

from . import (  # noqa: F401  (they register)
    _activation,
    _add,
    _attention,
    _conv,
    _cross_entropy,
    _dense,
    _embedding,
    _group_norm,
    _halves,
    _normalisation,
    _optimisers,
    _pooling,
    _recurrent,
    _resampling,
)
