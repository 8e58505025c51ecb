"""Compiled functions written again in Python, to be derived when they are given active values."""

import functools
import operator
import statistics
from typing import Any

import numpy as np


def total(items: list[Any], start: Any) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: list[Any], start: Any) -> Any:
    for item in items:
        start = start * item
    return start


def sum_of_products(left: Any, right: Any, /) -> Any:
    return sum([a * b for a, b in zip(left, right, strict=True)])


def logarithm(log: Any, x: Any, base: Any) -> Any:
    return log(x) / log(base)


def combined(real: Any = 0.0, imag: Any = 0.0) -> Any:
    return real + imag * 1j


def item(array: Any, *index: Any) -> Any:
    if not index and array.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    element = array[index] if len(index) > 1 else np.ravel(array)[index or 0]
    return _as_python(element, array.dtype.kind)


def to_list(array: Any) -> Any:
    if array.ndim > 1:
        return [to_list(row) for row in array]
    kind = array.dtype.kind
    return [_as_python(x, kind) for x in array] if array.ndim else _as_python(array[()], kind)


def _as_python(element: Any, kind: str) -> Any:
    if kind == "O":
        return element
    return complex(element) if kind == "c" else float(element)


def copy(array: Any, memo: Any = None) -> Any:
    return array.copy("K")


def as_array(array: Any, dtype: Any = None, *, copy: Any = None) -> Any:
    return np.asarray(array, dtype, copy=copy)


def from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ValueError(
            f"iterator too short: Expected {count} but iterator had only {len(items)} items."
        )
    return np.array(items, np.dtype(dtype).base)


def vectorized(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For ``np.vectorize``, which would go through an array of objects."""
    given: dict[Any, Any] = dict(enumerate(args))
    given.update(kwargs)
    names = [name for name in given if name not in wrapper.excluded]
    arrays = np.broadcast_arrays(*[given[name] for name in names])
    shape = arrays[0].shape

    def evaluate(items: list[Any]) -> Any:
        given.update(zip(names, items, strict=True))
        keywords = {name: given[name] for name in kwargs}
        return wrapper.pyfunc(*[given[at] for at in range(len(args))], **keywords)

    # NumPy finds the dtypes by a call on its own scalars, which it repeats unless told to cache.
    places = list(np.ndindex(shape))
    probes = [] if wrapper.otypes else [evaluate([array[places[0]] for array in arrays])]
    results = list(probes) if wrapper.cache else []
    results += [evaluate([array[at].item() for array in arrays]) for at in places[len(results) :]]
    first = (probes or results)[0]
    is_tuple = isinstance(first, tuple)
    columns = list(zip(*results, strict=True)) if is_tuple else [results]
    dtypes = wrapper.otypes or [np.result_type(x) for x in (first if is_tuple else [first])]
    outputs = [np.array(c, dtype).reshape(shape) for c, dtype in zip(columns, dtypes, strict=True)]
    return tuple(outputs) if is_tuple else outputs[0]


def get_items(keys: tuple[Any, ...], obj: Any) -> Any:
    return obj[keys[0]] if len(keys) == 1 else tuple([obj[key] for key in keys])


def get_attributes(paths: tuple[str, ...], obj: Any) -> Any:
    found = []
    for path in paths:
        value = obj
        for name in path.split("."):
            value = getattr(value, name)
        found.append(value)
    return found[0] if len(paths) == 1 else tuple(found)


def call_method(positional: list[Any], kwargs: Any, obj: Any) -> Any:
    name, *args = positional
    return getattr(obj, name)(*args, **kwargs)


class _Compared:
    """Sorts as a function of two values says."""

    def __init__(self, compare: Any, obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def __lt__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) < 0

    def __le__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) <= 0

    def __gt__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) > 0

    def __ge__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) >= 0

    def __eq__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) == 0


def comparison_key(mycmp: Any) -> Any:
    return functools.partial(_Compared, mycmp)


def set_default(mapping: Any, key: Any, default: Any = None) -> Any:
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


def copy_of_mapping(mapping: Any) -> Any:
    copy = type(mapping)()
    for key in mapping:
        copy[key] = mapping[key]
    return copy


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    func = func or operator.add
    items = iter(iterable)
    for first in items if initial is None else [initial]:
        running = first
        yield running
        for item in items:
            running = func(running, item)
            yield running


def count(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


def mean(data: Any) -> Any:
    """For ``statistics.mean``, which would go through exact fractions. So would the rest."""
    values = list(data)
    return sum(values) / len(values)


def harmonic_mean(data: Any, weights: Any = None) -> Any:
    values = list(data)
    if min(values) < 0:
        raise statistics.StatisticsError("harmonic mean does not support negative values")
    if min(values) == 0:
        return 0
    weights = [1] * len(values) if weights is None else list(weights)
    return sum(weights) / sum([w / value for w, value in zip(weights, values, strict=True)])


def variance(data: Any, xbar: Any = None, *, lost: int = 1) -> Any:
    values = list(data)
    centre = mean(values) if xbar is None else xbar
    return sum([(value - centre) ** 2 for value in values]) / (len(values) - lost)


def pvariance(data: Any, mu: Any = None) -> Any:
    return variance(data, mu, lost=0)


def stdev(data: Any, xbar: Any = None) -> Any:
    return variance(data, xbar) ** 0.5


def pstdev(data: Any, mu: Any = None) -> Any:
    return pvariance(data, mu) ** 0.5
