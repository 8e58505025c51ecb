"""Running a part. Its forward pass keeps a workspace, in which the backward pass later goes on."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait.rules.context import Doubts

from .._frontend._crossing.inputs import PartInputs
from .._frontend._crossing.results import STEP_WORD, Output
from .._ir import statements as ir
from .._llvm.symbols import link_fortran
from .budget import Budget
from .callbacks import Vjp, remembering
from .entry import Entry, Stop
from .launch import fetching
from .workspace import Workspace
from .writing import can_write

_FIRST_SIZE = 1 << 10  # A part in a loop holds a workspace for each step.
_MOST_KEPT = 1 << 30


@dataclass
class Part:
    """A part, before it is machine code. An input or an output is known by its place.

    Attributes:
        seeds: The input for the cotangent of each output that can have one.
        block: Runs one pass or the other, as ``is_backward`` says.
        result: Python that builds the function's result, and its changes, from outputs and objects.
        objects: The variables of those objects.
        written: For each input that is written to, the output that holds its final contents.
        addresses: For each input that an output may be a view of, Python for its address.
        apart: Python that tells whether the complex arrays share no memory, if they may.
        cotangents: Python for that of each input.
    """

    inputs: PartInputs
    outputs: list[Output]
    seeds: dict[int, ir.Input]
    is_backward: ir.Input
    block: ir.Block
    layout: str
    result: str
    objects: list[str]
    written: dict[int, int]
    addresses: dict[int, str]
    apart: str
    cotangents: list[str]


class Paused:
    """A forward pass that has finished. Its inputs must be as they were when `backward` is called.

    Attributes:
        outputs: New numbers, arrays and lists. One that shares memory is a view, or the same array.
        views: The places of those that share memory. They take no cotangents of their own.
    """

    __slots__ = ("answers", "outputs", "passed", "server", "space", "values", "views")

    answers: dict[Any, Any]
    outputs: list[Any]
    views: Sequence[int]
    values: Sequence[Any]
    passed: tuple[Any, ...]
    space: Workspace | None
    server: Any

    def finish(self) -> None:
        """Print, log and warn as the forward pass would have."""
        if self.server:
            self.server.finish()


class PartLauncher:
    """A part's machine code, and the generated Python around it.

    Args:
        budget: A forward pass that needs more memory than this stops as `Status.FULL`.

    Attributes:
        fetch: From ``(f, args, {})`` to the inputs, the values that they come from, and the objects
            that are read. It gives NotImplemented if a guard fails.
        result: From the outputs and those objects to the function's result, and a list of the
            objects to change. Each comes with a list's new items, or a dict of what is assigned.
        trainable: The places of the inputs that get cotangents.
        constant: Those of the other floats, which must not need any.
        arrays: Those of the arrays.
        sources: For each output that can have a cotangent, the inputs whose derivatives reach it.
        precision: The spacing, near 1, of the narrowest floats in the part.
        is_approximate: The gradient is right only to a solver's tolerance.
    """

    def __init__(self, part: Part, vjp: Vjp, budget: Budget) -> None:
        self._budget = budget
        given = [fetched.input for fetched in part.inputs.fetched]
        parameters = [*given, part.is_backward, *part.seeds.values()]
        self._entry = Entry(parameters, part.block, len(part.layout), vjp, True)
        self._size = max(_FIRST_SIZE, 1 << self._entry.least_size.bit_length())
        self._unpack, self._idle = struct.Struct(part.layout).unpack_from, list[Workspace]()
        self.written = part.written
        self.trainable = sorted(set[int]().union(*[output.sources for output in part.outputs]))
        floats = [at for at, x in enumerate(given) if x.atom.dtype.kind == "f"]
        self.constant = [at for at in floats if not given[at].is_trainable]
        self.arrays = [at for at, x in enumerate(given) if x.shape]
        self.sources = {at: part.outputs[at].sources for at in part.seeds}
        dtypes = {atom.dtype for statement in ir.walk(part.block) for atom in statement.uses()}
        self.precision = float(np.finfo(np.float32 if np.dtype("f") in dtypes else float).eps)
        self.is_approximate = any(x.is_approximate for x in ir.procedures_in(part.block))
        self._blanks = [
            np.zeros((0,) * len(s.shape)) if s.shape else 0 for s in part.seeds.values()
        ]
        self._may_share = bool(part.apart) or any(output.place for output in part.outputs)
        namespace = {**part.inputs.constants, "zeros": np.zeros}
        exec(compile(_python_for(part), "<plait native>", "exec"), namespace)
        self.fetch: Callable[..., Any] = namespace["fetch"]
        self.result: Callable[..., tuple[Any, list[Any]]] = namespace["result"]
        self._passed, self._outputs = namespace["passed"], namespace["outputs"]
        self._places, self._cotangents = namespace["places"], namespace["cotangents"]

    def forward(self, values: Sequence[Any], sources: Sequence[Any]) -> Paused | tuple[Stop, int]:
        """Run the forward pass, which changes nothing. If it stops, say why, and at which step.

        Args:
            values: The inputs, with arrays in C's order.
            sources: The objects that they come from.
        """
        if self.written and not all(can_write(at, sources) for at in self.written):
            return Stop(ir.Status.RAISES, ""), -1
        run = Paused()
        run.values, run.views, run.answers = values, (), {}
        if (stopped := self._start(run)) is not None:
            return stopped
        assert run.space is not None
        results = self._unpack(run.space.memory)
        run.outputs = self._outputs(results)
        if self._may_share and not (
            (places := self._places(results)) and _share(run, sources, *places)
        ):
            return Stop(ir.Status.RAISES, ""), -1
        return run

    def backward(self, run: Paused, seeds: Sequence[Any]) -> tuple[Any, ...]:
        """From a cotangent for each key of `sources`, give one for each input, or None.

        A complex seed is given as real pairs. A second call runs the forward pass again, since
        the first uses up the workspace.
        """
        while True:
            # The doubts that later steps have raised were not there the first time.
            if run.space is None and (stopped := Doubts().run(self._start, run)) is not None:
                if stopped[0].status is not ir.Status.FULL:
                    raise stopped[0].error or AssertionError(stopped)
                self._budget.exceed()
                continue
            space, run.space = run.space, None
            assert space is not None
            exit = self._entry.call(
                space.address, space.size, run.server, *run.passed, True, *seeds
            )
            if not exit:
                break
            if (stop := self._mend(exit, space)) is not None:
                if stop.status is not ir.Status.FULL:
                    raise stop.too_late()
                self._budget.exceed()
                self._mend(exit, space)
        cotangents: tuple[Any, ...] = self._cotangents(self._unpack(space.memory), *run.passed)
        self._keep(space)
        return cotangents

    def _start(self, run: Paused) -> tuple[Stop, int] | None:
        entry = self._entry
        while True:
            try:
                space = self._idle.pop()
            except IndexError:
                space = Workspace(self._size)
            server = run.server = entry.server and _serving(entry.server, space, run.answers)
            passed = run.passed = self._passed(*run.values)
            space.memory[:8] = _NO_STEP
            try:
                exit = entry.call(space.address, space.size, server, *passed, False, *self._blanks)
            except Exception as error:
                if not server:
                    raise
                stop: Stop | None = Stop(ir.Status.RAISES, server.line_of(error), error)
            else:
                if not exit:
                    run.space = space
                    return None
                stop = self._mend(exit, space)
            if stop is not None:
                step = self._unpack(space.memory)[STEP_WORD]
                self._keep(space)
                return stop, step

    def _mend(self, exit: int, space: Workspace) -> Stop | None:
        status, line = self._entry.exits[exit]
        if status == ir.Status.FULL:
            growth = 2 if space.size < 1 << 16 else 4
            if (
                larger := int(min(growth * space.size, self._budget.limit)) // 64 * 64
            ) <= space.size:
                return Stop(status, line)
            self._size = max(self._size, larger)
            self._idle.clear()
        elif status == ir.Status.UNLINKED:
            link_fortran()
        else:
            return Stop(status, line)
        return None

    def _keep(self, space: Workspace) -> None:
        if space.size == self._size and (len(self._idle) + 1) * space.size <= _MOST_KEPT:
            self._idle.append(space)


_NO_STEP = struct.pack("q", -1)


def _serving(server: Callable[[Workspace], Any], space: Workspace, answers: dict[Any, Any]) -> Any:
    with remembering(answers):
        return server(space)


def _python_for(part: Part) -> str:
    def listed(texts: Any) -> str:
        return "".join(f"{text}, " for text in texts)

    inputs, passed, names = part.inputs, [], []
    for at, fetched in enumerate(inputs.fetched):
        names.append(f"p{at}")
        passed.append(f"p{at}.copy()" if at in part.written else f"p{at}")
        if fetched.input.shape and fetched.input.is_trainable:
            names.append(f"d{at}")
            passed.append(f"zeros(p{at}.shape, p{at}.dtype)")
    groups = [fetched.text for fetched in inputs.fetched], inputs.sources, part.objects
    addresses = listed(f"{text}: {at}" for at, text in part.addresses.items())
    places = listed(f"{at}: {x.place}" for at, x in enumerate(part.outputs) if x.place)
    return fetching(inputs, listed(f"[{listed(group)}]" for group in groups)) + "\n".join(
        [
            f"def passed({listed(n for n in names if n[0] == 'p')}): return ({listed(passed)})",
            f"def outputs(r): return [{listed(output.text for output in part.outputs)}]",
            f"def places(r): return {part.apart or True} and ({{{addresses}}}, {{{places}}})",
            f"def result(o, x): return {part.result}",
            f"def cotangents(r, {listed(names)}): return ({listed(part.cotangents)})",
        ]
    )


def _share(
    run: Paused, sources: Sequence[Any], inputs: dict[int, int], places: dict[int, tuple[int, ...]]
) -> bool:
    """Make outputs share memory as they would in NumPy, and tell whether that could be done."""
    outputs, views, first_at = run.outputs, [], dict[int, int]()
    for at, (address, offset, *strides) in places.items():
        copy = outputs[at]
        if not copy.size:
            continue
        if address in inputs:
            outputs[at] = _view_of(sources[inputs[address]], offset, copy.shape, strides)
        elif (first := first_at.setdefault(address, at)) != at:
            is_same = places[first] == places[at] and outputs[first].shape == copy.shape
            outputs[at] = outputs[first] if is_same else None
        else:
            continue
        if outputs[at] is None:
            return False
        views.append(at)
    run.views = views
    return True


def _view_of(array: Any, offset: int, shape: tuple[int, ...], strides: list[int]) -> Any:
    """Machine code sees an input in C's order, and counts in elements."""
    if type(array) is not np.ndarray or array.dtype.kind == "c":
        return None
    in_order = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    if (offset, shape, strides) == (0, array.shape, in_order):
        return array
    if not array.flags.c_contiguous:
        return None
    size = array.itemsize
    try:
        return np.ndarray(shape, array.dtype, array, offset * size, [n * size for n in strides])
    except (TypeError, ValueError):  # It is a view of a longer input that starts at the same place.
        return None
