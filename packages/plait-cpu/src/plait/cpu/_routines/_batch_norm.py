"""Normalising the columns of a matrix: ``activation((x - mean) * gain + bias)``."""

from collections.abc import Callable

from .._simd._activations import recomputing_pullback, value_of
from .._simd._language import LANES, Floats
from .._simd._memory import add_to, fill, given, load, store
from .._simd._parts import block_of, carry, rows_of
from .._simd._vectors import fma, full, sqrt


def moments(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    rows: int,
    width: int,
    results: Floats,
    x: Floats,
) -> None:
    """Give each part's mean, less the first row of `x`, and its sum of squared deviations.

    Each block is read twice while it is in the cache, and then merged as Chan, Golub and LeVeque
    do, so that memory is read once and no large squares cancel.
    """
    for part in range(start, stop):
        first, last = rows_of(part, parts, rows)
        means = results + 2 * part * width
        squares = means + width
        fill(means, 0.0, 2 * width)
        for top in range(first, last, block_of(width)):
            bottom = min(top + block_of(width), last)
            each = 1 / (bottom - top)
            share = (bottom - top) / (bottom - first)
            for j in range(0, width, LANES):
                left = width - j
                origin = load(x + j, left)
                summed = squared = full(0.0)
                for row in range(top, bottom):
                    summed += load(x + (row * width + j), left) - origin
                mean = summed * each
                for row in range(top, bottom):
                    deviation = load(x + (row * width + j), left) - origin - mean
                    squared += deviation * deviation
                gap = mean - load(means + j, left)
                add_to(means + j, gap * share, left)
                add_to(squares + j, squared + gap * (share * (top - first)) * gap, left)


def merge_moments(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    rows: int,
    results: Floats,
    x: Floats,
    mean: Floats,
    variance: Floats,
) -> None:
    """Merge the parts that `moments` gave. `stop` is the width, and all of it is done at once."""
    for j in range(0, stop, LANES):
        left = stop - j
        middle = squared = drift = lost = full(0.0)
        for part in range(parts):
            first, last = rows_of(part, parts, rows)
            own = results + (2 * part * stop + j)
            gap, share = load(own, left) - middle, (last - first) / last
            middle, drift = carry(middle, drift + gap * share)
            added = load(own + stop, left) + gap * (share * first) * gap
            squared, lost = carry(squared, lost + added)
        store(mean + j, middle + load(x + j, left), left)
        store(variance + j, squared / rows, left)


def coefficients(
    start: int,
    stop: int,
    scratch: Floats,
    variance: Floats,
    scale: Floats,
    bias: Floats,
    eps: float,
    gain: Floats,
    shift: Floats,
) -> None:
    for j in range(start, stop, LANES):
        left = stop - j
        store(gain + j, load(scale + j, left) / sqrt(load(variance + j, left) + eps), left)
        store(shift + j, load(bias + j, left) if given(bias) else full(0.0), left)


def merge_sums(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    rows: int,
    sums: Floats,
    variance: Floats,
    eps: float,
    dscale: Floats,
    dbias: Floats,
    offset: Floats,
    slope: Floats,
) -> None:
    """Merge the parts that `backward_sums` gave, as `merge_moments` does, ready for `backward`."""
    for j in range(0, stop, LANES):
        left = stop - j
        plain = weighted = plain_lost = weighted_lost = full(0.0)
        for part in range(parts):
            own = sums + (2 * part * stop + j)
            plain, plain_lost = carry(plain, plain_lost + load(own, left))
            weighted, weighted_lost = carry(weighted, weighted_lost + load(own + stop, left))
        squared = load(variance + j, left) + eps
        store(dscale + j, weighted / sqrt(squared), left)
        store(dbias + j, plain, left)
        store(offset + j, plain / rows, left)
        store(slope + j, weighted / squared / rows, left)


def forward(name: str) -> Callable[..., None]:
    value = value_of(name)

    def normalise(
        start: int,
        stop: int,
        scratch: Floats,
        width: int,
        x: Floats,
        mean: Floats,
        gain: Floats,
        bias: Floats,
        y: Floats,
    ) -> None:
        for row in range(start, stop):
            for j in range(0, width, LANES):
                left, at = width - j, row * width + j
                centred = load(x + at, left) - load(mean + j, left)
                store(y + at, value(fma(centred, load(gain + j, left), load(bias + j, left))), left)

    return normalise


def backward_sums(name: str) -> Callable[..., None]:
    pullback = recomputing_pullback(name)

    def sum_cotangents(
        start: int,
        stop: int,
        scratch: Floats,
        parts: int,
        rows: int,
        width: int,
        sums: Floats,
        dy: Floats,
        x: Floats,
        mean: Floats,
        gain: Floats,
        bias: Floats,
    ) -> None:
        """Sum `dz`, the cotangent before the activation, and ``dz * (x - mean)``."""
        for part in range(start, stop):
            first, last = rows_of(part, parts, rows)
            own = sums + 2 * part * width
            fill(own, 0.0, 2 * width)
            for top in range(first, last, block_of(width)):
                for j in range(0, width, LANES):
                    left = width - j
                    middle, factor = load(mean + j, left), load(gain + j, left)
                    shift = load(bias + j, left)
                    plain = weighted = full(0.0)
                    for row in range(top, min(top + block_of(width), last)):
                        at = row * width + j
                        centred = load(x + at, left) - middle
                        dz = pullback(load(dy + at, left), fma(centred, factor, shift))
                        plain += dz
                        weighted += dz * centred
                    add_to(own + j, plain, left)
                    add_to(own + (width + j), weighted, left)

    return sum_cotangents


def backward(name: str, training: bool) -> Callable[..., None]:
    pullback = recomputing_pullback(name)

    def pull_back(
        start: int,
        stop: int,
        scratch: Floats,
        width: int,
        dy: Floats,
        x: Floats,
        mean: Floats,
        gain: Floats,
        bias: Floats,
        offset: Floats,
        slope: Floats,
        dx: Floats,
    ) -> None:
        """Give ``dz * gain``. In training, `dz` first loses ``offset + slope * (x - mean)``."""
        for row in range(start, stop):
            for j in range(0, width, LANES):
                left, at = width - j, row * width + j
                centred, factor = load(x + at, left) - load(mean + j, left), load(gain + j, left)
                dz = pullback(load(dy + at, left), fma(centred, factor, load(bias + j, left)))
                if training:
                    dz -= fma(centred, load(slope + j, left), load(offset + j, left))
                store(dx + at, dz * factor, left)

    return pull_back
