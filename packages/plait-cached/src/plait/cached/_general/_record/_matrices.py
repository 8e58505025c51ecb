"""`np.matrix`, which SciPy's sparse matrices give for sums and dense copies.

Rules suppose that ``*`` is elementwise and that an index drops an axis. So they work on plain views
of the same memory, and NumPy's own result, from copies, says what is to be a matrix again.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from plait.functors import is_sparse

from . import _calls
from ._arguments import subclass_error
from ._tape import IDLE, under

_SEQUENCES = (list, tuple)


def has_matrix(values: Iterable[Any]) -> bool:
    """Tell whether a call has a matrix. The rules for sparse operands see to those themselves."""
    found = False
    for value in values:
        if is_sparse(value):
            return False
        is_short_list = type(value) in _SEQUENCES and len(value) < 100
        found |= np.matrix in map(type, value) if is_short_list else type(value) is np.matrix
    return found


def plain(x: Any) -> Any:
    """A plain view of a matrix, or a list of such views. Anything else is given as it is."""
    if type(x) in _SEQUENCES:
        return type(x)(map(plain, x))
    return x.view(np.ndarray) if type(x) is np.matrix else x


def on_plain_views(f: Any, record: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Give ``f(*args, **kwargs)``, by a function that records such a call on plain arrays."""
    f = f if callable(f) else f.__get__
    model = under(IDLE, lambda: f(*_copied(args), **{k: _copied(x) for k, x in kwargs.items()}))
    return like(model, record(plain(args), {name: plain(x) for name, x in kwargs.items()}))


def _copied(x: Any) -> Any:
    if type(x) in _SEQUENCES:
        return type(x)(map(_copied, x))
    return x.copy() if isinstance(x, np.ndarray) else x


def like(model: Any, value: Any) -> Any:
    """Give a result the class and shape that NumPy gives it."""
    if isinstance(model, _SEQUENCES):
        parts = [like(*pair) for pair in zip(model, value, strict=True)]
        return type(model)(parts) if type(model) in _SEQUENCES else type(model)(*parts)
    if not isinstance(model, np.ndarray | np.number):
        return value
    tolerance = np.finfo(model.dtype.name).eps ** 0.5 if model.dtype.kind in "fc" else 0
    scale = np.max(np.abs(np.asarray(model)), initial=0, where=np.isfinite(np.asarray(model)))
    if np.size(value) != model.size or not np.allclose(
        np.ravel(value), np.ravel(model), 0, tolerance * (1 + scale), equal_nan=True
    ):
        raise subclass_error(model.view(np.matrix))  # The function computes otherwise for one.
    if np.shape(value) != model.shape:
        value = _calls.call(np.reshape, value, model.shape)
    return value.view(np.matrix) if type(model) is np.matrix else value
