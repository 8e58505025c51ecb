"""Recurrent layers, over whole sequences."""

from typing import Any

import numpy as np

from plait.jit import threads

from .._registers import registers
from .._runtime._buffers import FLOAT, empty
from .._runtime._code import load
from .._runtime._launch import Launcher, routine
from ._contraction import calls, offsets
from ._dense import times
from ._operands import Array, Floats, serves, shaped

_SIMPLE = ("tanh", "relu", "sigmoid")
_GATES = {"lstm": 4, "gru": 3} | dict.fromkeys(_SIMPLE, 1)
_FORWARD = {kind: routine("recurrent.forward", kind) for kind in _GATES}
_BACKWARD = {kind: routine("recurrent.backward", kind) for kind in _GATES}


def _packed(weight: Array, *, transposed: bool) -> Array:
    """Pack a matrix once, for the products of all steps."""
    size, gates = weight.shape
    depth, width, down, across = (gates, size, 1, gates) if transposed else (size, gates, gates, 1)
    lanes = registers().lanes
    packed = empty((depth, -(-width // lanes) * lanes))
    pack = load("_simd._products.pack").method
    pack(None, 0, width, packed, weight, offsets((depth, down)), across, depth)
    return packed


def _launch(launch: Launcher, shape: tuple[int, ...], width: int, *arguments: Any) -> None:
    batch, steps, size = shape
    parts = min(threads(), -(-batch // 2))
    work = batch * steps * width * (size // 12 + 4)
    tables = offsets((width, 1)), offsets((batch, size))
    launch(parts, work, calls(), parts, batch, steps, size, width, *tables, *arguments)


def _forward(
    kind: str,
    x: Array,
    h: Array,
    weights: tuple[Array, Array, Array | None],
    c: Array | None = None,
    candidate_bias: Array | None = None,
) -> Any:
    """Give ``(hs, cs, gates)``, or NotImplemented."""
    if x.ndim != 3 or h.ndim != 2:
        return NotImplemented
    input_weight, hidden_weight, bias = weights
    (batch, steps, inputs), size = x.shape, h.shape[1]
    width = _GATES[kind] * size
    if input_weight.shape != (inputs, width) or hidden_weight.shape != (size, width):
        return NotImplemented
    if not (
        shaped((batch, size), h, c) and shaped((width,), bias) and shaped((size,), candidate_bias)
    ):
        return NotImplemented

    hs = empty((batch, steps, size))
    cs = None if c is None else empty(hs.shape)
    gates = hs if kind in _SIMPLE else empty((batch, steps, 4 * size))
    times(batch * steps, inputs, width, False, gates.shape[2]).run(x, input_weight, gates, bias)
    tables = offsets((batch, steps * size)), offsets((batch, width))
    working = _packed(hidden_weight, transposed=False), empty((batch, width))
    _launch(_FORWARD[kind], hs.shape, width, *tables, *working, gates, h, c, hs, cs, candidate_bias)
    return hs, cs, gates


def _backward(
    kind: str,
    dhs: Array,
    hidden_weight: Array,
    kept: tuple[Array | None, Array | None, Array],
    dcs: Array | None = None,
) -> Any:
    """Give ``(dz, dh, da, dc)``, or NotImplemented. `kept` is the gates, first and later states."""
    gates, initial, states = kept
    if dhs.ndim != 3 or not shaped(dhs.shape, states, dcs):
        return NotImplemented
    batch, steps, size = dhs.shape
    width = _GATES[kind] * size
    if hidden_weight.shape != (size, width) or not shaped((batch, size), initial):
        return NotImplemented
    if not shaped((batch, steps, 4 * size), gates):
        return NotImplemented

    dz = empty((batch, steps, width))
    da = empty(dz.shape) if kind == "gru" else None
    results = dz, np.zeros((batch, size), FLOAT), da, np.zeros((batch, size), FLOAT)
    outside = (np.zeros(size, FLOAT), 0) if dcs is None else (dcs, size)
    weights = offsets((batch, steps * width)), _packed(hidden_weight, transposed=True)
    _launch(_BACKWARD[kind], dhs.shape, width, *weights, dhs, *kept, *results, *outside)
    return results


@serves("rnn")
def rnn(
    x: Floats,
    h: Floats,
    input_weight: Floats,
    hidden_weight: Floats,
    bias: Floats | None,
    activation: str,
) -> Any:
    if activation not in _SIMPLE:
        return NotImplemented
    results = _forward(activation, x, h, (input_weight, hidden_weight, bias))
    return results if results is NotImplemented else results[0]


@serves("rnn_gradient")
def rnn_gradient(dhs: Floats, hidden_weight: Floats, hs: Floats, activation: str) -> Any:
    if activation not in _SIMPLE:
        return NotImplemented
    results = _backward(activation, dhs, hidden_weight, (None, None, hs))
    return results if results is NotImplemented else results[:2]


@serves("lstm")
def lstm(
    x: Floats,
    h: Floats,
    c: Floats,
    input_weight: Floats,
    hidden_weight: Floats,
    bias: Floats | None,
    keep: bool,
) -> Any:
    results = _forward("lstm", x, h, (input_weight, hidden_weight, bias), c=c)
    if results is NotImplemented:
        return NotImplemented
    hs, cs, gates = results
    return hs, cs, gates if keep else None


@serves("lstm_gradient")
def lstm_gradient(
    dhs: Floats, dcs: Floats | None, c: Floats, hidden_weight: Floats, cs: Floats, gates: Floats
) -> Any:
    results = _backward("lstm", dhs, hidden_weight, (gates, c, cs), dcs)
    if results is NotImplemented:
        return NotImplemented
    dz, dh, _, dc = results
    return dz, dh, dc


@serves("gru")
def gru(
    x: Floats,
    h: Floats,
    input_weight: Floats,
    hidden_weight: Floats,
    bias: Floats | None,
    candidate_bias: Floats | None,
    keep: bool,
) -> Any:
    extra = np.zeros(h.shape[-1:], FLOAT) if candidate_bias is None else candidate_bias
    results = _forward("gru", x, h, (input_weight, hidden_weight, bias), candidate_bias=extra)
    if results is NotImplemented:
        return NotImplemented
    hs, _, gates = results
    return hs, gates if keep else None


@serves("gru_gradient")
def gru_gradient(dhs: Floats, h: Floats, hidden_weight: Floats, hs: Floats, gates: Floats) -> Any:
    results = _backward("gru", dhs, hidden_weight, (gates, h, hs))
    if results is NotImplemented:
        return NotImplemented
    db, dh, da, _ = results
    return da, db, dh


@serves("earlier_states")
def earlier_states(h: Floats, hs: Floats) -> Any:
    if hs.ndim != 3 or h.shape != hs.shape[::2]:
        return NotImplemented
    return np.concatenate([h[:, None], hs[:, :-1]], axis=1, out=empty(hs.shape))
