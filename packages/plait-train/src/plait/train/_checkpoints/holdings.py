"""The arrays that a model holds beyond its `nn.state`: in masks, frames and plain objects."""

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.frames import columns_of, is_pandas, number_dtype
from plait.functors.origins import is_standard

from .._members import CONTAINERS, members


@dataclass(frozen=True)
class Holding:
    """An array, and what puts a saved one in its place.

    Attributes:
        write: None if the array cannot be replaced, and so must be equal already.
        is_private: Whether it may be a cache, which need not fit the one that was saved.
    """

    array: Any
    write: Callable[[Any], object] | None = None
    is_private: bool = False


def holdings_of(model: Any) -> dict[str, Holding]:
    """Find them, by dotted path."""
    flat = functors.flatten(model)
    trainable = set(flat.trainable)
    seen = {id(part): part for part in functors.fcollect(model)}
    found: dict[str, Holding] = {}
    for at, (path, leaf) in enumerate(zip(flat.paths(), flat.leaves, strict=True)):
        if isinstance(leaf, np.inexact) and at not in trainable:
            found[str(path)] = _scalar(leaf, flat.setter(at))
        elif functors.is_array(leaf):
            found.update(_beside_values(path, leaf))
        else:
            found.update(_inside(path, leaf, seen))
    return found


def plan_writes(holdings: dict[str, Holding], saved: dict[str, Any]) -> list[Callable[[], object]]:
    """Give the writes that load saved holdings, or raise a ValueError that lists what is wrong."""
    writes: list[Callable[[], object]] = []
    extra = [name for name in saved.keys() - holdings.keys() if not _is_private(name.split("."))]
    faults = [f"{name} is not in the model" for name in extra]
    for name, holding in holdings.items():
        ours, theirs = devices.cpu(holding.array), saved.get(name)
        if theirs is not None and np.array_equal(ours, theirs, equal_nan=True):
            continue
        if theirs is None:
            fault = "is missing"
        elif holding.write is None:
            fault = "is not as it was saved, and cannot be replaced. Build the model with the same"
        elif ours.shape != theirs.shape or not np.can_cast(theirs.dtype, ours.dtype, "same_kind"):
            fault = f"is {ours.dtype}{ours.shape}, but is given {theirs.dtype}{theirs.shape}"
        else:
            writes.append(functools.partial(holding.write, theirs.astype(ours.dtype)))
            continue
        if not holding.is_private:
            faults.append(f"{name} {fault}")
    if faults:
        listed = "".join(f"\n  {fault}" for fault in sorted(faults))
        raise ValueError(f"The state does not fit the model, so nothing was loaded:{listed}")
    return writes


def _inside(
    path: functors.KeyPath, leaf: Any, seen: dict[int, Any]
) -> Iterator[tuple[str, Holding]]:
    stack = [(path, leaf)]
    while stack:
        place, value = stack.pop()
        is_private = _is_private(place[len(path) :])
        if is_pandas(value):
            yield from _table(place, value)
        elif functors.is_sparse(value):
            yield from _sparse(place, value)
        elif isinstance(value, np.ndarray) or _is_on_a_device(value):
            if value.dtype.kind in "biufc" or functors.is_bfloat16(value.dtype):
                yield str(place), Holding(value, _writer(value), is_private)
                yield from _beside_values(place, value)
        elif _may_hold_arrays(value):
            for key, member in members(value).items():
                if id(member) not in seen:
                    seen[id(member)] = member
                    stack.append((functors.KeyPath(*place, key), member))


def _is_on_a_device(value: Any) -> bool:
    return functors.is_array(value) and devices.device_of(value) != "cpu"


def _may_hold_arrays(value: Any) -> bool:
    """Code is not saved, and Python's own objects, such as loggers, lead all over the program."""
    if isinstance(value, type | ModuleType):
        return False
    return isinstance(value, CONTAINERS) or not is_standard(type(value).__module__)


def _is_private(keys: Any) -> bool:
    return any(str(key).startswith("_") for key in keys)


def _writer(array: Any) -> Callable[[Any], None] | None:
    def write(saved: Any) -> None:
        np.copyto(array, devices.to(saved, devices.device_of(array)))

    return write if getattr(array.flags, "writeable", True) else None


def _scalar(leaf: Any, setter: Callable[[Any], None] | None) -> Holding:
    return Holding(np.array(leaf), setter and (lambda saved: setter(saved[()])))


def _beside_values(path: functors.KeyPath, array: Any) -> Iterator[tuple[str, Holding]]:
    """What is lost when an array is copied to a plain one."""
    if isinstance(array, np.ma.MaskedArray):
        yield f"{path}.mask", Holding(np.ma.getmaskarray(array), functools.partial(_mask, array))
    elif is_pandas(array) and hasattr(array, "iloc"):
        yield f"{path}.index", _text(array.index)


def _mask(array: Any, saved: Any) -> None:
    is_hard = array.hardmask
    array.unshare_mask().soften_mask().mask = saved
    if is_hard:
        array.harden_mask()


def _sparse(path: functors.KeyPath, matrix: Any) -> Iterator[tuple[str, Holding]]:
    entries = matrix.tocoo()
    is_in_order = matrix.format in ("csr", "csc", "coo")
    yield f"{path}.coords", Holding(np.stack(entries.coords))
    yield f"{path}.data", Holding(entries.data, _writer(matrix.data) if is_in_order else None)


def _table(path: functors.KeyPath, table: Any) -> Iterator[tuple[str, Holding]]:
    if hasattr(table, "iloc"):
        yield f"{path}.index", _text(table.index)
    if is_frame := hasattr(table, "columns"):
        yield f"{path}.columns", _text(table.columns)
    for at, column in enumerate(columns_of(table)):
        dtype = number_dtype(column)
        if dtype is None or column.dtype.kind == "O":
            yield f"{path}.{at}", _text(column)
            continue
        values = column.to_numpy(dtype, na_value=0) if _is_nullable(column) else np.asarray(column)
        if _is_nullable(column):
            values = np.stack([values, column.isna().to_numpy(dtype)])
        write = functools.partial(_set_column, table, at, column) if is_frame else None
        yield f"{path}.{at}", Holding(values, write)


def _is_nullable(column: Any) -> bool:
    return hasattr(column.dtype, "numpy_dtype")


def _set_column(frame: Any, at: int, like: Any, saved: Any) -> None:
    values, is_missing = saved if _is_nullable(like) else (saved, None)
    column = type(like)(values, dtype=like.dtype).array
    if is_missing is not None:
        column[is_missing.astype(bool)] = None
    frame.isetitem(at, column)


def _text(values: Any) -> Holding:
    return Holding(np.frombuffer(json.dumps([*map(str, values.tolist())]).encode(), np.uint8))
