"""The private parts of pandas: its compiled routines, and the few Python functions beside them.

A routine that this version lacks, or that has a parameter that is not known here, gets no rule.
Engines then refuse it by name.
"""

import contextlib
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._types import Function

# These hold arrays, make views of them or look at them. None computes a float that has a slope.
_PASSIVE = {
    "_libs.algos": """is_monotonic rank_1d rank_2d nancorr_spearman nancorr_kendall
        ensure_platform_int ensure_int8 ensure_int16 ensure_int32 ensure_int64 ensure_uint64""",
    "_libs.arrays": """NDArrayBacked.__new__ NDArrayBacked.__init__ NDArrayBacked.__len__
        NDArrayBacked._from_backing_data NDArrayBacked._simple_new""",
    "_libs.groupby": "group_rank group_idxmin_idxmax",
    "_libs.indexing": "NDFrameIndexerBase.__new__ NDFrameIndexerBase.__init__",
    "_libs.internals": """Block.__new__ Block.slice_block_rows BlockManager.__new__
        BlockManager._rebuild_blknos_and_blklocs BlockValuesRefs
        BlockValuesRefs.__new__ BlockValuesRefs.add_reference BlockValuesRefs.has_reference
        BlockValuesRefs.add_index_reference""",
    "_libs.lib": """all_nans array_equivalent_float array_equivalent_object
        first_non_numeric has_infs has_nans has_only_ints_or_nan infer_dtype is_all_arraylike
        is_bool is_bool_array is_bool_list is_complex is_decimal is_float is_float_array
        is_int_or_none is_integer is_integer_array is_integer_float_array is_interval is_iterator
        is_list_like is_np_dtype is_period is_pyarrow_array is_scalar is_string_array
        dicts_to_array fast_unique_multiple_list_gen""",
    "_libs.missing": """checknull is_matching_na is_numeric_na isnaobj isneginf_scalar
        isposinf_scalar""",
    "_libs.ops": "scalar_compare vec_compare",
    "_libs.window.aggregations": "roll_rank roll_nunique",
    "core.algorithms": "duplicated isin",
    "core.sorting": "lexsort_indexer",
}

_HOMES = {
    "_libs.algos": """axis_kurt axis_skew backfill_2d_inplace backfill_inplace diff_2d
        ensure_float64 ensure_object kth_smallest nancorr pad_2d_inplace pad_inplace
        scalar_fillna_2d_inplace scalar_fillna_inplace scalar_kurt scalar_skew take_""",
    "_libs.arrays": "NDArrayBacked",
    "_libs.groupby": "group_",
    "_libs.internals": "BlockManager",
    "_libs.lib": "fast_multiget item_from_zerodim map_infer maybe_convert_ to_object_array",
    "_libs.ops_dispatch": "maybe_dispatch_ufunc_to_dunder_op",
    "_libs.properties": "AxisProperty CachedProperty",
    "_libs.reshape": "unstack",
    "_libs.window.aggregations": "ewm roll_",
    "core.arrays.string_arrow": "ArrowStringArray",
    "core.computation.engines": "AbstractEngine PythonEngine",
    "core.computation.expressions": "_evaluate_ _where_",
    "core.dtypes.cast": "construct_1d_ convert_dtypes maybe_downcast_numeric np_can_hold_element",
    "core.nanops": "nanstd nanvar",
    "core.window.common": "zsqrt",
    "core.arrays.timedeltas": "sequence_to_td64ns",
    "core.tools.datetimes": "_to_datetime_with_unit",
    "errors": "LossySetitemError",
}


def _find(module: str, name: str) -> Any:
    with contextlib.suppress(ImportError, AttributeError):
        found = pkgutil.resolve_name(f"pandas.{module}:{name}")
        return getattr(found, "__func__", found)
    return None


def passive_routines() -> Iterator[Function]:
    """Give those that may be called as they are, whatever they are given."""
    for module, names in _PASSIVE.items():
        yield from filter(None, (_find(module, name) for name in names.split()))


def routine_named(name: str, parameters: str | None = None) -> Function | None:
    """Give a routine, if this version has it and it takes none but these parameters."""
    home = next(home for home, starts in _HOMES.items() if name.startswith((*starts.split(),)))
    routine: Function | None = _find(home, name)
    if routine is None or parameters is None:
        return routine
    with contextlib.suppress(ValueError):  # It was compiled without a signature.
        if inspect.signature(routine).parameters.keys() <= {*parameters.split()}:
            return routine
    return None


def routines_starting(prefix: str) -> list[str]:
    """Name a family of routines that has a member for each dtype."""
    with contextlib.suppress(ImportError):
        names = vars(importlib.import_module("pandas._libs.algos"))
        return [name for name in names if name.startswith(prefix)]
    return []


def cached_values(obj: Any) -> dict[str, Any] | None:
    """Give the dict in which an object keeps its cached properties, if it can have one."""
    if getattr(obj, "_cache", None) is None:
        with contextlib.suppress(AttributeError):
            object.__setattr__(obj, "_cache", {})
    return getattr(obj, "_cache", None)


def rearranged(name: str) -> Function:
    """Write in Python a method of the class that wraps a column's array, such as its ``copy``."""

    def method(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper._from_backing_data(getattr(wrapper._ndarray, name)(*args, **kwargs))

    return method


def joined(cls: Any, to_concat: Any, axis: int = 0) -> Any:
    """Likewise for its class method that concatenates."""
    arrays = [wrapper._ndarray for wrapper in to_concat]
    return to_concat[0]._from_backing_data(np.concatenate(arrays, axis))


def set_axis(descriptor: Any, table: Any, labels: Any) -> None:
    """Likewise for ``table.index = labels``."""
    table._set_axis(descriptor.axis, labels)


def columns_of(manager: Any, columns: slice, axes: list[Any]) -> Any:
    """Likewise for a slice of a table's columns, which unlike one of its rows may be a copy."""
    blocks = manager._slice_take_blocks_ax0(columns)
    return type(manager)(tuple(blocks), axes, verify_integrity=False)
