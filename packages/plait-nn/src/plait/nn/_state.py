"""A model's arrays by dotted path: copying them out, and loading them back."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from plait import devices, functors, rules
from plait.devices.extend import blocks_of, is_mapped
from plait.rules.engine import level_of, user_line

from ._errors import check_tree
from ._inputs import beside
from ._types import Array

Model = TypeVar("Model")


def state(model: Any, *, copy: bool = True) -> dict[str, Array]:
    """Copy a model's parameters and other arrays, such as running statistics, by dotted path.

    A tied array is listed once, under its first path. An absent bias is not listed. Inside a
    gradient call, the copies are differentiated. With ``copy=False``, the result may share the
    model's memory.

    >>> from plait import nn
    >>> list(state(nn.Chain(nn.Dense(2, 3, bias=False), nn.BatchNorm(3))))
    ['layers.0.weight', 'layers.1.scale', 'layers.1.bias', 'layers.1.running_mean',
     'layers.1.running_var']
    """
    check_tree(model)
    flat = functors.flatten(model)
    leaves = {names[0]: flat.leaves[at] for at, names in _saved(flat).items()}
    return {k: x if type(x) is np.ndarray and not copy else _copy_of(x) for k, x in leaves.items()}


def _copy_of(leaf: Any) -> Array:
    """Copy a leaf out of any wrapper, unless a gradient is being recorded through that."""
    return np.copy(leaf if level_of(leaf) else devices.unwrap(leaf))


def load_state(model: Model, state: Mapping[str, Any]) -> Model:
    """Copy arrays, named as by `state`, into a model in place, and return the model.

    Values take the dtype and device of the model's own. A tied array may stand under any of its
    paths. If anything is missing, extra or misshapen, a ValueError lists it and nothing is loaded.
    An array that is memory-mapped for reading is never held whole.

    >>> from plait import nn
    >>> load_state(nn.Dense(1, 1), {"weight": [[2.0]], "bias": [1.0]})([3])
    array([7.], dtype=float32)
    """
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state needs a dict of arrays, and got a {type(state).__name__}. Pass "
            "nn.state(other) to copy from another model, or use plait.train.load for a file."
        )
    check_tree(model)
    flat = functors.flatten(model)
    saved = _saved(flat)
    faults: list[str] = []
    writes = []
    for at, names in saved.items():
        try:
            value = _value_for(flat.leaves[at], names, state)
            writes.append((_writer(flat, at, value), value))
        except ValueError as fault:
            faults.append(f"{names[0]} {fault}")
    known = {name for names in saved.values() for name in names}
    absent = {str(path) for path, leaf in functors.fleaves_with_path(model) if leaf is None}
    for name in state:
        if name in absent:
            faults.append(f"{name} is given, but is absent from the model, as with bias=False")
        elif name not in known:
            faults.append(f"{name} is not in the model")
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise ValueError(f"The state does not fit the model, so nothing was loaded:{listed}")
    devices.extend.uninterrupted(lambda: [write(value) for write, value in writes])
    return model


def _saved(flat: functors.Flattened) -> dict[int, list[str]]:
    """Map the index of each leaf that belongs in a state to all of its names."""
    trainable = set(flat.trainable)
    saved: dict[int, list[str]] = {}
    owners: dict[str, int] = {}
    for at, (leaf, paths) in enumerate(zip(flat.leaves, flat.all_paths(), strict=True)):
        if functors.is_array(leaf) or at in trainable:
            saved[at] = [str(path) for path in paths]
            for name in saved[at]:
                if owners.setdefault(name, at) != at:
                    raise ValueError(f"Two arrays both have the path {name}. Rename one's key.")
    return saved


def _value_for(leaf: Any, names: list[str], state: Mapping[str, Any]) -> Array:
    """Give what the state holds for a leaf, ready to be written, or say what is wrong.

    It is a copy, since an earlier write could change the original, unless that lies in a file.
    """
    given = [_as_array(state[name]) for name in names if state.get(name) is not None]
    if not given:
        raise ValueError("is missing")
    target, value = _as_array(leaf), given[0]
    if value.shape != target.shape:
        raise ValueError(f"has shape {target.shape}, but is given {value.shape}")
    if not np.can_cast(value.dtype, target.dtype, "same_kind"):
        raise ValueError(f"is {target.dtype}, but is given {value.dtype}")
    if not all(_are_equal(value, other) for other in given[1:]):
        raise ValueError(f"is tied to {', '.join(names[1:])}, but they are given different values")
    is_plain = type(devices.unwrap(leaf)) is np.ndarray and type(value) in (np.ndarray, np.memmap)
    if not (is_plain and target.flags.writeable and is_mapped(value)):
        return _converted(beside(value, target), target.dtype)
    if value.dtype != target.dtype:
        for block in blocks_of(value):
            _converted(value[block], target.dtype)
    return value


def _are_equal(value: Array, other: Array) -> bool:
    if not is_mapped(value) or value.shape != other.shape:
        return np.array_equal(value, other, equal_nan=True)
    return all(np.array_equal(value[at], other[at], equal_nan=True) for at in blocks_of(value))


def _converted(value: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore"):
        converted = value.astype(dtype)
    if value.dtype != dtype and _has_overflowed(value, converted):
        raise ValueError(f"is {dtype}, which cannot hold the values that it is given")
    return converted


def _has_overflowed(value: Array, converted: Array) -> bool:
    if converted.dtype.kind in "iu":
        return bool(np.any(converted != value))
    return bool(np.any(np.isinf(converted) & np.isfinite(value)))


def _writer(flat: functors.Flattened, at: int, value: Array) -> Callable[[Array], None]:
    leaf = flat.leaves[at]
    plain = devices.unwrap(leaf)
    if functors.is_array(plain):
        if not getattr(plain.flags, "writeable", True):
            if np.array_equal(plain, value, equal_nan=True):  # A constant, such as a mask.
                return lambda _: None
            raise ValueError("is read-only")
        if hasattr(plain, "iloc"):  # A pandas series, to which NumPy cannot copy.
            return functools.partial(plain.iloc.__setitem__, slice(None))
        return functools.partial(_stream if is_mapped(value) else np.copyto, plain)
    setter = flat.setter(at)
    if setter is None:
        raise ValueError("is a number in a tuple or frozen class. Make it an array")
    return lambda value: setter(devices.rewrap(leaf, type(plain)(value.item())))


def _stream(target: Array, value: Array) -> None:
    for block in blocks_of(value):
        target[block] = value[block]


def _as_array(value: Any) -> Array:
    if level_of(value):
        raise rules.GradientError(
            f"{user_line()} calls load_state with values that need a gradient, which copying them "
            "in place would lose. Load before the gradient call, or assign to the layer's "
            "attributes."
        )
    value = devices.unwrap(value)
    return value if functors.is_array(value) else np.asarray(value)
