"""Calls of the layers' primitives, which keep their tuned kernels.

They are called back as other rules are. But plait's own kernels never write to their arguments, and
a native form gives the shapes of their results. So a kernel reads the program's memory, the program
reads the kernel's, and nothing is compiled again to learn a type.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait.rules.engine import Rule, Slot, Totals

from ... import _ir as code
from ..._ir import Atom, DType
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._numpy import maps, memory
from .._numpy.ints_as_floats import require_floats
from .._numpy.operations import Tangents, clear, operation
from .._numpy.values import Array, Number, Numeric, ScalarType, Shape, describe
from .outlines import mapped

_WRITABLE = 0x200
_GLANCE = 256  # So many elements nearly always show that a cotangent is not all zeros.
_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Run(Protocol):
    """The run of a program that calls kernels.

    Attributes:
        kept: What lasts until the run ends, or until a later callback drops it by its place.
        lent: The arrays that the last kernel gave, which are read before another has returned.
    """

    kept: list[Any]
    lent: Sequence[NDArray[Any]]


@dataclass(frozen=True)
class _Operand:
    """Stands for a number or an array among the arguments."""

    place: int
    scalar_type: ScalarType


def call_kernel(rule: Rule, args: Sequence[Any], shapes: Sequence[Shape]) -> list[Array]:
    """Write a call whose results have these shapes, and the dtype of its first argument."""
    operands: list[Array] = []
    outlines = [mapped(lambda value: _outline(value, operands), arg) for arg in args]
    dtype = operands[0].dtype
    if dtype.kind != "f":
        raise Declined(f"{rule.name} is given {dtype}")
    # Inside a loop, a kernel's own results would pile up. A copy can use the same buffer each time.
    lasts = not code.depth()
    call, place = _Call(rule, outlines, operands, shapes, lasts=lasts), code.natural()
    sizes = [size for shape in shapes for size in shape]
    given = _called(call, [*_words(operands), *sizes], [(shape, dtype) for shape in shapes], place)
    outputs = given if lasts else [memory.allocate(shape, dtype) for shape in shapes]

    def linearised(d: Tangents) -> None:
        pull = _Pull(call, [x in d for x in operands], [y in d for y in outputs])
        sources, results = ([d[x] for x in side if x in d] for side in (operands, outputs))
        # The pullback reads these, so the backward pass must first bring back what they held.
        held = [*operands, *outputs] if lasts else operands

        def transposed(_: object) -> None:
            with operation([*results, *operands], sources, refuse, keeps=[place, *held]):
                words = [place, *_words(results), *[x.pointer for x in held]]
                parts = _called(pull, words, [(x.shape, x.dtype) for x in sources])
                for source, part in zip(sources, parts, strict=True):
                    maps.fill(source, part, "add")
                clear(*[] if lasts else results)

        with operation(sources, results, refuse, transposed, keeps=[place, *held]):
            code.check(code.FALSE)  # A rule gives only a pullback.

    def refuse(_: Tangents) -> None:
        raise code.refusal("the second derivative of a layer's kernel is not compiled")

    with operation(operands, outputs, linearised, keeps=[place]):
        for output, result in () if lasts else zip(outputs, given, strict=True):
            maps.fill(output, result)
    return outputs


def _outline(value: Any, operands: list[Array]) -> Any:
    """Give a setting as it is, and put a number or an array in ``operands``."""
    if isinstance(value, Number) and value.pin and value.dtype.kind != "f":
        return value.pin()
    if not isinstance(value, Numeric):
        if not isinstance(value, int | float | str | None):
            raise Declined(f"{describe(value)} cannot be passed to a kernel")
        return value
    require_floats(value)
    array = memory.stored(value)
    if not (isinstance(array, Array) and array.is_contiguous) or array.is_read_only:
        array = memory.copied(array)
    operands.append(array)
    scalar_type = value.scalar_type if isinstance(value, Number) else ScalarType.BOXED
    return _Operand(len(operands) - 1, scalar_type)


def _words(arrays: Sequence[Array]) -> list[Atom]:
    return [word for x in arrays for word in (x.pointer, x.offset, *x.shape)]


def _called(
    function: Callable[..., Sequence[int]],
    words: Sequence[Atom],
    results: Sequence[tuple[Shape, DType]],
    *more: Atom,
) -> list[Array]:
    """Write a callback that gives the address of each result, and then ``more`` integers."""
    addresses = [code.natural() for _ in results]
    code.emit(ir.Callback(function, (*words,), (*addresses, *more), line=code.builder().line))
    arrays = []
    for address, (shape, dtype) in zip(addresses, results, strict=True):
        pointer = code.variable(dtype, is_pointer=True)
        code.emit(ir.Allocate(pointer, code.product(shape), address=address))
        arrays.append(memory.contiguous(pointer, [*map(code.representative, shape)]))
    return arrays


class _Call:
    """The callback of the forward pass.

    Attributes:
        pulls: How many derivatives go back through it.
    """

    def __init__(
        self,
        rule: Rule,
        outlines: list[Any],
        operands: list[Array],
        shapes: Sequence[Shape],
        *,
        lasts: bool,
    ) -> None:
        self.rule, self.outlines, self.pulls, self._lasts = rule, outlines, 0, lasts
        self.dtype, self.ranks = operands[0].dtype, [*map(len, shapes)]
        self._types = [(x.dtype, x.ndim) for x in operands]
        self._fills = [
            (at, outline) for at, outline in enumerate(outlines) if _holds_an_operand(outline)
        ]

    def __call__(self, run: Run, *words: int) -> Sequence[int]:
        rest = iter(words)
        operands = [_view(rest, dtype, rank) for dtype, rank in self._types]
        args = [*self.outlines]
        for at, outline in self._fills:
            args[at] = _filled(outline, operands)
        result, pullback = (
            self.rule.body(*args) if self.pulls else (self.rule.function(*args), None)
        )
        results = [_own(y, operands) for y in (result if len(self.ranks) > 1 else [result])]
        for y, rank in zip(results, self.ranks, strict=True):
            if y.dtype != self.dtype or y.shape != tuple([next(rest) for _ in range(rank)]):
                raise TypeError(f"{self.rule.name} gave another result than its form foretold.")
        run.lent = results
        if self._lasts:
            run.kept.append(results)
        if self.pulls:
            run.kept.append((pullback, operands))
        return [*[y.ctypes.data for y in results], len(run.kept) - 1]

    def __repr__(self) -> str:
        return f"{self.rule.name}: kernel"


class _Pull:
    """The callback of a backward pass, given which operands and results have cotangents."""

    def __init__(self, call: _Call, varying: list[bool], used: list[bool]) -> None:
        self._call, self._used = call, used
        call.pulls += 1
        places = {x.place: at for at, x in enumerate(call.outlines) if type(x) is _Operand}
        self._wanted = [(at, places[at]) for at, varies in enumerate(varying) if varies]

    @np.errstate(all="ignore")
    def __call__(self, run: Run, place: int, *words: int) -> Sequence[int]:
        call, rest = self._call, iter(words)
        pullback, operands = run.kept[place]
        if call.pulls == 1:
            run.kept[place] = None
        seeds = [
            _view(rest, call.dtype, rank) if is_used else None
            for rank, is_used in zip(call.ranks, self._used, strict=True)
        ]
        # As in an engine, a result that nothing uses has no cotangent, and not one of zero.
        is_used = any(seed is not None and _has_nonzeros(seed) for seed in seeds)
        parts = pullback(tuple(seeds) if len(seeds) > 1 else seeds[0]) if is_used else None
        fitted = [_fitted(parts and parts[arg], operands[at]) for at, arg in self._wanted]
        # A seed may be what the last kernel lent, which is let go here.
        run.lent = [_own(part, [seed for seed in seeds if seed is not None]) for part in fitted]
        return [part.ctypes.data for part in run.lent]

    def __repr__(self) -> str:
        return f"{self._call.rule.name}: pullback"


def _holds_an_operand(outline: Any) -> bool:
    if isinstance(outline, tuple):
        return any(map(_holds_an_operand, outline))
    return type(outline) is _Operand


def _filled(outline: Any, operands: list[NDArray[Any]]) -> Any:
    if isinstance(outline, tuple):
        return tuple.__new__(type(outline), [_filled(part, operands) for part in outline])
    if type(outline) is not _Operand:
        return outline
    array = operands[outline.place]
    if outline.scalar_type.may_be_boxed:
        return array
    return array.item() if outline.scalar_type is ScalarType.PYTHON else array[()]


def _view(words: Iterator[int], dtype: DType, rank: int) -> NDArray[Any]:
    """An array over the program's memory, which may be the workspace or an input."""
    address = next(words) + next(words) * dtype.itemsize
    shape = [next(words) for _ in range(rank)]
    if not (size := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, _memory_at(address, size, _WRITABLE))


def _own(result: NDArray[Any], operands: list[NDArray[Any]]) -> NDArray[Any]:
    """A result in row order, and in memory of its own that the program may write to."""
    is_apart = not any(np.may_share_memory(result, x) for x in operands)
    return result if is_apart and result.flags.carray else result.copy()


def _has_nonzeros(x: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(x.ravel()[:_GLANCE]) or x.any())


def _fitted(part: Any, operand: NDArray[Any]) -> NDArray[Any]:
    """A pullback's cotangent, thunk or None, as an array like the operand."""
    totals, slot = Totals(), Slot(operand)
    totals.add(slot, part)
    if (total := totals.pop(slot)) is None:
        return np.zeros_like(operand)
    return np.asarray(total)
