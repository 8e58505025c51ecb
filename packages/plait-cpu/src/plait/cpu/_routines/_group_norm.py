"""Group normalisation's passes over ``(batch, places, width)``. A job's items are examples.

`mean`, `gain`, `offset` and `slope` have a row for each example, and `sums` has two.
"""

from collections.abc import Callable

from .._simd._activations import recomputing_pullback, value_of
from .._simd._language import LANES, Floats
from .._simd._memory import add_to, fill, load, store
from .._simd._parts import block_of
from .._simd._vectors import fma, full


def moments(
    start: int, stop: int, scratch: Floats, places: int, width: int, x: Floats, sums: Floats
) -> None:
    """Give each channel's mean, less its first value, and its sum of squared deviations."""
    for example in range(start, stop):
        own, means = x + example * places * width, sums + 2 * example * width
        fill(means, 0.0, 2 * width)
        for top in range(0, places, block_of(width)):
            for j in range(0, width, LANES):
                left = width - j
                origin, summed = load(own + j, left), full(0.0)
                for row in range(top, min(top + block_of(width), places)):
                    summed += load(own + (row * width + j), left) - origin
                add_to(means + j, summed / places, left)
        for top in range(0, places, block_of(width)):
            for j in range(0, width, LANES):
                left = width - j
                origin, mean, squared = load(own + j, left), load(means + j, left), full(0.0)
                for row in range(top, min(top + block_of(width), places)):
                    deviation = load(own + (row * width + j), left) - origin - mean
                    squared += deviation * deviation
                add_to(means + (width + j), squared, left)


def forward(name: str) -> Callable[..., None]:
    value = value_of(name)

    def normalise(
        start: int,
        stop: int,
        scratch: Floats,
        places: int,
        width: int,
        x: Floats,
        mean: Floats,
        gain: Floats,
        bias: Floats,
        y: Floats,
    ) -> None:
        for example in range(start, stop):
            for row in range(example * places, (example + 1) * places):
                for j in range(0, width, LANES):
                    left, at, own = width - j, row * width + j, example * width + j
                    centred = load(x + at, left) - load(mean + own, left)
                    z = fma(centred, load(gain + own, left), load(bias + j, left))
                    store(y + at, value(z), left)

    return normalise


def backward_sums(name: str) -> Callable[..., None]:
    pullback = recomputing_pullback(name)

    def sum_cotangents(
        start: int,
        stop: int,
        scratch: Floats,
        places: int,
        width: int,
        dy: Floats,
        x: Floats,
        mean: Floats,
        gain: Floats,
        bias: Floats,
        dzs: Floats,
        sums: Floats,
    ) -> None:
        """Give `dz`, the cotangent before the activation, and sum it and ``dz * (x - mean)``."""
        for example in range(start, stop):
            own, last = sums + 2 * example * width, (example + 1) * places
            fill(own, 0.0, 2 * width)
            for top in range(example * places, last, block_of(width)):
                for j in range(0, width, LANES):
                    left, channel = width - j, example * width + j
                    middle, factor = load(mean + channel, left), load(gain + channel, left)
                    shift = load(bias + j, left)
                    plain = weighted = full(0.0)
                    for row in range(top, min(top + block_of(width), last)):
                        at = row * width + j
                        centred = load(x + at, left) - middle
                        dz = pullback(load(dy + at, left), fma(centred, factor, shift))
                        store(dzs + at, dz, left)
                        plain += dz
                        weighted += dz * centred
                    add_to(own + j, plain, left)
                    add_to(own + (width + j), weighted, left)

    return sum_cotangents


def backward(
    start: int,
    stop: int,
    scratch: Floats,
    places: int,
    width: int,
    x: Floats,
    mean: Floats,
    gain: Floats,
    offset: Floats,
    slope: Floats,
    dzs: Floats,
) -> None:
    """Turn `dz` into ``dz * gain - offset - slope * (x - mean)``, the cotangent of `x`."""
    for example in range(start, stop):
        for row in range(example * places, (example + 1) * places):
            for j in range(0, width, LANES):
                left, at, own = width - j, row * width + j, example * width + j
                centred = load(x + at, left) - load(mean + own, left)
                lost = fma(centred, load(slope + own, left), load(offset + own, left))
                store(dzs + at, load(dzs + at, left) * load(gain + own, left) - lost, left)
