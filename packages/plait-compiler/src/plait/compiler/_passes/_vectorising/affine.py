"""Integers that rise evenly with a loop's counter, and what holds for them over many steps."""

from __future__ import annotations

from typing import NamedTuple

from ..._ir import BOOL, FALSE, ONE, TRUE, ZERO, Atom, const, op

_SHORTEST_PERIOD = 16  # A smaller modulus makes a pattern, and does not join the ends of an array.


class Affine(NamedTuple):
    """The integer ``base + shift + step * index``. The shift is apart so that neighbours show."""

    base: Atom
    shift: int
    step: Atom

    @classmethod
    def of(cls, value: Atom | Affine) -> Affine:
        if isinstance(value, Affine):
            return value
        return cls(value, 0, ZERO) if value.value is None else cls(ZERO, value.value, ZERO)

    @property
    def start(self) -> Atom:
        return self.base + self.shift


class StepRange:
    """Some steps of a loop.

    Attributes:
        is_regular: Whether all that has been required of them holds, when the program runs.
    """

    def __init__(self, length: Atom, *, is_interior: bool) -> None:
        self.length, self.is_regular, self._is_interior = length, TRUE, is_interior

    def require(self, condition: Atom) -> None:
        self.is_regular &= condition

    def ends(self, affine: Affine) -> tuple[Atom, Atom]:
        if affine.step not in (ZERO, ONE):
            self.require(op("fits", affine.step, self.length))
        return affine.start, affine.start + affine.step * (self.length - 1)

    def apply(self, name: str, *args: Atom | Affine) -> Atom | Affine | None:
        """An operation on affine integers, if its result is affine or can be made constant."""
        if name == "negative":
            return self.apply("subtract", ZERO, *args)
        if len(args) != 2:
            return None
        a, b = map(Affine.of, args)
        if name == "add":
            return Affine(a.base + b.base, a.shift + b.shift, a.step + b.step)
        if name == "subtract":
            return Affine(a.base - b.base, a.shift - b.shift, a.step - b.step)
        if ZERO not in (a.step, b.step):
            return None
        if name == "multiply":
            return Affine(a.start * b.start, 0, a.step * b.start + b.step * a.start)
        if name in ("within", "fits"):
            return self._throughout(name, a, b, TRUE)
        return self._away_from_the_edges(name, a, b) if self._is_interior else None

    def _away_from_the_edges(self, name: str, a: Affine, b: Affine) -> Atom | Affine | None:
        """An index inside an array is above the numbers that a program writes, and below sizes."""
        edge = a if a.step is ZERO else b
        is_number = edge.base is ZERO
        if name == "remainder" and edge is b and not (is_number and b.shift < _SHORTEST_PERIOD):
            self.require(b.start > 0)  # To `within`, a negative bound is a vast one.
            self._throughout("within", a, b, TRUE)
            return a
        if name in ("less", "less_equal"):
            is_low = is_number and edge.shift < _SHORTEST_PERIOD
            return self._throughout(name, a, b, TRUE if is_low == (edge is a) else FALSE)
        if name in ("equal", "not_equal") and not edge.base.depth:
            first, last = self.ends(Affine(a.base - b.base, a.shift - b.shift, a.step - b.step))
            self.require(((first > 0) & (last > 0)) | ((first < 0) & (last < 0)))
            return FALSE if name == "equal" else TRUE
        return None

    def _throughout(self, name: str, a: Affine, b: Affine, answer: Atom) -> Atom:
        """Require the answer to a test at both ends, between which it then cannot change."""
        for pair in zip(self.ends(a), self.ends(b), strict=True):
            self.require(op(name, *pair).equals(answer))
        return answer

    def are_apart(self, a: Affine, b: Affine) -> Atom:
        """Whether two affine integers never have the same value, even at different steps."""
        if not {a.step, b.step} <= {ZERO, ONE}:
            return FALSE
        if a.base is b.base and a.step is b.step:
            return const(a.step is ZERO and a.shift != b.shift, BOOL)
        (a_first, a_last), (b_first, b_last) = self.ends(a), self.ends(b)
        return (a_last < b_first) | (b_last < a_first)
