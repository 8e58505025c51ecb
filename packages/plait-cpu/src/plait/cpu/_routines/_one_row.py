"""Products with a single row. Each weight is used once, so it is read where it lies."""

from .._simd._language import LANES, Floats, inline
from .._simd._memory import add_to, fill, given, load, store
from .._simd._parts import rows_of
from .._simd._vectors import at_least, fma, full, total

_STREAMS = 8  # The rows of a matrix that are read side by side.
_WIDEST = 4096  # The sums that stay in the nearest cache.


@inline
def _finish(sums: Floats, count: int, bias: Floats, first: int, floor: float, y: Floats) -> None:
    for j in range(0, count, LANES):
        left = count - j
        shift = load(bias + (first + j), left) if given(bias) else full(0.0)
        store(y + (first + j), at_least(load(sums + j, left) + shift, floor), left)


def times_matrix(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    depth: int,
    width: int,
    x: Floats,
    matrix: Floats,
    bias: Floats,
    floor: float,
    y: Floats,
) -> None:
    """Write some parts of ``max(x @ matrix + bias, floor)``."""
    vectors = (width + LANES - 1) // LANES
    end = min(width, rows_of(stop, parts, vectors)[0] * LANES)
    for first in range(rows_of(start, parts, vectors)[0] * LANES, end, _WIDEST):
        count = min(_WIDEST, end - first)
        fill(scratch, 0.0, count)
        for front in range(0, depth, _STREAMS):
            for j in range(0, count, LANES):
                left, summed = count - j, full(0.0)
                for k in range(front, min(front + _STREAMS, depth)):
                    summed = fma(x[k], load(matrix + (k * width + first + j), left), summed)
                add_to(scratch + j, summed, LANES)
        _finish(scratch, count, bias, first, floor, y)


def times_transposed(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    depth: int,
    width: int,
    x: Floats,
    matrix: Floats,
    bias: Floats,
    floor: float,
    y: Floats,
) -> None:
    """Do likewise for ``matrix.T``, whose rows meet `x` in pairs."""
    first, end = rows_of(start, parts, width)[0], rows_of(stop, parts, width)[0]
    half = (end - first + 1) // 2
    for i in range(first, first + half):
        j = min(i + half, end - 1)
        one = other = full(0.0)
        for k in range(0, depth, LANES):
            left = depth - k
            factors = load(x + k, left)
            one = fma(factors, load(matrix + (i * depth + k), left), one)
            other = fma(factors, load(matrix + (j * depth + k), left), other)
        y[i], y[j] = total(one), total(other)
    _finish(y + first, end - first, bias, first, floor, y)


def outer(
    start: int, stop: int, scratch: Floats, width: int, x: Floats, y: Floats, result: Floats
) -> None:
    for i in range(start, stop):
        for j in range(0, width, LANES):
            store(result + (i * width + j), load(y + j, width - j) * x[i], width - j)
