"""The loop that `vmap` and Jacobians write, which a later pass may put on lanes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .... import _ir as code
from ...._ir import Atom
from ...._ir import statements as ir
from ..._numpy import memory
from ..._numpy.values import Array


class Batch:
    """A loop whose steps each fill their own part of some new arrays."""

    def __init__(self) -> None:
        self.scope, self._outputs = code.Scope(), list[Atom]()
        with self.step():
            self.index = code.natural()

    @contextmanager
    def step(self) -> Iterator[None]:
        with code.inside(self.scope):
            yield
            memory.settle()

    def output(self, shape: Sequence[Atom], dtype: code.DType) -> Array:
        array = memory.allocate(shape, dtype)
        self._outputs.append(array.pointer)
        return array

    def write(self, count: Atom) -> None:
        code.emit(ir.Loop(self.index, count, self.scope.block, outputs=tuple(self._outputs)))
