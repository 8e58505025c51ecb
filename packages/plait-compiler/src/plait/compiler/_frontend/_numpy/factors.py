"""Solves, factors and determinants of one matrix of float64, and their derivatives."""

from abc import ABC, abstractmethod

import numpy as np

from plait.jit import blas_integer

from ... import _ir as code
from ..._ir import F64, INT, ONE, ZERO, Atom
from . import factorising, maps, memory
from .creation import diagonal_of, eye
from .elementwise import apply
from .matrix_products import multiply
from .operations import Tangents, clear, operation
from .reductions import total
from .shapes import matrix_transpose
from .values import Array, Number


class System(ABC):
    """A matrix that is ready to be solved with.

    Attributes:
        parts: The other arrays that solving reads.
    """

    matrix: Array
    parts: tuple[Array, ...] = ()

    @abstractmethod
    def _substitute(self, x: Array, is_transposed: bool) -> None: ...

    def _part_read(self, tangent: Array) -> Array:
        return tangent

    def solve(self, x: Array, *, is_transposed: bool = False) -> Array:
        """Overwrite a new, contiguous matrix with its solution, and give it."""

        def linearised(d: Tangents) -> None:
            if self.matrix in d:
                change = self._part_read(d[self.matrix])
                change = matrix_transpose(change) if is_transposed else change
                multiply(d[x], change, x, adds=True, sign=-1)
            self.solve(d[x], is_transposed=is_transposed)

        def transposed(_: object) -> None:
            self.solve(x, is_transposed=not is_transposed)

        with operation([self.matrix, x], [x], linearised, transposed, keeps=self.parts):
            self._substitute(x, is_transposed)
        return x


class Triangle(System):
    """One triangle of a contiguous matrix."""

    def __init__(self, matrix: Array, *, is_lower: bool) -> None:
        self.matrix, self._is_lower = matrix, is_lower

    def _substitute(self, x: Array, is_transposed: bool) -> None:
        triangle = matrix_transpose(self.matrix) if is_transposed else self.matrix
        factorising.substitute(triangle, x, is_lower=self._is_lower != is_transposed)

    def _part_read(self, tangent: Array) -> Array:
        part = memory.copied(tangent)
        _keep_lower(part if self._is_lower else matrix_transpose(part))
        return part


class Lu(System):
    """A matrix with its pivoted factors."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._size = matrix, matrix.shape[0]
        with code.untracked():
            self._factors = matrix_transpose(memory.copied(matrix_transpose(matrix)))
            self._pivots = memory.allocate([self._size + 1], blas_integer())
            factorising.factorise(self._factors, self._pivots, is_cholesky=False)
        self.parts = self._factors, self._pivots

    def _pivot(self, row: Atom) -> Atom:
        return code.cast(code.read(self._pivots.element(row)), INT) - 1

    def _permute(self, x: Array, *, is_reversed: bool) -> None:
        with code.repeat(self._size, is_reversed=is_reversed) as row:
            factorising.swap_rows(x, row, self._pivot(row))

    def _substitute(self, x: Array, is_transposed: bool) -> None:
        factors = matrix_transpose(self._factors) if is_transposed else self._factors
        if not is_transposed:
            self._permute(x, is_reversed=False)
        factorising.substitute(factors, x, is_lower=True, is_unit=not is_transposed)
        factorising.substitute(factors, x, is_lower=False, is_unit=is_transposed)
        if is_transposed:
            self._permute(x, is_reversed=True)

    def _sign(self) -> Atom:
        one = code.const(1, F64)
        sign = code.cell_holding(one)
        with code.repeat(self._size) as row:
            is_negative = code.read(self._factors.element(row, row)) < 0
            so_far = code.copy(sign)
            flips = is_negative.equals(self._pivot(row).equals(row))
            code.copy(code.select(flips, -so_far, so_far), sign)
        return code.copy(sign)

    def signed_log_determinant(self) -> Array:
        """The determinant's sign, and the logarithm of its size."""
        pair = memory.allocate([code.const(2)], F64)

        def linearised(d: Tangents) -> None:
            inverse = self.solve(memory.in_memory(eye(Number(self._size))), is_transposed=True)
            clear(d[pair].at(ZERO))
            maps.fill(d[pair].at(ONE), total(inverse * d[self.matrix]))

        with operation([self.matrix], [pair], linearised, keeps=self.parts):
            maps.fill(pair.at(ZERO), Number(self._sign()))
            maps.fill(pair.at(ONE), total(apply(np.log, abs(diagonal_of(self._factors)))))
        return pair


def cholesky(a: Array) -> Array:
    """The lower factor, which is made from the lower triangle."""
    factor = memory.allocate(a.shape, F64)

    def linearised(d: Tangents) -> None:
        """With S the symmetric change in the matrix, the factor's is L times half of L\\S/L'."""
        lower, half = Triangle(factor, is_lower=True), _halved(memory.copied(d[a]))
        left = lower.solve(memory.copied(half + matrix_transpose(half)))
        multiply(d[factor], factor, _halved(lower.solve(memory.copied(matrix_transpose(left)))))
        _keep_lower(d[factor])

    with operation([a], [factor], linearised):
        maps.fill(factor, a)
        work = memory.allocate([a.shape[0] + 1], blas_integer())
        factorising.factorise(factor, work, is_cholesky=True)
        _keep_lower(factor)
    return factor


def _keep_lower(matrix: Array) -> None:
    with code.repeat(matrix.shape[0]) as row, code.repeat(row) as column:
        code.write(matrix.element(column, row), code.const(0, F64), overwrites=True)


def _halved(matrix: Array) -> Array:
    """Keep the lower triangle, with half of the diagonal."""
    _keep_lower(matrix)
    maps.fill(diagonal_of(matrix), diagonal_of(matrix) * 0.5, overwrites=True)
    return matrix
