"""Recurrent cells, which take one step at a time."""

from typing import Any

from .._types import Array
from ._recurrence import GatedRecurrence, LongShortTermMemory, PlainRecurrence, Recurrence


class _Cell(Recurrence):
    def __call__(self, x: Array, state: Any = None) -> Any:
        """Take one step on ``(batch, in)``, and give the new state. None stands for zeros."""
        x = self._checked_input(x, "batch", "features")
        return self._pack([part[:, 0] for part in self._scan(x[:, None], self._unpack(state, x))])


class RNNCell(_Cell, PlainRecurrence):
    """One step of an `RNN`, with the same parameters: ``h = cell(x, h)``.

    >>> import numpy as np
    >>> RNNCell(3, 4)(np.ones((5, 3), np.float32)).shape
    (5, 4)
    """


class LSTMCell(_Cell, LongShortTermMemory):
    """One step of an `LSTM`, with the same parameters: ``h, c = cell(x, (h, c))``.

    >>> import numpy as np
    >>> h, c = LSTMCell(3, 4)(np.ones((5, 3), np.float32))
    >>> h.shape, c.shape
    ((5, 4), (5, 4))
    """


class GRUCell(_Cell, GatedRecurrence):
    """One step of a `GRU`, with the same parameters: ``h = cell(x, h)``.

    >>> import numpy as np
    >>> GRUCell(3, 4)(np.ones((5, 3), np.float32)).shape
    (5, 4)
    """
