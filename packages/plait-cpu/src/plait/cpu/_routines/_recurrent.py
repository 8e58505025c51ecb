"""Recurrences over whole sequences.

Samples do not interact, so each thread takes some of them through every step with no waiting. A
cell does the elementwise part of one step for one vector of a sample's `size` hidden units. Its
pointers are already moved to that vector, and `n` units remain.
"""

import math
from collections.abc import Callable
from typing import Any

from .._simd._activations import pullback_of, value_of
from .._simd._language import LANES, Floats, Ints, Vector, inline
from .._simd._maths import sigmoid, tanh
from .._simd._memory import absent, load, store
from .._simd._parts import rows_of
from .._simd._products import call_multiply

_Pointers = tuple[Floats, ...]


@inline
def _sum(gates: Floats, mixed: Floats, at: int, n: int) -> Vector:
    return load(gates + at, n) + load(mixed + at, n)


@inline
def _four(source: Floats, size: int, n: int) -> tuple[Vector, Vector, Vector, Vector]:
    second, third, fourth = source + size, source + 2 * size, source + 3 * size
    return load(source, n), load(second, n), load(third, n), load(fourth, n)


@inline
def _store_three(destination: Floats, size: int, n: int, a: Vector, b: Vector, c: Vector) -> None:
    store(destination, a, n)
    store(destination + size, b, n)
    store(destination + 2 * size, c, n)


@inline
def _lstm(gates: Floats, mixed: Floats, states: _Pointers, size: int, n: int) -> Vector:
    _, c_before, c_after, _ = states
    i, f = sigmoid(_sum(gates, mixed, 0, n)), sigmoid(_sum(gates, mixed, size, n))
    g, o = tanh(_sum(gates, mixed, 2 * size, n)), sigmoid(_sum(gates, mixed, 3 * size, n))
    _store_three(gates, size, n, i, f, g)
    store(gates + 3 * size, o, n)
    c = f * load(c_before, n) + i * g
    store(c_after, c, n)
    return o * tanh(c)


@inline
def _gru(gates: Floats, mixed: Floats, states: _Pointers, size: int, n: int) -> Vector:
    h_before, _, _, candidate_bias = states
    r, u = sigmoid(_sum(gates, mixed, 0, n)), sigmoid(_sum(gates, mixed, size, n))
    m = load(mixed + 2 * size, n) + load(candidate_bias, n)
    candidate = tanh(load(gates + 2 * size, n) + r * m)
    _store_three(gates, size, n, r, u, candidate)
    store(gates + 3 * size, m, n)
    return candidate + u * (load(h_before, n) - candidate)


def _simple(activation: str) -> Callable[..., Vector]:
    value = value_of(activation)
    return inline(lambda gates, mixed, states, size, n: value(_sum(gates, mixed, 0, n)))


@inline
def _lstm_pullback(
    dh: Vector, gates: Floats, before: Floats, after: Floats, out: _Pointers, size: int, n: int
) -> Vector:
    dz, _, carried, dcs = out
    i, f, g, o = _four(gates, size, n)
    squashed = tanh(load(after, n))
    dc = load(carried, n) + dh * o * (1.0 - squashed * squashed) + load(dcs, n)
    di, df = dc * g * i * (1.0 - i), dc * load(before, n) * f * (1.0 - f)
    _store_three(dz, size, n, di, df, dc * i * (1.0 - g * g))
    store(dz + 3 * size, dh * squashed * o * (1.0 - o), n)
    store(carried, dc * f, n)
    return dh


@inline
def _gru_pullback(
    dh: Vector, gates: Floats, before: Floats, after: Floats, out: _Pointers, size: int, n: int
) -> Vector:
    db, da, _, _ = out
    r, u, candidate, m = _four(gates, size, n)
    dn = dh * (1.0 - u) * (1.0 - candidate * candidate)
    dr, du = dn * m * r * (1.0 - r), dh * (load(before, n) - candidate) * u * (1.0 - u)
    _store_three(da, size, n, dr, du, dn)
    _store_three(db, size, n, dr, du, dn * r)
    return dh * u


def _simple_pullback(activation: str) -> Callable[..., Vector]:
    pullback = pullback_of(activation)

    @inline
    def cell(
        dh: Vector, gates: Floats, before: Floats, after: Floats, out: _Pointers, size: int, n: int
    ) -> Vector:
        store(out[0], pullback(dh, load(after, n)), n)
        return dh

    return cell


_CELLS: dict[str, Any] = {"lstm": _lstm, "gru": _gru}
_PULLBACKS: dict[str, Any] = {"lstm": _lstm_pullback, "gru": _gru_pullback}


def forward(kind: str) -> Callable[..., None]:
    """Make the recurrence for "lstm", "gru", or a simple cell with the named activation."""
    cell, kept = (_CELLS[kind], 4) if kind in _CELLS else (_simple(kind), 1)

    def recur(
        start: int,
        stop: int,
        scratch: Floats,
        calls: Ints,
        parts: int,
        batch: int,
        steps: int,
        size: int,
        width: int,
        units: Ints,
        by_size: Ints,
        by_sequence: Ints,
        by_width: Ints,
        packed: Floats,
        mixed: Floats,
        gates: Floats,
        h: Floats,
        c: Floats,
        hs: Floats,
        cs: Floats,
        candidate_bias: Floats,
    ) -> None:
        """On entry `gates` holds what the input adds to each step, and on exit the gates."""
        first, last = rows_of(start, parts, batch)[0], rows_of(stop, parts, batch)[0]
        for t in range(steps):
            h_before = hs + (t - 1) * size if t else h
            c_before = cs + (t - 1) * size if t else c
            rows = by_sequence if t else by_size
            call_multiply(
                calls[1],
                first,
                last,
                packed,
                h_before,
                rows,
                units,
                mixed,
                by_width,
                size,
                width,
                absent(),
                False,
                -math.inf,
            )
            for row in range(first, last):
                now = (row * steps + t) * size
                for j in range(0, size, LANES):
                    then = rows[row] + j
                    states = h_before + then, c_before + then, cs + (now + j), candidate_bias + j
                    own, sums = gates + (kept * now + j), mixed + (row * width + j)
                    store(hs + (now + j), cell(own, sums, states, size, size - j), size - j)

    return recur


def backward(kind: str) -> Callable[..., None]:
    """Make the recurrence that runs `forward` in reverse."""
    cell = _PULLBACKS[kind] if kind in _PULLBACKS else _simple_pullback(kind)
    skips = kind == "gru"  # Part of its state passes to the next step outside the product.

    def recur(
        start: int,
        stop: int,
        scratch: Floats,
        calls: Ints,
        parts: int,
        batch: int,
        steps: int,
        size: int,
        width: int,
        units: Ints,
        by_size: Ints,
        by_sequence: Ints,
        packed: Floats,
        dhs: Floats,
        gates: Floats,
        initial: Floats,
        states: Floats,
        dz: Floats,
        dh: Floats,
        da: Floats,
        dc: Floats,
        dcs: Floats,
        dcs_step: int,
    ) -> None:
        """`states` is `cs` for an LSTM and otherwise `hs`. `dh` and `dc` start as zeros."""
        first, last = rows_of(start, parts, batch)[0], rows_of(stop, parts, batch)[0]
        for t in range(steps - 1, -1, -1):
            for row in range(first, last):
                index = row * steps + t
                before = states + (index - 1) * size if t else initial + row * size
                for j in range(0, size, LANES):
                    n, own, now, wide = (
                        size - j,
                        row * size + j,
                        index * size + j,
                        index * width + j,
                    )
                    out = dz + wide, da + wide, dc + own, dcs + (index * dcs_step + j)
                    total = load(dh + own, n) + load(dhs + now, n)
                    kept = gates + (4 * index * size + j)
                    store(dh + own, cell(total, kept, before + j, states + now, out, size, n), n)
            call_multiply(
                calls[1],
                first,
                last,
                packed,
                dz + t * width,
                by_sequence,
                units,
                dh,
                by_size,
                width,
                size,
                absent(),
                skips,
                -math.inf,
            )

    return recur
