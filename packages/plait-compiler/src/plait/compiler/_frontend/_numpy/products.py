"""Products of vectors and matrices."""

import functools
import operator
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, F32, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import maps, memory
from .elementwise import apply, builtin_rule, converted
from .joining import stack
from .matrix_products import multiply
from .matrix_vector import matrix_times_vector
from .reductions import total
from .shapes import as_vector, moveaxis, swapaxes, with_axes
from .values import LOWERINGS, Array, Lazy, Numeric, dtype_from, lowers

# Greek letters, which cannot clash with the user's subscripts: `einsum` takes only Latin ones.
_BATCH_LETTERS = "".join(map(chr, range(0x3B1, 0x3C9)))


def _operands(*given: Any) -> list[Numeric]:
    values = [memory.strong(memory.numeric(value)) for value in given]
    common = np.result_type(*[value.dtype for value in values])
    if common == BOOL:
        raise Declined("a product of booleans is outside the native subset")
    return [converted(value, dtype_from(common, common)) for value in values]


def _contracted(a: Numeric, b: Numeric, axis: int) -> Numeric:
    return total(apply(np.multiply, a, b), axis, a.dtype)


def _with_axis(value: Numeric, axis: int) -> Array:
    return with_axes(memory.in_memory(value), [axis % (value.ndim + 1)])


@lowers(np.matmul, operator.matmul)
def matmul(x1: Any, x2: Any, /) -> Numeric:
    builtin_rule(np.matmul)
    a, b = _operands(x1, x2)
    if not (a.ndim and b.ndim):
        raise Declined("a matrix product is given a number")
    code.check_equal(a.shape[-1], b.shape[-min(b.ndim, 2)])
    # A matrix that is still to be computed, as in `2 * a @ x`, is used as it is and never stored.
    if (a.ndim, b.ndim) == (2, 1) and not _is_unstored(a):
        return matrix_times_vector(memory.in_memory(a), memory.in_memory(b))
    if (a.ndim, b.ndim) == (1, 2) and not _is_unstored(b):
        return matrix_times_vector(swapaxes(b, 0, 1), memory.in_memory(a))
    if b.ndim == 1:
        return _contracted(a, b, -1)
    if a.ndim == 1:
        return _contracted(_with_axis(a, -1), b, -2)
    if a.dtype.kind != "f":
        return _contracted(_with_axis(a, -1), _with_axis(b, -3), -2)
    return _matrix_product(memory.in_memory(a), memory.in_memory(b))


def _is_unstored(value: Numeric) -> bool:
    return isinstance(value, Lazy) and value.stored is None


def _matrix_product(a: Array, b: Array) -> Array:
    batch = maps.broadcast_shape(a.shape[:-2], b.shape[:-2])
    result = memory.allocate([*batch, a.shape[-2], b.shape[-1]], a.dtype)
    if a.ndim > 2 and b.ndim == 2 and a.is_contiguous:
        multiply(_as_one_matrix(result), _as_one_matrix(a), b)
    else:
        multiply(result, a, b)
    return result


def _as_one_matrix(stack: Array) -> Array:
    """All the rows of a contiguous stack."""
    return stack.viewed([code.product(stack.shape[:-1]), stack.shape[-1]], [stack.shape[-1], ONE])


@lowers(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Numeric:
    a, b = _operands(a, b)
    if b.ndim > 2 and a.ndim > 1:
        left = with_axes(memory.in_memory(a), list(range(a.ndim - 1, a.ndim + b.ndim - 2)))
        code.check_equal(a.shape[-1], b.shape[-2])
        return _contracted(left, swapaxes(b, -1, -2), -1)
    return matmul(a, b) if a.ndim and b.ndim else apply(np.multiply, a, b)


@lowers(np.inner)
def inner(a: Any, b: Any, /) -> Numeric:
    a, b = _operands(a, b)
    return dot(a, swapaxes(b, -1, -2) if b.ndim > 1 and a.ndim else b)


@lowers(np.vdot)
def vdot(a: Any, b: Any, /) -> Numeric:
    return matmul(as_vector(a), as_vector(b))


@lowers(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Numeric:
    a, b = (moveaxis(operand, axis, -1) for operand in _operands(x1, x2))
    code.check_equal(a.shape[-1], b.shape[-1])
    return _contracted(a, b, -1)


@lowers(np.outer)
def outer(a: Any, b: Any) -> Numeric:
    return apply(np.multiply, _with_axis(as_vector(a), -1), as_vector(b))


@lowers(np.cross)
def cross(a: Any, b: Any) -> Numeric:
    left, right = map(memory.in_memory, _operands(a, b))
    if not (left.ndim and right.ndim):
        raise Declined("a cross product is given a number")
    components = []
    for array in (left, right):
        code.check_equal(array.shape[-1], code.const(3))
        rows = array.permuted([-1, *range(array.ndim - 1)])
        components.append([memory.loaded(rows.at(code.const(at))) for at in range(3)])
    u, v = components
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


@lowers(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Numeric:
    """One loop over every index, as NumPy's own does, unless it is a product of matrices."""
    if not isinstance(subscripts, str):
        raise Declined("np.einsum is compiled for subscripts in a string only")
    if optimize is not False and len(operands) > 2:
        raise Declined("np.einsum is compiled as one loop, which `optimize` is there to avoid")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    arrays = [memory.in_memory(x) for x in _operands(*operands)]
    pairs = list(zip(given.split(","), arrays, strict=True))
    spare = [array.ndim - len(term) + 3 if "..." in term else 0 for term, array in pairs]
    batch = _BATCH_LETTERS[: max(spare)]
    terms = [
        term.replace("...", batch[len(batch) - n :])
        for (term, _), n in zip(pairs, spare, strict=True)
    ]
    letters = list(dict.fromkeys("".join(terms)))
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in letters if given.count(c) == 1))
    if batch and "..." not in wanted:
        raise Declined(f"the subscripts {subscripts!r} leave no place for the axes of `...`")
    wanted = wanted.replace("...", batch)
    is_valid = len(set(wanted) & set(letters)) == len(wanted) and all(map(str.isalpha, letters))
    if not is_valid or [len(term) for term in terms] != [array.ndim for array in arrays]:
        raise Declined(f"the subscripts {subscripts!r} do not fit the operands")
    if (result := _as_matrix_product(arrays, terms, wanted)) is not None:
        return result
    letters = [*wanted, *[letter for letter in letters if letter not in wanted]]
    aligned = [_aligned(array, term, letters) for array, term in zip(arrays, terms, strict=True)]
    if len(arrays) == 1:  # NumPy may return a view.
        memory.freeze(arrays[0], "an array changes after np.einsum has rearranged it")
    product: Numeric = functools.reduce(operator.mul, aligned)
    result = total(product, tuple(range(len(wanted), len(letters))), arrays[0].dtype)
    if len(arrays) == 1 and isinstance(result, Array):
        memory.freeze(result, "the result of np.einsum, which may be a view, is written to")
    return result


def _as_matrix_product(arrays: list[Array], terms: list[str], wanted: str) -> Numeric | None:
    """Serve the contractions of networks, whose float32 matrices are large."""
    if len(arrays) != 2 or arrays[0].dtype != F32:
        return None
    left, right = terms
    batch = [x for x in wanted if x in left and x in right]
    rows, columns = ([x for x in wanted if x not in other] for other in (right, left))
    inner = [x for x in left if x in right and x not in wanted]
    groups = (rows, inner), (inner, columns)
    pairs = zip(terms, groups, strict=True)
    if not (rows and inner and columns) or any(
        sorted(term) != sorted({*batch, *down, *across}) for term, (down, across) in pairs
    ):
        return None
    sizes = [dict(zip(term, x.shape, strict=True)) for term, x in zip(terms, arrays, strict=True)]
    for letter in inner:
        code.check_equal(sizes[0][letter], sizes[1][letter])
    factors = []
    for array, term, size, (down, across) in zip(arrays, terms, sizes, groups, strict=True):
        factor = array.permuted([term.index(x) for x in (*batch, *down, *across)])
        if len(down) + len(across) > 2:
            sides = [code.product([size[x] for x in side]) for side in (down, across)]
            shape = [*factor.shape[: len(batch)], *sides]
            factor = memory.contiguous(memory.copied(factor).pointer, shape)
        factors.append(factor)
    stack = _matrix_product(*factors)
    shape = [*stack.shape[:-2], *[sizes[0][x] for x in rows], *[sizes[1][x] for x in columns]]
    order = [[*batch, *rows, *columns].index(x) for x in wanted]
    result = memory.contiguous(stack.pointer, shape)
    return result if order == sorted(order) else memory.copied(result.permuted(order))


def _aligned(array: Array, term: str, letters: list[str]) -> Array:
    """A view with an axis for each letter. A repeated letter walks a diagonal."""
    sizes: dict[str, Atom] = {}
    strides = dict.fromkeys(letters, ZERO)
    for letter, size, stride in zip(term, array.shape, array.strides, strict=True):
        sizes[letter] = code.check_equal(sizes.get(letter, size), size)
        strides[letter] += stride
    return array.viewed([sizes.get(letter, ONE) for letter in letters], list(strides.values()))


def _ufunc_outer(ufunc: Any, a: Any, b: Any, /) -> Numeric:
    left, right = memory.in_memory(a), memory.strong(memory.numeric(b))
    return apply(ufunc, with_axes(left, list(range(left.ndim, left.ndim + right.ndim))), right)


for _ufunc in (np.add, np.subtract, np.multiply, np.minimum, np.maximum):
    LOWERINGS[f"numpy.{_ufunc.__name__}.outer"] = functools.partial(_ufunc_outer, _ufunc)
