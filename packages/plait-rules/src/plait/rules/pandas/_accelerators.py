"""The work that pandas hands to numexpr, pyarrow and bottleneck, where those are installed."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from .._internals.pandas import routine_named
from .._registry import register
from .._rule import Substitute
from .._stop_gradient import stop_gradient
from .._types import Array, Function
from . import _ranges
from ._routines import substitute

# Each has a twin in pandas that needs only NumPy.
_TWINS = {
    "_evaluate_numexpr": "_evaluate_standard",
    "_where_numexpr": "_where_standard",
    "AbstractEngine.evaluate": "PythonEngine.evaluate",
}
_REDUCTIONS: dict[str, Function] = {
    "nanmax": _ranges.largest,
    "nanmin": _ranges.smallest,
    "nanmedian": _ranges.quantile,
    "nanvar": _ranges.variance,
    "nanstd": _ranges.deviation,
}


def _reduction(routine: Function, statistic: Function) -> Function:
    def reduce(a: Array, axis: int | None = None, **options: Any) -> Any:
        a = np.asarray(a)
        exact = routine(stop_gradient(a), axis, **options)
        if not a.size:
            return exact
        rows = (a if axis is None else np.moveaxis(a, axis, -1)).reshape(np.size(exact), -1)
        result = _ranges.over_rows(np.ravel(exact), lambda *args: statistic(*args, **options), rows)
        return result.reshape(exact.shape) if np.ndim(exact) else type(exact)(result[0])

    return reduce


def _mapped_from_strings(strings: Any, values: Any) -> Array:
    return pd.Series([*values]).to_numpy(copy=True)


substitute("ArrowStringArray._cast_pointwise_result", _mapped_from_strings)
for _name, _twin in _TWINS.items():
    substitute(_name, routine_named(_twin))
for _name, _statistic in _REDUCTIONS.items():
    if (_routine := getattr(sys.modules.get("bottleneck"), _name, None)) is not None:
        register(Substitute(_routine, _reduction(_routine, _statistic)))
