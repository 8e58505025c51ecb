"""Complex numbers in the body of a loop, and the transform of a few as plain arithmetic."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from dataclasses import dataclass

from .... import _ir as code
from ...._ir import Atom, op
from ...._ir.statements import View
from ..._numpy.values import Array


@dataclass
class Point:
    real: Atom
    imag: Atom

    @staticmethod
    def read(parts: Sequence[Array]) -> Point:
        """Read from two arrays that have the shape of the loop."""
        return Point(*[code.read(View(part.pointer, part.offset, part.strides)) for part in parts])

    def write(self, parts: Sequence[Array]) -> None:
        for part, value in zip(parts, (self.real, self.imag), strict=True):
            code.write(View(part.pointer, part.offset, part.strides), value)

    def __add__(self, other: Point) -> Point:
        return Point(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Point) -> Point:
        return Point(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Point | complex) -> Point:
        return self.turned().scaled(-other.imag).plus(self, other.real)

    def scaled(self, factor: Atom | float) -> Point:
        return Point(self.real * factor, self.imag * factor)

    def plus(self, other: Point, factor: Atom | float) -> Point:
        """Add a real multiple of another."""
        pairs = (other.real, self.real), (other.imag, self.imag)
        return Point(*[op("multiply_add", term, factor, total) for term, total in pairs])

    def turned(self) -> Point:
        """This times -i."""
        return Point(self.imag, -self.real)

    def conjugate(self) -> Point:
        return Point(self.real, -self.imag)


def butterfly(x: Sequence[Point]) -> list[Point]:
    """The discrete Fourier transform of some points."""
    if len(x) % 2:
        return _by_symmetry(x)
    even = butterfly(x[::2])
    odd = [_twiddled(point, k, len(x)) for k, point in enumerate(butterfly(x[1::2]))]
    return [*map(Point.__add__, even, odd), *map(Point.__sub__, even, odd)]


def _root(k: int, n: int) -> complex:
    return cmath.exp(-2j * cmath.pi * (k % n) / n)


def _twiddled(point: Point, k: int, n: int) -> Point:
    if k == 0:
        return point
    return point.turned() if 4 * k == n else point * _root(k, n)


def _by_symmetry(x: Sequence[Point]) -> list[Point]:
    """For an odd count. Terms ``j`` and ``-j`` have one cosine, and opposite sines."""
    n, half = len(x), range(1, len(x) // 2 + 1)
    y = [sum((x[j] + x[-j] for j in half), x[0])] * n
    for k in half:
        cosines, sines = x[0], (x[1] - x[-1]).scaled(-_root(k, n).imag)
        for j in half:
            cosines = cosines.plus(x[j] + x[-j], _root(j * k, n).real)
        for j in half[1:]:
            sines = sines.plus(x[j] - x[-j], -_root(j * k, n).imag)
        y[k], y[-k] = cosines + sines.turned(), cosines - sines.turned()
    return y
