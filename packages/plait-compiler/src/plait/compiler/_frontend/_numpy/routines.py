"""Defining a `Routine`, and calling BLAS or LAPACK from one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait.jit import blas_integer

from ... import _ir as code
from ..._ir import BOOL, INT, ZERO, Atom, Builder, DType, const, op
from ..._ir.operations import FORTRAN
from ..._ir.statements import Call, Routine, Status, View
from .values import Array

CHAR = np.dtype("int8")
SMALL_WORK = 400  # Below so many multiplications, calling a library costs more than it saves.


@contextmanager
def defining(
    name: str, *, stands_alone: bool = False
) -> Iterator[tuple[Routine, Callable[..., Atom]]]:
    """Write the body of a routine, given it and the function that adds its next parameter."""

    def parameter(dtype: DType = INT, *, is_pointer: bool = False) -> Atom:
        routine.parameters.append(Atom(dtype, is_pointer=is_pointer))
        return routine.parameters[-1]

    with Builder() as body, code.untracked():
        routine = Routine(name, [], body, stands_alone)
        yield routine, parameter


def matrix_parameter(
    parameter: Callable[..., Atom], dtype: DType, rows: Atom, columns: Atom
) -> Array:
    pointer = parameter(dtype, is_pointer=True)
    return Array(pointer, ZERO, (rows, columns), (parameter(), parameter()))


def as_arguments(matrix: Array) -> tuple[Atom | View, ...]:
    return (matrix.element(), *matrix.strides)


def call_fortran(
    name: str, *args: Atom | Array | str, writes: tuple[Atom, ...] = (), **more: Any
) -> None:
    def converted(arg: Atom | Array | str) -> Atom | View:
        if isinstance(arg, Atom):
            return code.cast(arg, blas_integer()) if arg.dtype == INT else arg
        return const(ord(arg), CHAR) if isinstance(arg, str) else arg.element()

    code.emit(Call(name, tuple(map(converted, args)), writes, **more))


def fits_blas(size: Atom) -> Atom:
    """Whether BLAS can be told this size. Plain loops serve those that it cannot."""
    return size <= int(np.iinfo(blas_integer()).max)


def require_linked(name: str, is_large: Atom) -> None:
    """Before a call that may reach Fortran, since a `Routine` cannot stop the run to load it."""
    code.check(~is_large | op("is_linked", const(FORTRAN.index(name)), dtype=BOOL), Status.UNLINKED)


def read_at(array: Array, *indices: Atom) -> Atom:
    return code.read(array.element(*indices))
