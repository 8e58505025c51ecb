"""Comparing a gradient with finite differences, element by element and at any scale."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]

_STEPS = (1e-5, 1e-6, 1e-4, 1e-7, 1e-3, 1e-8, 1e-2)  # The likeliest to be accurate come first.
_SAFETY = 8
_BLEND = 16  # In a larger blend, a fault in one element is diluted, so the tolerance shrinks too.


class Mismatch(NamedTuple):
    """A place where a gradient is not what finite differences find."""

    where: str
    claimed: float
    measured: float


class _Slope(NamedTuple):
    """One central difference, divided by the size of its step."""

    claimed: float
    measured: float
    scale: float  # What ``measured`` would be if none of its terms cancelled.
    noise: float  # The part of it that may be rounding.


class Differences:
    """The slopes of ``Re <seed, f(x)>``, where ``f`` gives all its results as one vector.

    No one step suits every function, so a gradient passes if it agrees closely at any step, or if
    it is within the error of the steadiest estimate.
    """

    def __init__(self, f: Callable[[Vector], Vector], x: Vector, seed: Vector, eps: float) -> None:
        self._f, self._x, self._eps = f, x, eps
        value = f(x)
        self._counted = np.isfinite(value)
        self._seed = seed[self._counted]
        self._sizes = np.abs(self._seed * value[self._counted])
        self._tolerance = min(100 * eps**0.5, 1e-3)

    def find_mismatch(self, gradient: Vector, probes: int) -> Mismatch | None:
        """Probe each element alone or, if there are more than ``probes``, in random blends."""
        count, rng = min(probes, self._x.size), np.random.default_rng(1)
        for first, phase in itertools.product(range(count), self._phases()):
            group = np.arange(first, self._x.size, count)
            weights = rng.uniform(0.5, 1.5, group.size) if group.size > 1 else np.ones(1)
            if (slope := self._judge(gradient, group, weights * phase)) is not None:
                return Mismatch(self._describe(group, phase), slope.claimed, slope.measured)
        return None

    def _phases(self) -> Sequence[complex]:
        return (1, 1j) if self._x.dtype.kind == "c" else (1,)

    def _describe(self, group: Vector, phase: complex) -> str:
        index = [int(i) for i in np.unravel_index(group[0], self._x.shape)]
        part = "the imaginary part of " if phase == 1j else ""
        if group.size > 1:
            return f"along {part}a blend of {group.size} elements, from {index} on"
        return f"at {part}element {index}" if index else f"at {part}its value"

    def _judge(self, gradient: Vector, group: Vector, direction: Vector) -> _Slope | None:
        """Give the best estimate of a slope that the gradient has wrong."""
        estimates: list[tuple[float, _Slope]] = []
        tolerance = self._tolerance * min(1, _BLEND / group.size)
        for unit in self._units(group):
            slopes = {}
            for step in _STEPS:
                slope = self._slope(gradient, group, step * unit * direction)
                if slope is not None:
                    if abs(slope.claimed - slope.measured) <= tolerance * slope.scale:
                        return None
                    slopes[step] = slope
            ladder = [slopes[step] for step in sorted(slopes)]
            moving = [slope for slope in ladder if slope.scale]  # A step may be lost in rounding.
            estimates += _with_errors(moving if len(moving) > 2 else ladder)
        if not estimates:
            return _Slope(float(np.real(gradient.flat[group[0]])), np.nan, 0, 0)
        error, slope = min(estimates)
        allowed = _SAFETY * error + tolerance * slope.scale
        if abs(slope.measured) <= allowed:  # A true zero, which the rule may miss by rounding.
            largest = np.max(np.abs(gradient), where=np.isfinite(gradient), initial=0)
            allowed += min(1e4 * self._eps, 1e-5) * largest + 100 * self._eps * (
                1 + self._sizes.sum()
            )
        return None if abs(slope.claimed - slope.measured) <= allowed else slope

    def _units(self, group: Vector) -> Iterator[Vector]:
        """The distances over which ``f`` may vary: that of 1, and that of the elements."""
        sizes = np.abs(self._x.flat[group])
        usable = np.isfinite(sizes) & (sizes > 0)
        yield np.where(usable, np.maximum(sizes, 1), 1)
        everything = np.abs(self._x[np.isfinite(self._x)])
        yield np.minimum(np.where(usable, sizes, everything.max(initial=0) or 1), 1)

    def _slope(self, gradient: Vector, group: Vector, step: Vector) -> _Slope | None:
        above, below = self._x.copy(order="K"), self._x.copy(order="K")
        above.flat[group] += step
        below.flat[group] -= step
        moved = above.flat[group] - below.flat[group]  # Not quite twice the step, after rounding.
        moved = np.where(np.isfinite(moved), moved, 2 * step)
        try:
            change = (self._f(above) - self._f(below))[self._counted]
        except (ArithmeticError, ValueError, IndexError):  # The step has left the domain.
            return None
        length = np.abs(moved).max()
        scale = np.abs(self._seed * change).sum() / length
        if not np.isfinite(scale):
            return None
        return _Slope(
            claimed=float(np.vdot(gradient.flat[group], moved).real / length),
            measured=float(np.vdot(self._seed, change).real / length),
            scale=float(scale),
            noise=float(self._eps * self._sizes[change != 0].sum() / length),
        )


def _with_errors(ladder: list[_Slope]) -> Iterator[tuple[float, _Slope]]:
    """Estimate the error of each slope from the gap to that at the next coarser step.

    Two slopes may agree by chance, so the gaps on either side count too, as they would scale:
    rounding falls tenfold with each step, and truncation grows a hundredfold.
    """
    gaps = [0, *[abs(a.measured - b.measured) for a, b in itertools.pairwise(ladder)], 0]
    for at, slope in enumerate(ladder[:-1]):
        yield max(gaps[at] / 10, gaps[at + 1], gaps[at + 2] / 100) + slope.noise, slope
