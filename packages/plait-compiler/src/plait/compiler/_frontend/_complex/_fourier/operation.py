"""The discrete Fourier transform as one linear operation, of which all the others are made."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .... import _ir as code
from ...._ir import F64, ONE, ZERO, Atom, DType, const, op
from ...._ir.statements import Call, Routine, View
from ..._numpy import maps, memory
from ..._numpy.operations import Tangents, clear, operation
from ..._numpy.routines import defining
from ..._numpy.values import Array
from . import stockham
from .planning import plan_for

# The real and imaginary parts of a sequence, or one array if the other side is half a spectrum.
# A part that is None is zero, or is not wanted.
Parts = Sequence[Array | None]

_LANES = 8
_CACHED_POINTS = 1024  # Two buffers of this many points fit in the level-1 cache.


def dft(
    x: Parts, axis: int, length: Atom, scale: Atom, *, is_inverse: bool, is_to_real: bool = False
) -> list[Array]:
    """Transform along an axis, which is first cut or padded to a length.

    One array gives half of a spectrum. ``is_to_real`` takes no more than half of a spectrum, and
    gives the real part of the result.
    """
    like = _present(x)[0]
    kept = length // 2 + 1 if len(x) == 1 else length
    shape = (*like.shape[:axis], kept, *like.shape[axis + 1 :])
    out = [memory.allocate(shape, like.dtype) for _ in range(1 if is_to_real else 2)]
    order = [at for at in range(like.ndim) if at != axis] + [axis]
    count = op("minimum", like.shape[axis], length)
    given = [None if part is None else part.part(ZERO, count, axis).permuted(order) for part in x]
    plan = plan_for(length, is_real=is_to_real or len(x) == 1)
    _Transform([part.permuted(order) for part in out], given, plan, scale, is_inverse).write()
    return out


def _present(parts: Parts) -> list[Array]:
    return [part for part in parts if part is not None]


@dataclass
class _Transform:
    """It stores or adds the first terms of the transform of ``x`` along its last axis."""

    out: Parts
    x: Parts
    plan: stockham.Plan
    scale: Atom
    is_inverse: bool
    adds: bool = False

    def write(self) -> None:
        outputs, keeps = _present(self.out), (*self.plan, self.scale)
        inputs = _present(self.x) + (outputs if self.adds else [])
        with operation(inputs, outputs, self._linearised, self._transposed, keeps=keeps):
            batch, (rows,) = outputs[0].shape[:-2], outputs[0].shape[-2:-1] or (ONE,)
            most = const(_LANES)
            if outputs[0].strides[-2:-1] == (ONE,):  # Long stretches of memory are quicker to copy.
                fitting = (const(_CACHED_POINTS) // self.plan.size) & -_LANES
                most = op("maximum", fitting, 2 * _LANES)
            work = memory.allocate([self.plan.work_size(op("minimum", rows, most))], F64).pointer
            with (
                maps.each_index(batch) as index,
                code.repeat(code.ceil_divide(rows, most)) as group,
            ):
                start = group * most
                self._write_group(work, index, start, op("minimum", rows - start, most))

    def _linearised(self, d: Tangents) -> None:
        def tangents(parts: Parts) -> Parts:
            return [d[part] if part is not None and part in d else None for part in parts]

        if _present(tangents(self.x)):
            replace(self, out=tangents(self.out), x=tangents(self.x)).write()

    def _transposed(self, _: object) -> None:
        replace(self, out=self.x, x=self.out, is_inverse=not self.is_inverse, adds=True).write()
        if not self.adds:
            clear(*_present(self.out))

    def _write_group(self, work: Atom, index: Sequence[Atom], start: Atom, lanes: Atom) -> None:
        plan = self.plan
        source, result = (plan.buffer(work, lanes, which) for which in (plan.first, ZERO))
        for buffer, (part, sign) in zip(source, self._columns(self.x, index, start), strict=True):
            count = ZERO if part is None else part.shape[0]
            if part is not None:
                _copy(buffer, part, count, lanes, sign, adds=False)
            rest = (buffer.shape[0] - count) * lanes
            code.emit(Call(_clear(), (rest, buffer.element(count)), (work,)))
        is_to_real = const(len(self.out) == 1)
        plan.call(stockham.transform(), work, lanes, is_to_real, cost=16 * plan.size * lanes)
        for buffer, (part, sign) in zip(result, self._columns(self.out, index, start), strict=True):
            if part is not None:
                _copy(part, buffer, part.shape[0], lanes, sign * self.scale, adds=self.adds)

    def _columns(
        self, parts: Parts, index: Sequence[Atom], start: Atom
    ) -> list[tuple[Array | None, Atom]]:
        """What goes with each part of a buffer, and its sign. An inverse conjugates both sides."""

        def columns(array: Array) -> Array:
            if array.ndim == 1:
                return array.viewed((*array.shape, ONE), (*array.strides, ZERO))
            return array.at(*index).part(start, ONE).permuted([1, 0])

        real, *imag = [None if part is None else columns(part) for part in parts]
        one = const(1, F64)
        if imag or real is None:
            return [(real, one), (imag[0], -one if self.is_inverse else one)]
        step, (count, _), (along, across) = self.plan.step, real.shape, real.strides
        even = real.viewed((code.ceil_divide(count, step), ONE), (along * step, across))
        odd = real.viewed((count - even.shape[0], ONE), even.strides, along)
        return [(even, one), (odd, one)]


def _copy(to: Array, of: Array, count: Atom, lanes: Atom, scale: Atom, *, adds: bool) -> None:
    args: tuple[Atom | View, ...] = count, lanes, scale
    args += to.element(), *to.strides, of.element(), *of.strides
    code.emit(Call(_copier(to.dtype, of.dtype, adds), args, (to.pointer,)))


@functools.cache
def _copier(to: DType, of: DType, adds: bool) -> Routine:
    name = f"fft_{'add' if adds else 'copy'}_{of}_to_{to}"
    with defining(name, stands_alone=True) as (routine, parameter):
        count, lanes, scale = parameter(), parameter(), parameter(F64)
        target, source = (
            View(parameter(dtype, is_pointer=True), ZERO, (parameter(), parameter()))
            for dtype in (to, of)
        )

        def move(targets: Sequence[View], sources: Sequence[View]) -> None:
            values = [scale * code.cast(code.read(view), F64) for view in sources]
            for view, value in zip(targets, values, strict=True):
                code.write(view, value, "add" if adds else None)

        # A transposition goes one number at a time, and a loop over so few lanes would double that.
        is_unrolled = lanes.equals(_LANES) & ~target.strides[1].equals(source.strides[1])
        with code.when(is_unrolled):
            sides = [
                [View(pointer, across * lane, (along,)) for lane in range(_LANES)]
                for pointer, _, (along, across) in (target, source)
            ]
            with maps.each((count,)):
                move(*sides)
        with code.when(~is_unrolled):
            for _ in stockham.over_lanes(count, lanes):
                move([target], [source])
    return routine


@functools.cache
def _clear() -> Routine:
    with defining("fft_clear", stands_alone=True) as (routine, parameter):
        count, pointer = parameter(), parameter(F64, is_pointer=True)
        with maps.each((count,)):
            code.write(View(pointer, ZERO, (ONE,)), const(0, F64))
    return routine
