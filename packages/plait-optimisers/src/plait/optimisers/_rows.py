"""The gradient of a table of which few rows were read."""

import numbers
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from plait import functors

from ._rule import Array

_NO_WRITES = "Rows cannot be written to. Change its values, or make it whole with np.asarray."
_WRITERS = np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal


class Rows(NDArrayOperatorsMixin):
    """An array that stores only its nonzero rows. NumPy's functions treat it as the full array.

    Attributes:
        ids: The numbers of those rows, each once.
        values: The rows, in the same order.

    >>> gradient = Rows([2], [[1.0, 2.0]], count=3)
    >>> (2 * gradient).values, np.sum(gradient, axis=1)
    (array([[2., 4.]]), array([0., 0., 3.]))
    """

    def __init__(self, ids: Array, values: Array, count: int) -> None:
        self.ids, self.values = np.asarray(ids), np.asarray(values)
        self._count = count
        if self.ids.dtype.kind not in "iu" or self.ids.shape != self.values.shape[:1]:
            raise ValueError(
                f"Rows needs one integer id for each row, and got {self.ids.dtype} ids of shape "
                f"{self.ids.shape} for values of shape {self.values.shape}."
            )
        ordered = np.sort(self.ids)
        is_outside = ordered.size and (ordered[0] < 0 or ordered[-1] >= count)
        if is_outside or np.any(ordered[1:] == ordered[:-1]):
            raise ValueError(f"Rows needs distinct ids from 0 to {count - 1}. Add up repeats.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the full array."""
        return (self._count, *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self.ids)} rows of an array of shape {self.shape} and dtype {self.dtype}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"Rows has no attribute {name!r}.")
        return getattr(self[...], name)

    def __getitem__(self, index: Any) -> Array:
        array = np.asarray(self)
        array.flags.writeable = False  # A write to this copy would be lost.
        return array[index]

    def __setitem__(self, index: Any, values: Array) -> None:
        raise TypeError(_NO_WRITES)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("The whole array of some Rows is always a copy.")
        array = np.zeros(self.shape, dtype or self.dtype)
        array[self.ids] = self.values
        return array

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(x, Rows) for x in written):
            raise TypeError(_NO_WRITES)
        is_scaling = all(x is self or isinstance(x, numbers.Real) for x in inputs)
        if is_scaling and method == "__call__" and ufunc.nout == 1 and not options:
            zero = np.zeros((), self.dtype)
            if ufunc(*[zero if x is self else x for x in inputs]) == 0:
                values = ufunc(*[self.values if x is self else x for x in inputs])
                return Rows(self.ids, values, self.shape[0])
        return getattr(ufunc, method)(*map(whole, inputs), **functors.fmap(whole, options))

    def __array_function__(self, f: Any, types: Any, args: Any, options: Any) -> Any:
        if isinstance(options.get("out"), Rows) or (f in _WRITERS and args[0] is self):
            raise TypeError(_NO_WRITES)
        return f(*functors.fmap(whole, args), **functors.fmap(whole, options))


def whole(gradient: Any) -> Any:
    """Give `Rows` as an array, and anything else as it is."""
    return np.asarray(gradient) if isinstance(gradient, Rows) else gradient
