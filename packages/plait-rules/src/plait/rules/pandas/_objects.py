"""Conversions of dtype. pandas takes lists, mixed rows and ``map`` through arrays of objects."""

from typing import Any

import numpy as np
import pandas as pd

from .._errors import unserved
from .._inspection import inspection
from .._types import Array, Function
from ._routines import Call, replaces


@replaces("item_from_zerodim", "val")
def item(call: Call) -> Any:
    return _unboxed(call.val)


def _unboxed(x: Any) -> Any:
    return x[()] if isinstance(x, np.ndarray) and not x.ndim else x


@replaces("ensure_float64", "arr")
def as_floats(call: Call) -> Array:
    return np.asarray(call.arr, np.float64)


@replaces("ensure_object", "arr")
def as_objects(call: Call) -> Array:
    return np.asarray(call.arr, object)


@replaces("construct_1d_object_array_from_listlike", "values")
def boxed(call: Call) -> Array:
    return call.run(values=[*_items(call.values)])


def _items(values: Any) -> tuple[Any, ...]:
    """Compiled code would make new floats of the elements of an array."""
    return tuple([_unboxed(x) for x in values])


@replaces("to_object_array to_object_array_tuples", "rows min_width")
def boxed_rows(call: Call) -> Array:
    is_list_like = pd.api.types.is_list_like
    return call.run(rows=[_items(row) if is_list_like(row) else row for row in call.rows])


def _with_own_floats(call: Call, objects: Array, converted: Any) -> Any:
    """Where pandas has made numbers of some objects, put the floats among them back."""
    if not isinstance(converted, np.ndarray) or getattr(call, "convert_to_masked_nullable", False):
        reason = "a nullable dtype cannot carry a gradient"
        raise unserved(call.routine, reason, "Use float64, with NaN for what is missing")
    if converted.dtype.kind not in "fc":
        return converted
    pairs = zip(objects, converted, strict=True)
    floats = float | complex | np.inexact
    return np.array([x if isinstance(x, floats) else made for x, made in pairs], converted.dtype)


@replaces(
    "maybe_convert_objects",
    """objects try_float safe convert_numeric convert_to_nullable_dtype convert_non_numeric
    dtype_if_all_nat""",
)
def narrowed(call: Call) -> Any:
    return _with_own_floats(call, call.objects, call.run())


@replaces(
    "maybe_convert_numeric",
    "values na_values convert_empty coerce_numeric convert_to_masked_nullable",
)
def parsed(call: Call) -> Any:
    numbers, mask = call.run()
    return _with_own_floats(call, call.values, numbers), mask


@replaces("fast_multiget", "mapping keys default")
def looked_up(call: Call) -> Any:
    objects = np.empty(len(call.keys), object)
    for at, key in enumerate(call.keys):
        objects[at] = call.mapping.get(key, call.default)
    return _with_own_floats(call, objects, call.run())


@replaces("map_infer", "arr f convert ignore_na")
def mapped(call: Call) -> Any:
    return _mapped(call, pd.isna(call.arr) if call.ignore_na else np.zeros(len(call.arr), bool))


@replaces("map_infer_mask", "arr f mask convert na_value dtype")
def mapped_where_present(call: Call) -> Any:
    return _mapped(call, call.mask)


def _mapped(call: Call, is_skipped: Array) -> Any:
    """Call the function here, and let pandas collect the results as it would have."""
    results = [call.f(x) for x, skip in zip(call.arr, is_skipped, strict=True) if not skip]
    results = [*map(_unboxed, results)]
    objects = call.run(f=_handing_out(results), convert=False)
    return _with_own_floats(call, objects, call.run(f=_handing_out(results)))


@inspection
def _handing_out(results: list[Any]) -> Function:
    remaining = iter(results)
    return lambda _: next(remaining)
