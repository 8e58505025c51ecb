"""The functions of `plait.rules.native`, in which native forms are written."""

import copy
import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from plait import functors, rules
from plait.rules import native

from ... import _ir as code
from ..._ir import BOOL, F64, ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._numpy import maps, memory
from .._numpy.creation import arange
from .._numpy.elementwise import apply, converted, detached, with_slopes
from .._numpy.operations import Tangents, clear, operation
from .._numpy.values import Array, Number, Numeric, ScalarType, constant
from . import trees
from .composites import Composites
from .effects import Kept, Run, kept
from .heap import made_here
from .kernels import call_kernel
from .objects import Bound, Container, Function, Outside, plain, reachable, storable
from .procedures import Traced, calling, procedure, trace

_THUNK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


def _callable(f: Traced) -> Bound:
    return Bound(Traced.value, (f,))


def _traced(run: Composites, f: Any, *like: Any, lasts: bool = False) -> Bound:
    function = trace(lambda args: run.call(f, args, {}), like)
    for atom in function.free_atoms if constant(lasts) else ():
        if atom.is_pointer:
            reason = "an array is written to, and a solver's result may still need it as it was"
            code.emit(ir.Freeze(atom, code.refusal(reason)))
    return _callable(function)


def _pull(run: Composites, f: Bound, argnums: tuple[int, ...], *args: Any) -> Any:
    return f.args[0].pull(argnums, *args)


def _assumed(run: Composites, f: Callable[[], Any]) -> Any:
    run.inputs.refuse_if(f"{run.inputs.constant(f)}() != {run.inputs.constant(value := f())}")
    return value


def _as_now(run: Composites, value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_as_now(run, part) for part in value)
    if not isinstance(value, Number):
        return value
    return value.pin() if value.pin else code.assumed(value.atom)


def _is_in_training_model(run: Composites, layer: Any) -> bool:
    methods = [frame for frame in reversed(run.frames) if "self" in frame.names]
    for owner in [layer, *[frame.variables.get("self") for frame in methods]]:
        if not isinstance(owner, Outside) or owner.path is None:
            return False
        if any(path and path[: len(owner.path)] == owner.path for path in run.inputs.leaves):
            return True
        if functors.trainables(owner.example):  # It is frozen by a model around it.
            return False
    return True


def _decline(run: Composites, reason: str) -> None:
    raise Declined(reason)


def _by_kernel(run: Composites, f: Any, args: tuple[Any, ...], *shapes: Any) -> Any:
    rule = rules.rule_for(f)
    if not run.can_call_kernels or rule is None or not rule.is_builtin:
        raise Declined("this layer keeps its kernel, which the general tier calls")
    sizes = [tuple(map(memory.size_from, shape)) for shape in shapes]
    results = call_kernel(rule, args, sizes)
    run.gains.note_callback(args[0].shape)
    return tuple(results) if len(shapes) > 1 else results[0]


def _record(run: Composites, cls: type, **fields: Any) -> Container:
    return Container(cls, {name: storable(value) for name, value in fields.items()}, made_here())


def _replacing(run: Composites, tree: Any, old: Array, new: Numeric) -> Any:
    run.inputs.keep_untied({x.pointer for x in trees.floats_in(tree) if isinstance(x, Array)})
    new = memory.stored(new)
    return trees.mapped(lambda leaf: new if leaf is old else leaf, tree, is_differentiated=True)


def _with_slope(run: Composites, value: Any, source: Any, slope: Any) -> Numeric:
    unknown = code.refusal("the second derivative of a solution is not compiled")
    value, source, slope = (memory.stored(memory.numeric(x)) for x in (value, source, slope))
    slope = memory.stored(with_slopes(detached(slope), [source], [unknown]))
    return with_slopes(detached(value), [source], [slope])


def _with_pullback(
    run: Composites, value: Any, pullback: Any, f: Bound, inputs: tuple[Any, ...], *settings: Any
) -> Array:
    """Which leaves need a gradient is known only when the program is linearised.

    So the pullback is written then, as a procedure, by an interpreter that has no frames open.
    """
    function: Traced = f.args[0]
    value = memory.stored(value)
    operands = [memory.copied(converted(memory.numeric(plain(x)), F64)) for x in inputs]
    held = [
        memory.contiguous(atom, [size]) if atom.is_pointer else memory.filled([ONE], atom.dtype, x)
        for atom, size in function.outer
        for x in [Number(atom)]
    ]
    memory.settle()
    result, later = memory.allocate(value.shape, F64), copy.copy(run)
    later.frames = run.frames[-1:]

    def linearised(d: Tangents) -> None:
        active = [(slot, x) for slot, x in zip(function.outer, held, strict=True) if x in d]
        if any(x.dtype != F64 for _, x in active):
            raise code.refusal("a solver's function is compiled only for leaves of float64")
        offsets = [ZERO]
        for _, x in active:
            offsets.append(offsets[-1] + x.shape[0])
        leaves, dleaves = (memory.allocate(offsets[-1:], F64) for _ in range(2))
        for (_, x), offset in zip(active, offsets, strict=False):
            maps.fill(dleaves.part(offset, x.shape[0]), d[x])
            with code.untracked():
                maps.fill(leaves.part(offset, x.shape[0]), x)
        opened = function.with_leaves([*zip([slot for slot, _ in active], offsets, strict=False)])
        of_inputs = [d[x] if x in d else None for x in operands]  # noqa: SIM401
        sources = [dleaves if active else None, *of_inputs]

        def cotangents(cotangent: Array, can_stop: Number) -> Iterator[Numeric]:
            given = [_callable(opened), leaves, cotangent, can_stop, *map(memory.loaded, operands)]
            found = later.call_plaits(pullback, [*given, *settings], {})
            for part, source in zip(found, sources, strict=True):
                if source is not None:
                    yield later.call(part, [], {}) if isinstance(part, Function) else part

        wanted = [source for source in sources if source is not None]
        given = [*held, *operands]
        _write_linear(cotangents, given, wanted, d[result], is_last_chance=not run.is_one_pass)

    keeps = [x for x in reachable(settings, set()) if isinstance(x, Array)]
    numbers = [x.atom for x in reachable(settings, set()) if isinstance(x, Number)]
    atoms: list[Array | Atom] = [*keeps, *numbers, *function.free_atoms]
    with operation([*held, *operands], [result], linearised, keeps=atoms):
        maps.fill(result, value)
    return result


def _write_linear(
    cotangents: Callable[[Array, Number], Iterator[Numeric]],
    inputs: list[Array],
    sources: list[Array],
    result: Array,
    *,
    is_last_chance: bool,
) -> None:
    """Write the tangent of a result, of which only the transpose is known.

    Args:
        inputs: The values on which that transpose depends. No further derivative may reach them.
        is_last_chance: The backward pass cannot hand the call over, so the forward one tries it.
    """
    arrays = [result, *sources]
    with code.untracked(), code.inside() as scope:
        formals = [memory.contiguous(code.variable(F64, is_pointer=True), x.shape) for x in arrays]
        can_stop = Number(code.variable(BOOL), ScalarType.PYTHON)
        for total, part in zip(formals[1:], cotangents(formals[0], can_stop), strict=True):
            maps.fill(total, memory.fitted(part, total.shape, F64), "add")
        memory.settle()
    callee = procedure("adjoint", scope.block, [*[x.pointer for x in formals], can_stop.atom])
    callee.is_approximate = True
    keeps: list[Array | Atom] = [*inputs, *callee.parameters[len(arrays) + 1 :]]

    def call(given: Sequence[Array], can_stop: Atom) -> None:
        pointers = [x.pointer for x in given]
        code.emit(calling(callee, [*pointers, can_stop], pointers[1:]))

    def transposed(_: object) -> None:
        with operation([result, *inputs], sources, refuse, keeps=keeps):
            call(arrays, code.FALSE if is_last_chance else code.TRUE)
        clear(result)

    def refuse(_: Tangents) -> None:
        raise code.refusal("the second derivative of a solution is not compiled")

    if is_last_chance:
        with code.untracked():
            places = arange(Number(code.product(result.shape)))
            seed = memory.copied(apply(np.cos, converted(places, F64)))
            call([seed, *[memory.filled(x.shape, F64) for x in sources]], code.TRUE)
    with operation(sources, [result], refuse, transposed, keeps=keeps):
        code.check(code.FALSE)  # There is only a pullback.


class _Stopped(Exception):
    """A procedure that Python called has ended the run, and has left the reason in its record."""


class _Job:
    """The callback that runs a job. Its first word is the record of the procedure's call."""

    def __init__(self, job: Callable[..., None], given: Kept, has_vector: bool) -> None:
        self._job, self._given, self._has_vector = job, given, has_vector

    def __call__(self, run: Run, record: int, *words: int) -> Sequence[int]:
        rest = iter(words)
        buffers, outputs, args = self._given.value(
            lambda array: run.array(next(rest), [next(rest) for _ in array.shape], array.dtype)
        )
        with suppress(_Stopped):
            self._job(self._function(record, *buffers), outputs, *args)
        return ()

    def _function(self, record: int, result: Any, *args: Any) -> Callable[..., Any]:
        thunk, address = _THUNK(ctypes.c_size_t.from_address(record).value), ctypes.c_void_p(record)
        first, last = args[0].data, args[-1].data  # A memoryview is the quickest to write to.
        place = slice(None) if self._has_vector else 0

        def function(*values: Any) -> Any:
            if len(values) == 2:
                first[0] = values[0]
            last[place] = values[-1]
            if thunk(address):
                raise _Stopped
            return result

        return function

    def __repr__(self) -> str:
        return self._job.__name__


def _in_python(run: Composites, job: Any, f: Bound, outputs: tuple[Array, ...], *args: Any) -> None:
    function: Traced = f.args[0]
    result, buffers = function.blank(), [*map(function.blank, range(len(function.arguments)))]
    shared = [Kept(lambda *arrays: arrays, (*arrays,)) for arrays in ([result, *buffers], outputs)]
    given = Kept(lambda *parts: parts, (*shared, kept(args)))
    with code.untracked():
        arrays = [x if isinstance(x, Array) else memory.copied(x) for x in given.leaves()]
    words = tuple(word for x in arrays for word in (x.pointer, *x.shape))
    callback = _Job(job, given, function.arguments[-1][0].is_pointer)
    writes, lent = tuple(x.pointer for x in outputs), function.call(buffers, result)
    code.emit(ir.Callback(callback, words, (), writes, code.builder().line, lent))


INTRINSICS: dict[Any, Callable[..., Any]] = {
    Traced.value: lambda run, f, *args: f.value(*args),
    native.as_now: _as_now,
    native.assumed: _assumed,
    native.by_kernel: _by_kernel,
    native.decline: _decline,
    native.in_place_of_kernel: lambda run, work: run.gains.note_kernel(memory.size_from(work)),
    native.in_python: _in_python,
    native.is_in_training_model: _is_in_training_model,
    native.is_mapped: lambda run: run.is_mapped,
    native.is_same_function: lambda run, f, known: f is known,
    native.pull: _pull,
    native.record: _record,
    native.replacing: _replacing,
    native.traced: _traced,
    native.with_pullback: _with_pullback,
    native.with_slope: _with_slope,
}
