"""Masked arrays. One that needs a gradient is a view of plain data that does.

``np.ma`` is Python that works on the data and the mask apart, so it is derived like any library.
That leaves the compiled functions, which compute on the data alone and then choose a mask.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._record import _calls
from .._record._arguments import subclass_error
from .._record._values import NUMERIC, is_masked, unmasked


def find_masked(values: Iterable[Any]) -> Any:
    """Give the first masked array among some values or in their lists, or None."""
    for value in values:
        if type(value) in (list, tuple) and not NUMERIC.issuperset(map(type, value)):
            value = find_masked(value)
        if is_masked(value):
            return value
    return None


def call_on_data(f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Make a call twice: on copies, to learn the mask of its result, and then on the data."""
    originals: dict[int, Any] = {}
    copies = []  # While a copy lives, no other value can take its identity.

    def copied(x: Any) -> Any:
        if not isinstance(x, np.ndarray) or x is np.ma.masked:
            return x
        if id(x) not in originals:
            copies.append(x.copy("K"))
            originals[id(x)], originals[id(copies[-1])] = copies[-1], x
        return originals[id(x)]

    expected = f(*_each(copied, args), **_each(copied, kwargs))
    with np.errstate(all="ignore"):  # The first call has given any warning that is due.
        result = _calls.call(f, *_each(unmasked, args), **_each(unmasked, kwargs))
    if id(expected) in originals:  # It is an argument, such as ``out``.
        return _with_mask_of(expected, originals[id(expected)])
    if not _agree(result, expected):
        raise subclass_error(find_masked([*args, *kwargs.values()]))
    return _masked_like(expected, result)


def _each(change: Callable[[Any], Any], values: Any) -> Any:
    if type(values) is dict:
        return {name: _each(change, value) for name, value in values.items()}
    if type(values) in (list, tuple):
        return type(values)(_each(change, value) for value in values)
    return change(values)


def _agree(result: Any, expected: Any) -> bool:
    """Tell whether the data alone gave the same values, wherever those are not masked."""
    if isinstance(expected, list | tuple):
        return all(map(_agree, result, expected))
    if np.asarray(expected).dtype.kind not in "fc":
        return True
    if np.shape(result) != np.shape(expected):
        return False
    is_close = np.isclose(result, unmasked(expected), rtol=1e-9, atol=0, equal_nan=True)
    return bool(np.all(is_close | np.ma.getmaskarray(expected)))


def _masked_like(expected: Any, result: Any) -> Any:
    if type(expected) in (list, tuple):
        return type(expected)(map(_masked_like, expected, result))
    if not is_masked(expected):
        return result
    if expected is np.ma.masked or expected.dtype.kind not in "fc":
        return expected
    data = _calls.call(np.asarray, result)
    if not np.array_equal(data, unmasked(expected), equal_nan=True):  # Outside a ufunc's domain.
        data = _calls.call(np.where, np.ma.getmaskarray(expected), unmasked(expected), data)
    masked = data.view(np.ma.MaskedArray)
    vars(masked).update(vars(expected))
    return masked


def _with_mask_of(copy: Any, original: Any) -> Any:
    if is_masked(copy) and not np.array_equal(copy.mask, original.mask):
        original.mask = copy.mask
    return original
