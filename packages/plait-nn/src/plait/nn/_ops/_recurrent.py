"""Recurrences over whole sequences."""

import numpy as np

from plait import rules

from .._kernels import _recurrent as kernels
from .._kernels._dense import bias_activation_gradient, dense_input_gradient, dense_weight_gradient
from .._types import Array, Cotangents, Pullback


@rules.primitive
def rnn(
    x: Array, h: Array, input_weight: Array, hidden_weight: Array, bias: Array, activation: str
) -> Array:
    """Give the states of a plain recurrent network after each step."""
    return kernels.rnn(x, h, input_weight, hidden_weight, bias, activation)


@rules.rrule(rnn)
def rnn_rule(
    x: Array, h: Array, input_weight: Array, hidden_weight: Array, bias: Array, activation: str
) -> tuple[Array, Pullback]:
    hs = kernels.rnn(x, h, input_weight, hidden_weight, bias, activation)

    def pullback(dhs: Array) -> Cotangents:
        dz, dh = kernels.rnn_gradient(dhs, hidden_weight, hs, activation)
        return (
            lambda: dense_input_gradient(dz, input_weight),
            dh,
            *_parameter_cotangents(dz, dz, x, h, hs),
            None,
        )

    return hs, pullback


@rules.primitive
def lstm(
    x: Array, h: Array, c: Array, input_weight: Array, hidden_weight: Array, bias: Array
) -> tuple[Array, Array]:
    """Give the states ``(hs, cs)`` of a long short-term memory after each step."""
    return kernels.lstm(x, h, c, input_weight, hidden_weight, bias, False)[:2]


@rules.rrule(lstm)
def lstm_rule(
    x: Array, h: Array, c: Array, input_weight: Array, hidden_weight: Array, bias: Array
) -> tuple[tuple[Array, Array], Pullback]:
    hs, cs, gates = kernels.lstm(x, h, c, input_weight, hidden_weight, bias, True)

    def pullback(cotangents: tuple[Array, Array]) -> Cotangents:
        dhs, dcs = cotangents
        dhs = np.zeros_like(hs) if dhs is None else dhs
        dz, dh, dc = kernels.lstm_gradient(dhs, dcs, c, hidden_weight, cs, gates)
        return (
            lambda: dense_input_gradient(dz, input_weight),
            dh,
            dc,
            *_parameter_cotangents(dz, dz, x, h, hs),
        )

    return (hs, cs), pullback


@rules.primitive
def lstm_outputs(
    x: Array, h: Array, c: Array, input_weight: Array, hidden_weight: Array, bias: Array
) -> Array:
    """Give only the ``hs`` of `lstm`, so that no engine makes a cotangent of zeros for ``cs``."""
    return lstm(x, h, c, input_weight, hidden_weight, bias)[0]


@rules.rrule(lstm_outputs)
def lstm_outputs_rule(
    x: Array, h: Array, c: Array, input_weight: Array, hidden_weight: Array, bias: Array
) -> tuple[Array, Pullback]:
    (hs, _), pullback = lstm_rule(x, h, c, input_weight, hidden_weight, bias)
    return hs, lambda dhs: pullback((dhs, None))


@rules.primitive
def gru(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array,
    candidate_bias: Array,
) -> Array:
    """Give the states of a gated recurrent unit after each step."""
    return kernels.gru(x, h, input_weight, hidden_weight, bias, candidate_bias, False)[0]


@rules.rrule(gru)
def gru_rule(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array,
    candidate_bias: Array,
) -> tuple[Array, Pullback]:
    hs, gates = kernels.gru(x, h, input_weight, hidden_weight, bias, candidate_bias, True)

    def pullback(dhs: Array) -> Cotangents:
        da, db, dh = kernels.gru_gradient(dhs, h, hidden_weight, hs, gates)
        return (
            lambda: dense_input_gradient(da, input_weight),
            dh,
            *_parameter_cotangents(da, db, x, h, hs),
            lambda: _bias_gradient(db)[2 * h.shape[1] :],
        )

    return hs, pullback


def _parameter_cotangents(da: Array, db: Array, x: Array, h: Array, hs: Array) -> Cotangents:
    """Give thunks for both weights and the bias, from the cotangents of the two products."""

    def hidden_weight_gradient() -> Array:
        return dense_weight_gradient(db, kernels.earlier_states(h, hs))

    return lambda: dense_weight_gradient(da, x), hidden_weight_gradient, lambda: _bias_gradient(da)


def _bias_gradient(dz: Array) -> Array:
    return bias_activation_gradient(dz, None, None, "identity")[1]
