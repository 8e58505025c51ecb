"""Giving code on whole arrays a backward pass that is written by hand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ... import _ir as code
from ..._ir import builder
from ..._ir import statements as ir
from .maps import fill
from .values import (
    Array,
    number,
)


def with_pullback(
    inputs: Sequence[Array], outputs: Sequence[Array], backward: Callable[[], None]
) -> None:
    """Say how the cotangents of arrays made by untracked code reach those of its inputs."""
    if not builder().is_tracking or outputs[0].dtype.kind != "f":
        return
    with code.untracked(), code.inside() as scope:
        backward()
        for output in outputs:  # The memory of a cotangent is reused, and must be left clear.
            fill(output.shadow(), number(0))
    pointers = [tuple(array.pointer for array in arrays) for arrays in (inputs, outputs)]
    code.emit(ir.Pullback(pointers[0], pointers[1], scope.block))


@contextmanager
def cotangent_of(array: Array) -> Iterator[Array]:
    """In a pullback, write code that adds to the cotangent of an input, if that needs one."""
    with code.inside() as scope:
        yield array.shadow()
    code.emit(ir.IfActive(array.pointer, scope.block))
