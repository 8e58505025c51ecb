"""Differentiating a large table through the rows that are read from it.

The engine never sees the table. It differentiates a small array of zeros, in which each id is given
a place when it is first read, and a read adds the zeros at its places to the table's rows. Reading
an id again finds the same place, so an engine may run any part of the loss as often as it likes.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from plait import optimisers, rules

_SPARE = 256


class Reads:
    """The rows that one gradient call has read from a table.

    Attributes:
        room: The number of places.
        count: The number of distinct rows read. If it is more than ``room``, the gradient is wrong.
        needs_whole: Whether the table was used in some way other than ``table[ids]``.
    """

    def __init__(self, table: Any, room: int) -> None:
        self.table, self.room = table, min(room, len(table))
        self.count, self.needs_whole = 0, False
        self._places = np.zeros(len(table), np.int32)  # They count from 1, so 0 means unread.
        self._ids = [np.empty(0, np.intp)]

    def zeros(self) -> Any:
        """The array to differentiate."""
        return np.zeros((self.room, *self.table.shape[1:]), self.table.dtype)

    def ample_room(self) -> int:
        """Room enough that a later call will seldom run out, and have to be made again."""
        return self.count + self.count // 4 + _SPARE

    def places(self, ids: Any) -> Any:
        """Give the place of each id, making places for those that are new."""
        new = ids[self._places[ids] == 0] % len(self.table)
        order = np.arange(len(new))
        self._places[new] = order
        new = new[self._places[new] == order]  # One of each.
        self._places[new] = self.count + 1 + order[: len(new)]
        self._ids.append(new)
        self.count += len(new)
        return np.minimum(self._places[ids], self.room, dtype=np.intp) - 1

    def gradient(self, of_zeros: Any) -> optimisers.Rows:
        """The table's gradient, from that of `zeros`."""
        ids = np.concatenate(self._ids)
        return optimisers.Rows(ids, of_zeros[: self.count], len(self.table))


@rules.non_differentiable
def _read(reads: Reads, index: Any) -> tuple[Any, Any]:
    """Give some rows of the table, and their places."""
    ids = np.asarray(index) if isinstance(index, int | list | np.integer | np.ndarray) else None
    if ids is None or ids.dtype.kind not in "iu":
        _refuse(reads)
    ids = ids.astype(np.intp, copy=False)
    return reads.table.take(ids, axis=0), reads.places(ids)


@rules.non_differentiable
def _refuse(reads: Reads) -> NoReturn:
    reads.needs_whole = True
    raise TypeError("A table with a sparse optimiser is used other than as table[ids].")


class Table(NDArrayOperatorsMixin):
    """What the loss gets in place of a table. Any use but ``table[ids]`` abandons the call.

    Trees take it for an array, so that a penalty on all of a model's parameters cannot miss it.
    """

    __slots__ = ("_reads", "_zeros", "device", "dtype", "ndim", "shape", "size")
    __plait_rows__ = True  # It tells layers to index it.

    def __init__(self, reads: Reads, zeros: Any) -> None:
        self._reads, self._zeros = reads, zeros
        table = reads.table
        self.shape, self.dtype, self.ndim = table.shape, table.dtype, table.ndim
        self.size, self.device = table.size, table.device

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a penalty which looks for arrays with ``isinstance`` does not miss it."""
        return np.ndarray

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        rows, places = _read(self._reads, index)
        return rows + self._zeros[places]

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            _refuse(self._reads)
        raise AttributeError(name)

    def _abandon(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(self._reads)

    __array__ = __array_function__ = __array_ufunc__ = __iter__ = __setitem__ = _abandon
    __reduce_ex__ = _abandon  # A deep copy would give out places that the original does not know.
