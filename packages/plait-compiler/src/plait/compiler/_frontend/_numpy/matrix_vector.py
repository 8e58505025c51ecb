"""A matrix times a vector.

Plain loops keep up with memory as well as BLAS does. It gains where a loop uses one large matrix in
every step, since the steps' parts of the matrix's cotangent can then be added many at a time.
"""

from ... import _ir as code
from ..._ir import INT, ONE, ZERO, Atom
from ..._ir.statements import Block, Transposing, View
from . import maps, memory, multiplying
from .indexing import broadcast
from .matrix_products import multiply
from .operations import Tangents, operation
from .shapes import swapaxes, with_axes
from .values import Array, Number, Numeric

_BLOCK = 4
_QUEUE = 64
_LARGE = 8000  # A matrix of this many elements, with its cotangent, overflows the level-1 cache.
# Plain loops beat BLAS on a matrix with one side this many times as long as the other.
_THINNEST = 16


def matrix_times_vector(matrix: Array, vector: Array) -> Array:
    result = memory.filled(matrix.shape[:1], matrix.dtype)
    atoms = (matrix.pointer, matrix.offset, *matrix.shape, *matrix.strides)
    is_repeated = code.depth() > 0 and not any(atom.depth for atom in atoms)
    is_large = _is_large(matrix)
    if not code.depth() and matrix.dtype.kind == "f":
        _once(result, matrix, vector)
        return result
    if not is_repeated or is_large is code.FALSE or matrix.dtype.kind != "f":
        _by_loops(result, matrix, vector)
        return result
    uses_blas = is_large & multiplying.suits_blas(matrix, vector)
    with code.when(uses_blas):
        _by_blas(result, matrix, vector)
    with code.when(~uses_blas):
        _by_loops(result, matrix, vector)
    return result


def _is_large(matrix: Array) -> Atom:
    rows, columns = matrix.shape
    is_broad = (rows < _THINNEST * columns) & (columns < _THINNEST * rows)
    return (rows * columns > _LARGE) & is_broad


def _by_loops(result: Array, matrix: Array, vector: Array) -> None:
    """Go along the matrix as it lies, a few lines at once, so that they share the vector's work."""
    arrays = [
        matrix,
        broadcast(vector, matrix.shape),
        broadcast(with_axes(result, [1]), matrix.shape),
    ]
    by_columns = matrix.strides[0] is ONE and matrix.strides[1] is not ONE
    arrays = [swapaxes(array, 0, 1) for array in arrays] if by_columns else arrays
    lines, length = arrays[0].shape
    blocks = lines // _BLOCK

    def add_products(count: Atom, starts: list[Atom]) -> None:
        shape = (count, length)
        with maps.each(shape, is_blocked=True):
            terms: dict[View, Numeric] = {}
            for start in starts:
                left, right, out = (array.part(start, count) for array in arrays)
                term = Number(maps.element(left, shape)) * Number(maps.element(right, shape))
                place = maps.spread(out, shape)
                terms[place] = terms[place] + term if place in terms else term
            for place, term in terms.items():
                code.write(place, maps.element(term, ()), "add")

    # Lines that are far apart make steady streams, which the processor fetches ahead.
    add_products(blocks, [blocks * at for at in range(_BLOCK)])
    add_products(lines - blocks * _BLOCK, [blocks * _BLOCK])


def _once(result: Array, matrix: Array, vector: Array) -> None:
    """Add to the result, outside every loop.

    The matrix's cotangent gets a map of its own, which can be fused with others that add to it.
    """

    def linearised(d: Tangents) -> None:
        if matrix in d:
            _once(d[result], d[matrix], vector)
        if vector in d:
            _once(d[result], matrix, d[vector])

    def transposed(state: Transposing) -> None:
        if state.is_linear(vector.pointer):
            _once(vector, swapaxes(matrix, 0, 1), result)
        else:
            maps.fill(matrix, with_axes(result, [1]) * vector, "add")

    with operation([result, matrix, vector], [result], linearised, transposed):
        _by_loops(result, matrix, vector)


def _by_blas(result: Array, matrix: Array, vector: Array) -> None:
    """Add to the result. The matrix is defined outside every loop."""

    def linearised(d: Tangents) -> None:
        if matrix in d:
            _by_blas(d[result], d[matrix], vector)
        if vector in d:
            _by_blas(d[result], matrix, d[vector])

    def transposed(state: Transposing) -> None:
        if state.is_linear(vector.pointer):
            _by_blas(vector, swapaxes(matrix, 0, 1), result)
        elif (blocks := state.around_loop(matrix.pointer)) is not None:
            _Queue(matrix, *blocks).add(result, vector)
        else:
            maps.fill(matrix, with_axes(result, [1]) * vector, "add")

    with operation([result, matrix, vector], [result], linearised, transposed):
        multiplying.add_product(result, matrix, vector)


class _Queue:
    """The outer products that are owed to the cotangent of a matrix which a loop keeps using.

    Adding each as it comes would read and write the whole cotangent in every step. Many at once
    are one matrix product.
    """

    def __init__(self, cotangent: Array, before_loop: Block, after_loop: Block) -> None:
        self._cotangent = cotangent
        with code.Builder() as start:
            capacity = code.select(_is_large(cotangent), _QUEUE, 0)
            self._sides = [memory.allocate([capacity, n], cotangent.dtype) for n in cotangent.shape]
            self._length = memory.filled([], INT).element()
        with code.Builder() as finish:
            self._flush()
        before_loop += start
        after_loop += finish

    def _flush(self) -> None:
        length = code.read(self._length)
        left, right = (side.part(ZERO, length) for side in self._sides)
        with code.when(length > 0):
            multiply(self._cotangent, swapaxes(left, 0, 1), right, adds=True)
        code.write(self._length, ZERO)

    def add(self, *vectors: Array) -> None:
        length = code.read(self._length)
        for side, vector in zip(self._sides, vectors, strict=True):
            maps.fill(side.at(length), vector, overwrites=True)
        code.write(self._length, length + 1)
        with code.when((length + 1).equals(_QUEUE)):
            self._flush()
