"""Recurrences over whole sequences, and their gradients.

``x`` is ``(batch, time, in)`` with at least one step; the starting states ``h`` and ``c`` are
``(batch, hidden)``; ``hs`` and ``cs`` are ``(batch, time, hidden)``, the states after each step.
With ``n`` gates, ``input_weight`` is ``(in, n * hidden)``, ``hidden_weight`` is
``(hidden, n * hidden)``, and ``bias`` is ``(n * hidden,)`` or None.

A gradient kernel runs only the recurrence backward. The gradients of the input and the parameters
follow from its results through the kernels of "dense", and only when they are wanted.
"""

import numpy as np

from plait import devices

from .._types import Array
from ._activation import activation as activate
from ._activation import activation_gradient
from ._dense import dense


@devices.kernel("rnn")
def rnn(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    activation: str,
) -> Array:
    """Give ``hs``, where ``h = activation(x[:, t] @ input_weight + h @ hidden_weight + bias)``.

    ``activation`` is "tanh", "relu" or "sigmoid".
    """
    hs = []
    for driven in _driven(x, input_weight, bias):
        h = activate(driven + h @ hidden_weight, activation)
        hs.append(h)
    return np.stack(hs, axis=1)


@devices.kernel("rnn_gradient")
def rnn_gradient(
    dhs: Array, hidden_weight: Array, hs: Array, activation: str
) -> tuple[Array, Array]:
    """Give ``(dz, dh)`` for "rnn": the cotangents of every step's sum, and of ``h``."""
    dh: Array = 0
    dzs = []
    for t in reversed(range(hs.shape[1])):
        dzs.append(activation_gradient(dhs[:, t] + dh, None, hs[:, t], activation))
        dh = dzs[-1] @ hidden_weight.T
    return np.stack(dzs[::-1], axis=1), dh


@devices.kernel("lstm")
def lstm(
    x: Array,
    h: Array,
    c: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    keep: bool,
) -> tuple[Array, Array, Array | None]:
    """Give ``(hs, cs, gates)`` for a long short-term memory.

    The four parts of ``x[:, t] @ input_weight + h @ hidden_weight + bias`` give the gates ``i``,
    ``f``, ``g`` and ``o``, through tanh for ``g`` and a sigmoid for the rest. Then
    ``c = f * c + i * g`` and ``h = o * tanh(c)``. ``gates`` is ``(batch, time, 4 * hidden)``, after
    their activations, or None unless ``keep`` is true.
    """
    hs, cs, gates = [], [], []
    for driven in _driven(x, input_weight, bias):
        i, f, g, o = _parts(driven + h @ hidden_weight, 4)
        i, f, g, o = _sigmoid(i), _sigmoid(f), np.tanh(g), _sigmoid(o)
        c = f * c + i * g
        h = o * np.tanh(c)
        hs.append(h)
        cs.append(c)
        if keep:
            gates.append(np.concatenate([i, f, g, o], axis=1))
    return np.stack(hs, axis=1), np.stack(cs, axis=1), np.stack(gates, axis=1) if keep else None


@devices.kernel("lstm_gradient")
def lstm_gradient(
    dhs: Array, dcs: Array | None, c: Array, hidden_weight: Array, cs: Array, gates: Array
) -> tuple[Array, Array, Array]:
    """Give ``(dz, dh, dc)`` for "lstm", from the cotangents of ``hs`` and ``cs``; None is zero.

    ``dz``, shaped as ``gates``, is the cotangent of the gates before their activations. ``dh`` and
    ``dc`` are those of the starting states.
    """
    dh: Array = 0
    dc: Array = 0
    dzs = []
    for t in reversed(range(cs.shape[1])):
        i, f, g, o = _parts(gates[:, t], 4)
        squashed = np.tanh(cs[:, t])
        dh = dh + dhs[:, t]
        dc = dc + dh * o * (1 - squashed * squashed)
        if dcs is not None:
            dc = dc + dcs[:, t]
        di = dc * g * i * (1 - i)
        df = dc * (cs[:, t - 1] if t else c) * f * (1 - f)
        dg = dc * i * (1 - g * g)
        do = dh * squashed * o * (1 - o)
        dzs.append(np.concatenate([di, df, dg, do], axis=1))
        dh, dc = dzs[-1] @ hidden_weight.T, dc * f
    return np.stack(dzs[::-1], axis=1), dh, dc


@devices.kernel("gru")
def gru(
    x: Array,
    h: Array,
    input_weight: Array,
    hidden_weight: Array,
    bias: Array | None,
    candidate_bias: Array | None,
    keep: bool,
) -> tuple[Array, Array | None]:
    """Give ``(hs, gates)`` for a gated recurrent unit, in PyTorch's form.

    With the thirds ``a`` of ``x[:, t] @ input_weight + bias`` and ``b`` of ``h @ hidden_weight``:
    ``r = sigmoid(a[0] + b[0])``, ``u = sigmoid(a[1] + b[1])``, ``m = b[2] + candidate_bias``,
    ``n = tanh(a[2] + r * m)`` and ``h = n + u * (h - n)``. ``candidate_bias`` is ``(hidden,)`` or
    None. ``gates`` is ``(batch, time, 4 * hidden)``, holding ``r, u, n, m``, if ``keep``.
    """
    hs, gates = [], []
    for driven in _driven(x, input_weight, bias):
        a, b = _parts(driven, 3), _parts(h @ hidden_weight, 3)
        r, u = _sigmoid(a[0] + b[0]), _sigmoid(a[1] + b[1])
        m = b[2] if candidate_bias is None else b[2] + candidate_bias
        n = np.tanh(a[2] + r * m)
        h = n + u * (h - n)
        hs.append(h)
        if keep:
            gates.append(np.concatenate([r, u, n, m], axis=1))
    return np.stack(hs, axis=1), np.stack(gates, axis=1) if keep else None


@devices.kernel("gru_gradient")
def gru_gradient(
    dhs: Array, h: Array, hidden_weight: Array, hs: Array, gates: Array
) -> tuple[Array, Array, Array]:
    """Give ``(da, db, dh)`` for "gru": the cotangents of ``a``, ``b`` and the starting state.

    The first two are ``(batch, time, 3 * hidden)``, and differ only in their last thirds.
    """
    dh: Array = 0
    das, dbs = [], []
    for t in reversed(range(hs.shape[1])):
        r, u, n, m = _parts(gates[:, t], 4)
        dh = dh + dhs[:, t]
        dn = dh * (1 - u) * (1 - n * n)
        dr = dn * m * r * (1 - r)
        du = dh * ((hs[:, t - 1] if t else h) - n) * u * (1 - u)
        das.append(np.concatenate([dr, du, dn], axis=1))
        dbs.append(np.concatenate([dr, du, dn * r], axis=1))
        dh = dh * u + dbs[-1] @ hidden_weight.T
    return np.stack(das[::-1], axis=1), np.stack(dbs[::-1], axis=1), dh


@devices.kernel("earlier_states")
def earlier_states(h: Array, hs: Array) -> Array:
    """Give the state before each step, shaped as ``hs``."""
    return np.concatenate([h[:, None], hs[:, :-1]], axis=1)


def _driven(x: Array, input_weight: Array, bias: Array | None) -> list[Array]:
    """What the input adds to each step, found for all steps in one product."""
    driven, _ = dense(x, input_weight, bias, "identity", False)
    return [driven[:, t] for t in range(x.shape[1])]


def _parts(x: Array, count: int) -> list[Array]:
    width = x.shape[1] // count
    return [x[:, at * width : (at + 1) * width] for at in range(count)]


def _sigmoid(x: Array) -> Array:
    return activate(x, "sigmoid")
