"""Activations and their pullbacks, over whole arrays."""

from collections.abc import Callable

from .._simd._activations import pullback_of, value_of
from .._simd._language import LANES, Floats
from .._simd._memory import add_to, fill, load, store
from .._simd._parts import block_of, rows_of
from .._simd._vectors import full


def forward(name: str) -> Callable[..., None]:
    value = value_of(name)

    def activate(start: int, stop: int, scratch: Floats, x: Floats, y: Floats) -> None:
        for i in range(start, stop, LANES):
            store(y + i, value(load(x + i, stop - i)), stop - i)

    return activate


def backward(name: str) -> Callable[..., None]:
    pullback = pullback_of(name)

    def pull_back(
        start: int, stop: int, scratch: Floats, dy: Floats, kept: Floats, dx: Floats
    ) -> None:
        for i in range(start, stop, LANES):
            store(dx + i, pullback(load(dy + i, stop - i), load(kept + i, stop - i)), stop - i)

    return pull_back


def backward_with_sums(name: str) -> Callable[..., None]:
    pullback, changes = pullback_of(name), name != "identity"

    def pull_back(
        start: int,
        stop: int,
        scratch: Floats,
        parts: int,
        rows: int,
        width: int,
        sums: Floats,
        dy: Floats,
        kept: Floats,
        dz: Floats,
    ) -> None:
        for part in range(start, stop):
            first, last = rows_of(part, parts, rows)
            fill(sums + part * width, 0.0, width)
            for top in range(first, last, block_of(width)):
                for j in range(0, width, LANES):
                    left, summed = width - j, full(0.0)
                    for row in range(top, min(top + block_of(width), last)):
                        at = row * width + j
                        cotangent = load(dy + at, left)
                        if changes:
                            cotangent = pullback(cotangent, load(kept + at, left))
                            store(dz + at, cotangent, left)
                        summed += cotangent
                    add_to(sums + (part * width + j), summed, left)

    return pull_back
