"""The transforms of Winograd's minimal filtering, as Lavin and Gray apply it to images.

A filter `g` and a 6 by 6 tile `d` give a square of outputs ``A' [(G g G') * (B' d B)] A``: 16
outputs of a 3 by 3 filter for 36 multiplications, where there would be 144. The matrices evaluate
and interpolate polynomials at five points and at infinity.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from ._calls import by_address
from ._language import I64, LANES, VECTOR, Builder, Floats, Ints, Vector, broadcast, instruction
from ._memory import advance, given, load, whole_or_masked
from ._vectors import at_least, fma, full, total

SIDE = 6
_FROM_IMAGE = ("input", "cotangent")
# These round far less than the usual 1 and 2, and pairs of opposite sign share their arithmetic.
_POINTS = np.array([0, 0.75, -0.75, 1.5, -1.5])


def _evaluation(terms: int) -> Any:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _matrix(kind: str, taps: int) -> Any:
    others = [polynomial.polyfromroots(np.delete(_POINTS, at)) for at in range(SIDE - 1)]
    scales = np.array([*map(polynomial.polyval, _POINTS, others), 1])
    a, g = _evaluation(SIDE + 1 - taps), _evaluation(taps) / scales[:, None]
    b = np.vstack([np.pad(others, ((0, 0), (0, 1))), polynomial.polyfromroots(_POINTS)])
    return {"input": b, "filter": g, "output": a.T, "cotangent": a, "filter_cotangent": g.T}[kind]


def _combination(builder: Builder, factors: Any, values: list[Any]) -> Any:
    terms = [(float(f), value) for f, value in zip(factors, values, strict=True) if f]
    (factor, result), *rest = sorted(terms, key=lambda term: term[0] != 1)
    result = builder.fmul(VECTOR([factor] * LANES), result)
    for factor, value in rest:
        result = fma(builder, VECTOR([factor] * LANES), value, result)
    return result


def _apply(builder: Builder, matrix: Any, values: list[Any]) -> list[Any]:
    """Emit a matrix times some vectors. Opposite points differ only in the signs of odd powers."""
    if len(matrix) == SIDE:  # To the points.
        is_odd = np.arange(len(values)) % 2
        results = [_combination(builder, matrix[0], values)]
        for row in matrix[[1, 3]]:
            even, odd = (_combination(builder, row * (is_odd == k), values) for k in (0, 1))
            results += [builder.fadd(even, odd), builder.fsub(even, odd)]
        return [*results, _combination(builder, matrix[5], values)]
    zero, p, minus_p, q, minus_q, infinity = values
    folded = [[zero, f(p, minus_p), f(q, minus_q), infinity] for f in (builder.fadd, builder.fsub)]
    return [_combination(builder, row[[0, 1, 3, 5]], folded[i % 2]) for i, row in enumerate(matrix)]


def _sandwich(kind: str, matrix: Any) -> Callable[..., Any]:
    """Make the instruction for ``matrix @ square @ matrix.T``, on a square of vectors."""
    size_out, size_in = matrix.shape

    @instruction
    def sandwich(
        builder: Builder,
        source: Floats,
        source_down: int,
        source_across: int,
        result: Floats,
        result_down: int,
        result_across: int,
        top: int,
        left: int,
        height: int,
        width: int,
        count: int,
        bias: Vector,
        floor: float,
    ) -> Vector:
        """One side may be at ``(top, left)`` of an image. Give NaN if a result is not finite."""
        with builder.goto_entry_block():
            zeros, waste, check = (builder.alloca(VECTOR) for _ in range(3))
            builder.store(VECTOR(None), zeros)
        builder.store(VECTOR(None), check)

        def place(i: int, j: int, start: Any, down: Any, across: Any, outside: Any) -> Any:
            offset = builder.add(builder.mul(down, I64(i)), builder.mul(across, I64(j)))
            pointer = advance(builder, start, offset)
            if outside is None:
                return pointer
            inside = builder.and_(
                builder.icmp_unsigned("<", builder.add(top, I64(i)), height),
                builder.icmp_unsigned("<", builder.add(left, I64(j)), width),
            )
            return builder.select(inside, pointer, builder.bitcast(outside, pointer.type))

        for mover in whole_or_masked(builder, count):
            sources = source, source_down, source_across, zeros if kind in _FROM_IMAGE else None
            results = result, result_down, result_across, waste if kind == "output" else None
            rows = [
                _apply(builder, matrix, [mover.read(place(i, j, *sources)) for j in range(size_in)])
                for i in range(size_in)
            ]
            for j in range(size_out):
                column = _apply(builder, matrix, [row[j] for row in rows])
                if size_out < SIDE:
                    summed = functools.reduce(builder.fadd, column)
                    builder.store(fma(builder, summed, VECTOR(None), builder.load(check)), check)
                for i, value in enumerate(column):
                    if kind == "output":
                        value = at_least(
                            builder, builder.fadd(value, bias), broadcast(builder, floor)
                        )
                    mover.write(place(i, j, *results), value)

        return builder.load(check)

    return sandwich


def transform(kind: str, taps: int) -> Callable[..., None]:
    """Make the routine that transforms some tiles or filters, each `count` channels deep.

    A side that is an image is described by `grid`: its height, width and channels, the tiles down
    and across it, and its padding above and to the left. Any other side has the given steps from
    one item to the next and between the elements of a square, and begins with item `start`.
    """
    matrix = _matrix(kind, taps)
    sandwich, (size_out, size_in), stride = _sandwich(kind, matrix), matrix.shape, SIDE + 1 - taps
    from_image, to_image = kind in _FROM_IMAGE, kind == "output"

    def run(
        start: int,
        stop: int,
        source: Floats,
        source_item: int,
        source_step: int,
        result: Floats,
        result_item: int,
        result_step: int,
        count: int,
        grid: Ints,
        bias: Floats,
        floor: float,
        fault: Floats,
    ) -> None:
        height, width, channels = grid[0], grid[1], grid[2]
        strip, across = divmod(start, grid[4])
        image, down = divmod(strip, grid[3])
        check = full(0.0)
        for item in range(stop - start):
            top, left = down * stride - grid[5], across * stride - grid[6]
            tile = ((image * height + top) * width + left) * channels, width * channels, channels
            a = tile if from_image else (item * source_item, size_in * source_step, source_step)
            b = tile if to_image else (item * result_item, size_out * result_step, result_step)
            for j in range(0, count, LANES):
                shift = load(bias + j, count - j) if to_image and given(bias) else full(0.0)
                check += sandwich(
                    source + (a[0] + j),
                    a[1],
                    a[2],
                    result + (b[0] + j),
                    b[1],
                    b[2],
                    top,
                    left,
                    height,
                    width,
                    count - j,
                    shift,
                    floor,
                )
            across += 1
            if across == grid[4]:
                across, down = 0, down + 1
                if down == grid[3]:
                    down, image = 0, image + 1
        if total(check) != 0:
            fault[0] = math.nan

    return run


call_transform = by_address(transform("input", 3))
