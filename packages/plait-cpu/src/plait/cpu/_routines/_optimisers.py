"""One pass of an optimiser over all its leaves.

The items are the elements of all leaves, end to end. `leaves` holds `count` sizes, and then as many
of the `id` of a gradient, of a parameter, and of each kind of state.
"""

from .._simd._language import LANES, Floats, Ints, Vector, inline
from .._simd._memory import data_of, load, store
from .._simd._vectors import sqrt, where

# The moments of a unit that gets no gradient decay into denormal numbers, which are very slow.
_SMALLEST = 2.0**-125


@inline
def _flushed(x: Vector) -> Vector:
    return where(abs(x) < _SMALLEST, 0.0, x)


def adam(
    start: int,
    stop: int,
    scratch: Floats,
    count: int,
    leaves: Ints,
    beta1: float,
    fresh1: float,
    beta2: float,
    fresh2: float,
    decay: float,
    rate: float,
    correction: float,
    eps: float,
) -> None:
    for index in range(count):
        leaf = leaves + index
        gradient, x = data_of(leaf[count]), data_of(leaf[2 * count])
        means, squares = data_of(leaf[3 * count]), data_of(leaf[4 * count])
        end = min(stop, leaf[0])
        for i in range(max(start, 0), end, LANES):
            left = end - i
            g = load(gradient + i, left)
            mean = _flushed(beta1 * load(means + i, left) + fresh1 * g)
            square = _flushed(beta2 * load(squares + i, left) + fresh2 * g * g)
            store(means + i, mean, left)
            store(squares + i, square, left)
            change = mean / (sqrt(square) * correction + eps)
            store(x + i, load(x + i, left) * decay - rate * change, left)
        start, stop = start - leaf[0], stop - leaf[0]


def momentum(
    start: int,
    stop: int,
    scratch: Floats,
    count: int,
    leaves: Ints,
    rate: float,
    kept: float,
    nesterov: bool,
) -> None:
    for index in range(count):
        leaf = leaves + index
        gradient, x, velocities = (
            data_of(leaf[count]),
            data_of(leaf[2 * count]),
            data_of(leaf[3 * count]),
        )
        end = min(stop, leaf[0])
        for i in range(max(start, 0), end, LANES):
            left = end - i
            g = load(gradient + i, left)
            velocity = _flushed(kept * load(velocities + i, left) + g)
            store(velocities + i, velocity, left)
            change = g + kept * velocity if nesterov else velocity
            store(x + i, load(x + i, left) - rate * change, left)
        start, stop = start - leaf[0], stop - leaf[0]
