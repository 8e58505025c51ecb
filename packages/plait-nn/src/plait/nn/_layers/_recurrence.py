"""The three kinds of recurrence, which cells and sequence layers share."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from plait import rules

from .._activations._fused import fused_name, tanh
from .._errors import name_layer, shape_error
from .._inputs import as_features, as_input, as_parameter
from .._module import Module
from .._ops._dense import dense
from .._ops._recurrent import gru, lstm, lstm_outputs, rnn
from .._types import Activation, Array, Seed
from ..init import glorot_uniform
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes


class Recurrence(Module):
    """The parameters and the state of a recurrence. Cells and sequence layers both build on it."""

    _GATES: ClassVar[int] = 1
    _STATES: ClassVar[int] = 1

    def __init__(
        self,
        in_features: int,
        hidden: int,
        *,
        bias: Bias = True,
        init: Init = glorot_uniform,
        hidden_init: Init | None = None,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, in_features=in_features, hidden=hidden)
        if hidden_init is None:
            hidden_init = init if callable(init) else glorot_uniform
        make, width = ParameterMaker(self, rng, dtype), self._GATES * hidden
        self.input_weight = make.weight(init, (in_features, width), "input_weight")
        self.hidden_weight = make.weight(hidden_init, (hidden, width), "hidden_weight")
        self.bias = make.bias(bias, (width,))
        self._add_parameters()

    def _add_parameters(self) -> None:
        """Make any parameters that only this kind of recurrence has."""

    def _scan(self, x: Array, states: list[Array]) -> list[Array]:
        """Run ``(batch, time, in)`` from starting states, and give each state after every step."""
        raise NotImplementedError

    def _outputs(self, x: Array, states: list[Array]) -> Array:
        """Give only the first result of `_scan`."""
        return self._scan(x, states)[0]

    def _parameters_for(self, x: Array) -> tuple[Array, Array, Array | None]:
        """Give both weights and the bias, all in the dtype of the checked input."""
        return self.input_weight, as_parameter(self.hidden_weight, x), as_parameter(self.bias, x)

    def _checked_input(self, x: Array, *axes: str) -> Array:
        x = as_features(self, x, self.input_weight, self.input_weight.shape[0])
        if x.ndim != len(axes):
            raise shape_error(self, f"{len(axes)} axes, ({', '.join(axes)})", x)
        return x

    def _unpack(self, state: Any, x: Array) -> list[Array]:
        """Give the parts of a caller's state, each ``(batch, hidden)``. None stands for zeros."""
        weight, shape = self.input_weight, (x.shape[0], self.hidden_weight.shape[0])
        if state is None:
            return [_constant_zeros(weight, shape, x.dtype)] * self._STATES
        if self._STATES == 1:
            state = [state]
        elif not isinstance(state, tuple | list) or len(state) != self._STATES:
            raise TypeError(
                f"{name_layer(self)} needs its state as a pair (h, c), and got a "
                f"{type(state).__name__}. Pass the state that it returned."
            )
        parts = []
        for given in state:
            part = as_input(self, given, weight)
            if part.shape not in (shape, shape[1:]):
                raise shape_error(self, f"a state of shape {shape} or {shape[1:]}", part)
            parts.append(part if part.shape == shape else np.broadcast_to(part, shape))
        return parts

    def _pack(self, parts: list[Array]) -> Any:
        return parts[0] if self._STATES == 1 else tuple(parts)

    def _settings(self) -> dict[str, Any]:
        return {"in_features": self.input_weight.shape[0], "hidden": self.hidden_weight.shape[0]}


@rules.non_differentiable
def _constant_zeros(like: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return np.zeros_like(like, dtype, shape=shape, order="C")


class PlainRecurrence(Recurrence):
    def __init__(
        self,
        in_features: int,
        hidden: int,
        activation: Activation = tanh,
        *,
        bias: Bias = True,
        init: Init = glorot_uniform,
        hidden_init: Init | None = None,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_layer(self, "activation", activation)
        super().__init__(
            in_features, hidden, bias=bias, init=init, hidden_init=hidden_init, rng=rng, dtype=dtype
        )
        self.activation = activation

    def _scan(self, x: Array, states: list[Array]) -> list[Array]:
        (h,), name = states, fused_name(self.activation)
        input_weight, hidden_weight, bias = self._parameters_for(x)
        if name in ("tanh", "relu", "sigmoid"):
            return [rnn(x, h, input_weight, hidden_weight, bias, name)]
        driven, hs = dense(x, input_weight, bias, "identity"), []
        for t in range(x.shape[1]):
            h = self.activation(driven[:, t] + dense(h, hidden_weight, None, "identity"))
            hs.append(h)
        return [np.stack(hs, axis=1)]


class LongShortTermMemory(Recurrence):
    _GATES = 4
    _STATES = 2

    def _scan(self, x: Array, states: list[Array]) -> list[Array]:
        h, c = states
        return list(lstm(x, h, c, *self._parameters_for(x)))

    def _outputs(self, x: Array, states: list[Array]) -> Array:
        h, c = states
        return lstm_outputs(x, h, c, *self._parameters_for(x))


class GatedRecurrence(Recurrence):
    _GATES = 3

    def _add_parameters(self) -> None:
        self.candidate_bias = None if self.bias is None else np.zeros_like(self.hidden_weight[:, 0])

    def _scan(self, x: Array, states: list[Array]) -> list[Array]:
        (h,) = states
        return [gru(x, h, *self._parameters_for(x), as_parameter(self.candidate_bias, x))]
