"""Recurrences, in which each step is one product by cuBLAS and one launch."""

from typing import Any

import numpy as np

from plait.devices.extend import activations

from .._activations import number_of
from .._launch import Array, launch, over_elements, real_of
from ._operands import are_served, empty, have_shape, matrix, narrowed, packed, serves


@serves("rnn")
def rnn(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    activation: str,
) -> Any:
    operands = x, h, input_weight, hidden_weight, bias
    if not (activation in activations and _fit_forward(1, *operands)):
        return NotImplemented
    return _forward("rnn_step", *operands, number_of(activation))


@serves("rnn_gradient")
def rnn_gradient(dhs: Array, hidden_weight: Array, hs: Array, activation: str) -> Any:
    if activation not in activations or activations[activation].from_output is None:
        return NotImplemented
    if not _fit_backward(1, dhs, hidden_weight, hs):
        return NotImplemented
    return _backward("rnn_step_gradient", dhs, hidden_weight, packed(hs), number_of(activation))


@serves("lstm")
def lstm(
    x: Array,
    h: Array,
    c: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    keep: bool,
) -> Any:
    operands = x, h, input_weight, hidden_weight, bias
    if not (_fit_forward(4, *operands) and are_served(h, c) and have_shape(h.shape, c)):
        return NotImplemented
    cs, gates = _sequence(x, h, 1), _sequence(x, h, 4) if keep else None
    return _forward("lstm_step", *operands, c.copy(order="C"), cs, gates), cs, gates


@serves("lstm_gradient")
def lstm_gradient(
    dhs: Array, dcs: Array | None, c: Array, hidden_weight: Array, cs: Array, gates: Array
) -> Any:
    if not (_fit_backward(4, dhs, hidden_weight, dcs, cs) and _were_kept(cs, c, gates)):
        return NotImplemented
    dc, kept = _zeros(c), map(packed, (dcs, c, cs, gates))
    return *_backward("lstm_step_gradient", dhs, hidden_weight, dc, *kept), narrowed(dc, c)


@serves("gru")
def gru(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    candidate_bias: Array | None,
    keep: bool,
) -> Any:
    operands = x, h, input_weight, hidden_weight, bias
    if not (_fit_forward(3, *operands) and are_served(h, candidate_bias)):
        return NotImplemented
    if not have_shape(h.shape[1:], candidate_bias):
        return NotImplemented
    gates = _sequence(x, h, 4) if keep else None
    return _forward("gru_step", *operands, packed(candidate_bias), gates), gates


@serves("gru_gradient")
def gru_gradient(dhs: Array, h: Array, hidden_weight: Array, hs: Array, gates: Array) -> Any:
    if not (_fit_backward(3, dhs, hidden_weight, hs) and _were_kept(hs, h, gates)):
        return NotImplemented
    da, dkept, kept = _sequence(hs, h, 3), _zeros(h), map(packed, (h, hs, gates))
    db, dh = _backward("gru_step_gradient", dhs, hidden_weight, da, dkept, *kept)
    return da, db, narrowed(dkept + dh, h)


def _forward(
    name: str,
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    *others: Any,
) -> Array:
    """Give the states after each step. The ``others`` are the last arguments of each launch."""
    hs, driven = _sequence(x, h, 1), packed(np.dot(matrix(x), input_weight))
    h, hidden_weight, bias = h.copy(order="C"), packed(hidden_weight), packed(bias)
    fed, grid = empty(h, (len(h), hidden_weight.shape[1])), over_elements(h.size)
    for step in range(hs.shape[1]):
        np.dot(h, hidden_weight, fed)
        arguments = *hs.shape, step, h, fed, driven, bias, hs, *others
        launch(f"recurrent.{name}", h.dtype, grid, *arguments)
    return hs


def _backward(name: str, dhs: Array, hidden_weight: Array, *others: Any) -> tuple[Array, Array]:
    """Give the cotangent of each step's product, and what the first one passes to its state."""
    (batch, steps, hidden), width = dhs.shape, hidden_weight.shape[1]
    dhs, transposed = packed(dhs), packed(hidden_weight).T
    dz, dfed = empty(dhs, (batch, steps, width)), empty(dhs, (batch, width))
    dh = np.zeros_like(dhs, order="C", shape=(batch, hidden))
    grid = over_elements(dh.size)
    for step in reversed(range(steps)):
        launch(f"recurrent.{name}", dhs.dtype, grid, *dhs.shape, step, dfed, dh, dhs, dz, *others)
        np.dot(dfed, transposed, dh)
    return dz, dh


def _sequence(x: Array, h: Array, parts: int) -> Array:
    return empty(h, (*x.shape[:2], parts * h.shape[1]))


def _zeros(state: Array) -> Array:
    return np.zeros_like(state, real_of(state.dtype), order="C")


def _fit_forward(
    parts: int, x: Array, h: Array, input_weight: Array, hidden_weight: Array, bias: Array | None
) -> bool:
    if not are_served(x, h, input_weight, hidden_weight, bias):
        return False
    hidden = len(hidden_weight)
    shapes = h.shape, input_weight.shape, hidden_weight.shape
    wanted = (len(x), hidden), (x.shape[2], parts * hidden), (hidden, parts * hidden)
    return shapes == wanted and have_shape((parts * hidden,), bias)


def _fit_backward(parts: int, dhs: Array, hidden_weight: Array, *sequences: Array | None) -> bool:
    if not (are_served(dhs, hidden_weight, *sequences) and have_shape(dhs.shape, *sequences)):
        return False
    return have_shape((dhs.shape[2], parts * dhs.shape[2]), hidden_weight)


def _were_kept(states: Array, start: Array, gates: Array) -> bool:
    batch, steps, hidden = states.shape
    wanted = (batch, hidden), (batch, steps, 4 * hidden)
    return are_served(states, start, gates) and (start.shape, gates.shape) == wanted
