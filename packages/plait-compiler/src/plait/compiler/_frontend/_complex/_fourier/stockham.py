"""The routines of a fast Fourier transform of any length, in float64.

Stockham's form needs no reordering: each pass reads one of two buffers and writes the other.
Several sequences lie side by side in *lanes*, so that a pass runs on vectors. A length with a large
prime factor goes by Bluestein's method, as a longer convolution. A real sequence of even length is
*folded*: its even and odd terms are the two parts of a complex one that is half as long.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .... import _ir as code
from ...._ir import F64, INT, ONE, ZERO, Atom, const, op, select
from ...._ir.statements import Assign, Call, Routine, View
from ..._numpy import maps
from ..._numpy.routines import defining
from ..._numpy.values import Array
from .points import Point, butterfly

_RADICES = (8, 4, 2, 3, 5, 7)
_GAP = 40  # Between the parts of the buffers, so that they fall in different sets of the cache.
_ROOTS, _FOLDS, _CHIRP, _KERNEL = range(4)  # The sequences in a table.


class Plan(NamedTuple):
    """What all transforms of one length share.

    Attributes:
        step: 2 if the sequence is folded, and otherwise 1.
        length: That of the complex sequence.
        size: The length that the passes work on. It is longer only for Bluestein's method.
        first: The buffer that the passes must start from, in order to end in buffer 0.
        table: Complex sequences of ``size`` terms.
    """

    step: Atom
    length: Atom
    size: Atom
    first: Atom
    table: Atom

    def arguments(self, work: Atom) -> tuple[Atom | View, ...]:
        """Those with which each of the routines begins."""
        return *self[:-1], View(self.table, ZERO), View(work, ZERO)

    def call(self, routine: Routine, work: Atom, *args: Atom, cost: Atom = ZERO) -> None:
        code.emit(Call(routine, (*self.arguments(work), *args), (work,), cost))

    def factors(self, which: Atom | int) -> list[Array]:
        """The parts of one of the table's sequences, as columns."""
        offsets = (self.size * (2 * which + part) for part in (0, 1))
        return [Array(self.table, offset, (self.size, ONE), (ONE, ZERO)) for offset in offsets]

    def buffer(self, work: Atom, lanes: Atom, which: Atom) -> list[Array]:
        """The parts of a buffer. Half of a spectrum has one more term than its folded sequence."""
        offsets = ((2 * which + part) * self._part_size(lanes) for part in (0, 1))
        return [Array(work, offset, (self.size + 1, lanes), (lanes, ONE)) for offset in offsets]

    def work_size(self, lanes: Atom) -> Atom:
        return 4 * self._part_size(lanes)

    def _part_size(self, lanes: Atom) -> Atom:
        return (((self.size + 1) * lanes + 7) & -8) + _GAP


def each_factor(rest: Atom) -> Iterator[tuple[int, Atom]]:
    """Write loops that divide a cell by each radix while they can. Give it, and the quotient."""

    def is_done(radix: int) -> Atom:
        return op("remainder", code.copy(rest), radix) > 0

    for radix in _RADICES:
        with code.until(functools.partial(is_done, radix)):
            quotient = code.copy(rest) // radix
            code.copy(quotient, rest)
            yield radix, quotient


def over_lanes(count: Atom, lanes: Atom) -> Iterator[None]:
    """Write a loop twice, since the vectors must run along the sequence if there is only one."""
    for is_so, width in ((lanes.equals(1), ONE), (lanes > 1, lanes)):
        with code.when(is_so), maps.each((count, width)):
            yield


def _plan_and_work(parameter: Callable[..., Atom]) -> tuple[Plan, Atom]:
    plan = Plan(parameter(), parameter(), parameter(), parameter(), parameter(F64, is_pointer=True))
    return plan, parameter(F64, is_pointer=True)


def _rows(parts: list[Array], start: Atom, step: int = 1) -> list[Array]:
    return [a.viewed(a.shape, (step * a.strides[0], ONE), start * a.strides[0]) for a in parts]


@functools.cache
def transform() -> Routine:
    """From the plan's first buffer to buffer 0. Its flag says that the real side is the output."""
    with defining("fft", stands_alone=True) as (routine, parameter):
        (plan, work), lanes, is_to_real = _plan_and_work(parameter), parameter(), parameter() > 0
        start, end = (plan.buffer(work, lanes, which) for which in (plan.first, ZERO))
        is_folded, zero = plan.step > 1, const(0, F64)

        def multiply(target: list[Array], source: list[Array], which: int, count: Atom) -> None:
            for _ in over_lanes(count, lanes):
                (Point.read(source) * Point.read(plan.factors(which))).write(target)

        with code.when(is_folded & is_to_real):
            for row in (_rows(start, ZERO), _rows(start, plan.length)):
                with maps.each((ONE, lanes)):
                    Point(2 * Point.read(row).real, zero).write(row)
            plan.call(_fold(), work, lanes, plan.first, const(-0.5, F64))
            with maps.each((ONE, lanes)):
                Point(zero, zero).write(_rows(start, plan.length))
        with code.when(plan.size.equals(plan.length)):
            plan.call(_passes(), work, lanes)
        with code.when(plan.size > plan.length):
            multiply(start, start, _CHIRP, plan.length)
            plan.call(_passes(), work, lanes)
            # The inverse transform is the forward one, with the parts swapped before and after.
            multiply(start[::-1], end, _KERNEL, plan.size)
            plan.call(_passes(), work, lanes)
            multiply(end, end[::-1], _CHIRP, plan.length)
        with code.when(is_folded & ~is_to_real):
            with maps.each((ONE, lanes)):
                Point.read(end).write(_rows(end, plan.length))
            plan.call(_fold(), work, lanes, ZERO, const(0.5, F64))
    return routine


@functools.cache
def _fold() -> Routine:
    """Go between half of a spectrum and that of the folded sequence, by a half of either sign."""
    with defining("fft_fold", stands_alone=True) as (routine, parameter):
        (plan, work), lanes = _plan_and_work(parameter), parameter()
        low, half = plan.buffer(work, lanes, parameter()), parameter(F64)
        high = _rows(low, plan.length, -1)
        for _ in over_lanes(plan.length // 2 + 1, lanes):
            a, b = Point.read(low), Point.read(high).conjugate()
            even, odd = (a + b).scaled(0.5), (a - b).turned() * Point.read(plan.factors(_FOLDS))
            even.plus(odd, half).write(low)
            even.plus(odd, -half).conjugate().write(high)
    return routine


@functools.cache
def _passes() -> Routine:
    with defining("fft_passes", stands_alone=True) as (routine, parameter):
        (plan, work), lanes = _plan_and_work(parameter), parameter()
        next_source, next_done, next_rest = map(code.cell_holding, (plan.first, ONE, plan.size))
        for radix, rest in each_factor(next_rest):
            which, done = code.copy(next_source), code.copy(next_done)
            source, target = (plan.buffer(work, lanes, at) for at in (which, 1 - which))
            _write_pass(target, source, plan.factors(_ROOTS), radix, rest, done)
            code.copy(1 - which, next_source)
            code.copy(done * radix, next_done)
        rest, done = code.copy(next_rest), code.copy(next_done)
        with code.when(rest > 1):
            source, target = (plan.buffer(work, lanes, at) for at in (ONE, ZERO))
            _write_last_pass(target, source, plan.factors(_ROOTS), rest, done)
    return routine


def _write_pass(
    target: list[Array], source: list[Array], roots: list[Array], radix: int, rest: Atom, done: Atom
) -> None:
    """Turn ``done`` transforms of length ``radix * rest`` into more, of length ``rest``."""
    run = done * source[0].shape[1]  # This many adjacent numbers share one twiddle factor.

    def runs(parts: list[Array], start: Atom, step: Atom, across: Atom = ONE) -> list[Array]:
        return [part.viewed((rest, run), (step, across), start) for part in parts]

    sources = [runs(source, rest * run * j, run) for j in range(radix)]
    twiddles = [runs(roots, ZERO, done * k, ZERO) for k in range(1, radix)]
    targets = [runs(target, run * k, run * radix) for k in range(radix)]
    with maps.each((rest, run)):
        first, *others = butterfly([*map(Point.read, sources)])
        points = [first, *map(Point.__mul__, others, map(Point.read, twiddles))]
        for point, parts in zip(points, targets, strict=True):
            point.write(parts)


def _write_last_pass(
    target: list[Array], source: list[Array], roots: list[Array], radix: Atom, done: Atom
) -> None:
    """Do an odd factor that is no radix by the definition, taking terms j and -j together."""
    run, half = done * source[0].shape[1], radix // 2

    def at(parts: list[Array], index: Atom) -> list[Array]:
        return [part.viewed((run,), (ONE,), index * run) for part in parts]

    with code.repeat(half + 1) as k:
        # The sums of cosines and of sines, which for k = 0 is zero.
        outputs = at(target, k), at(target, select(k > 0, radix - k, 1))
        with maps.each((run,)):
            Point.read(at(source, ZERO)).write(outputs[0])
            Point(const(0, F64), const(0, F64)).write(outputs[1])
        next_angle = code.cell_holding(ZERO)
        with code.repeat(half) as j:
            angle = code.copy(next_angle) + k
            angle = select(angle < radix, angle, angle - radix)
            code.copy(angle, next_angle)
            cosine, sine = (code.read(part.element(angle * done)) for part in roots)
            pair = at(source, j + 1), at(source, radix - 1 - j)
            with maps.each((run,)):
                a, b, cosines, sines = map(Point.read, (*pair, *outputs))
                cosines.plus(a + b, cosine).write(outputs[0])
                sines.plus((b - a).turned(), sine).write(outputs[1])
        with code.when(k > 0), maps.each((run,)):
            cosines, sines = map(Point.read, outputs)
            (cosines + sines).write(outputs[0])
            (cosines - sines).write(outputs[1])


@functools.cache
def tabulate() -> Routine:
    """Fill a plan's table."""
    with defining("fft_table", stands_alone=True) as (routine, parameter):
        plan, work = _plan_and_work(parameter)
        size, length = plan.size, plan.length
        with code.repeat(plan.step) as which:
            count = select(which.equals(_ROOTS), size, length // 2 + 1)
            per_turn = select(which.equals(_ROOTS), size, 2 * length)
            with maps.each((count, ONE)):
                _on_the_circle(_index(), per_turn).write(plan.factors(which))
        with code.when(size > length):
            start, end = (plan.buffer(work, ONE, which) for which in (plan.first, ZERO))
            with maps.each((size, ONE)):
                index = _index()
                away = op("minimum", index, size - index)
                chirp = _on_the_circle(op("remainder", away * away, 2 * length), 2 * length)
                weight = select(away < length, 1 / code.cast(size, F64), 0)
                chirp.write(plan.factors(_CHIRP))
                chirp.conjugate().scaled(weight).write(start)
            plan.call(_passes(), work, ONE)
            with maps.each((size, ONE)):
                Point.read(end).write(plan.factors(_KERNEL))
    return routine


def _index() -> Atom:
    code.emit(Assign(index := code.variable(INT), "index", ()))
    return index


def _on_the_circle(steps: Atom, per_turn: Atom) -> Point:
    """Go clockwise from 1."""
    angle = -2 * math.pi * (code.cast(steps, F64) / code.cast(per_turn, F64))
    return Point(op("cos", angle), op("sin", angle))
