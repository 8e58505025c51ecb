"""Recurrent layers, which take whole sequences."""

from typing import Any

import numpy as np

from .._errors import name_layer, shape_error
from .._inputs import as_indices, range_beside
from .._module import Module
from .._types import Array
from ._recurrence import GatedRecurrence, LongShortTermMemory, PlainRecurrence, Recurrence


class _SequenceLayer(Recurrence):
    def __call__(
        self,
        x: Array,
        state: Any = None,
        *,
        return_state: bool = False,
        lengths: Any = None,
        reverse: bool = False,
    ) -> Any:
        """Map ``(batch, time, in)`` to the output of every step, ``(batch, time, hidden)``.

        Args:
            state: Where to start, as ``(batch, hidden)`` or ``(hidden,)``. None stands for zeros.
            return_state: Give ``(outputs, state)``, with the state after the last step.
            lengths: ``(batch,)``: how many steps of each sequence are real. The padding after them
                is never read, its outputs are zero, and the state is that after the last real step.
            reverse: Read each sequence from its last real step back. Outputs keep their places.
        """
        x = self._checked_input(x, "batch", "time", "features")
        if x.shape[1] == 0:
            raise shape_error(self, "at least one step of time", x)
        starts = self._unpack(state, x)
        steps = _Steps(self, x, lengths, reverse)
        if not return_state:
            return steps.arrange(self._outputs(steps.arrange(x), starts))
        scanned = self._scan(steps.arrange(x), starts)
        outputs = steps.arrange(scanned[0])
        ends = [steps.last(states, start) for states, start in zip(scanned, starts, strict=True)]
        return outputs, self._pack(ends)


class _Steps:
    """Which steps of a padded batch are real, and in which order they are read."""

    def __init__(self, layer: Module, x: Array, lengths: Any, reverse: bool) -> None:
        self._reverse, self._lengths = reverse, None
        if lengths is not None:
            batch, time, _ = x.shape
            self._lengths = as_indices(layer, lengths, "lengths", time + 1, x).astype(np.intp)
            if self._lengths.shape != (batch,):
                raise shape_error(layer, f"one length for each of {batch} sequences", self._lengths)
            self._rows, self._times = range_beside(batch, x), range_beside(time, x)

    def arrange(self, x: Array) -> Array:
        """Put the steps in reading order, or back again, with zeros for the padding."""
        if self._lengths is None:
            return x[:, ::-1] if self._reverse else x
        times, lengths = self._times, self._lengths[:, None]
        is_real = times < lengths
        if self._reverse:
            x = x[self._rows[:, None], np.where(is_real, lengths - 1 - times, times)]
        return np.where(is_real[:, :, None], x, 0)

    def last(self, states: Array, start: Array) -> Array:
        """Pick the state after each sequence's last real step, or its start if it has none."""
        if self._lengths is None:
            return np.copy(states[:, -1])
        return np.concatenate([start[:, None], states], axis=1)[self._rows, self._lengths]


class RNN(_SequenceLayer, PlainRecurrence):
    """Repeat ``h = activation(x[:, t] @ input_weight + h @ hidden_weight + bias)`` over time.

    ``init`` makes both weights, unless it is an array or ``hidden_init`` is given.

    Attributes:
        input_weight: ``(in, hidden)``.
        hidden_weight: ``(hidden, hidden)``.
        bias: ``(hidden,)``, or None with ``bias=False``.

    >>> RNN(3, 4)(np.ones((5, 7, 3), np.float32)).shape
    (5, 7, 4)
    """


class LSTM(_SequenceLayer, LongShortTermMemory):
    """A long short-term memory, called as an `RNN` is. Its state is a pair ``(h, c)``.

    The gates lie along the last axis in PyTorch's order: input, forget, cell, output.

    Attributes:
        input_weight: ``(in, 4 * hidden)``.
        hidden_weight: ``(hidden, 4 * hidden)``.
        bias: ``(4 * hidden,)``, or None with ``bias=False``. It is the sum of PyTorch's two.

    >>> outputs, (h, c) = LSTM(3, 4)(np.ones((5, 7, 3), np.float32), return_state=True)
    >>> outputs.shape, h.shape
    ((5, 7, 4), (5, 4))
    """


class GRU(_SequenceLayer, GatedRecurrence):
    """A gated recurrent unit in PyTorch's form, called as an `RNN` is.

    The gates lie along the last axis in the order reset, update, candidate.

    Attributes:
        input_weight: ``(in, 3 * hidden)``.
        hidden_weight: ``(hidden, 3 * hidden)``.
        bias: ``(3 * hidden,)``, or None with ``bias=False``.
        candidate_bias: ``(hidden,)``: the candidate's second bias, which the reset gate
            multiplies. It starts at zero, and is absent when ``bias`` is.

    >>> GRU(3, 4)(np.ones((2, 3, 3), np.float32), lengths=[3, 1]).any(axis=-1)
    array([[ True,  True,  True],
           [ True, False, False]])
    """


class Bidirectional(Module):
    """Run one recurrent layer forward and another backward, and join their outputs' features.

    It is called as they are. Its state is the pair of their states.

    >>> Bidirectional(GRU(3, 4), GRU(3, 4))(np.ones((5, 7, 3), np.float32)).shape
    (5, 7, 8)
    """

    def __init__(self, forward: _SequenceLayer, backward: _SequenceLayer) -> None:
        for layer in forward, backward:
            if not isinstance(layer, _SequenceLayer):
                raise TypeError(
                    f"Bidirectional needs two layers, each an RNN, LSTM or GRU, and got {layer!r}."
                )
        self.forward, self.backward = forward, backward

    def __call__(
        self, x: Array, state: Any = None, *, return_state: bool = False, lengths: Any = None
    ) -> Any:
        if state is not None and (not isinstance(state, tuple | list) or len(state) != 2):
            raise TypeError(
                f"{name_layer(self)} needs a pair of states, forward and backward, and got a "
                f"{type(state).__name__}. Pass the state that it returned."
            )
        first, last = (None, None) if state is None else state
        ahead = self.forward(x, first, return_state=return_state, lengths=lengths)
        behind = self.backward(x, last, return_state=return_state, lengths=lengths, reverse=True)
        if not return_state:
            return np.concatenate([ahead, behind], axis=-1)
        return np.concatenate([ahead[0], behind[0]], axis=-1), (ahead[1], behind[1])
