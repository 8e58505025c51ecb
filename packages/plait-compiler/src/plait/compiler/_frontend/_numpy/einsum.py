"""`np.einsum`, as one loop or as products of matrices."""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import F32, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import memory
from .products import as_factors, matrix_product
from .reductions import total
from .values import Array, Numeric, lowers

# Greek letters, which cannot clash with the user's subscripts: `einsum` takes only Latin ones.
_BATCH_LETTERS = "".join(map(chr, range(0x3B1, 0x3C9)))
_MANY_USES = 8  # Of each element. With fewer, one loop is as quick as products of matrices.


@lowers(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Numeric:
    if not isinstance(subscripts, str):
        raise Declined("np.einsum is compiled for subscripts in a string only")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    arrays = [memory.in_memory(x) for x in as_factors(*operands)]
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
    is_ordered = len(arrays) < 3 or (len(arrays) == 3 and _is_heavy(arrays, terms, wanted))
    if optimize is not False and not is_ordered:
        raise Declined("np.einsum is compiled as one loop, which `optimize` is there to avoid")
    return _contracted(arrays, terms, wanted)


def _contracted(arrays: list[Array], terms: list[str], wanted: str) -> Numeric:
    """One loop over every index, as NumPy's own does, unless products of matrices are quicker."""
    if len(arrays) == 2 and (result := _as_matrix_product(arrays, terms, wanted)) is not None:
        return result
    if len(arrays) == 3 and _is_heavy(arrays, terms, wanted):
        return _in_two_steps(arrays, terms, wanted)
    letters = list(dict.fromkeys(wanted + "".join(terms)))
    aligned = [_aligned(array, term, letters) for array, term in zip(arrays, terms, strict=True)]
    if len(arrays) == 1:  # NumPy may return a view.
        memory.freeze(arrays[0], "an array changes after np.einsum has rearranged it")
    product: Numeric = functools.reduce(operator.mul, aligned)
    result = total(product, tuple(range(len(wanted), len(letters))), arrays[0].dtype)
    if len(arrays) == 1 and isinstance(result, Array):
        memory.freeze(result, "the result of np.einsum, which may be a view, is written to")
    return result


def _axes(arrays: list[Array], terms: list[str]) -> list[tuple[str, Atom]]:
    return list(zip("".join(terms), [size for x in arrays for size in x.shape], strict=True))


def _is_heavy(arrays: list[Array], terms: list[str], wanted: str) -> bool:
    """Whether each element is used many times. The rule is tied to the answer."""
    sizes = dict(axes := _axes(arrays, terms))
    if arrays[0].dtype.kind != "f" or any(set(term) == set(sizes) for term in (*terms, wanted)):
        return False
    tests = [size.equals(sizes[letter]) for letter, size in axes]  # Nothing is broadcast.
    for term in (*terms, wanted):
        tests.append(code.product([sizes[x] for x in sizes if x not in term]) >= _MANY_USES)
    return bool(code.assumed(functools.reduce(operator.and_, tests)))


def _in_two_steps(arrays: list[Array], terms: list[str], wanted: str) -> Numeric:
    """Of three operands, start with the two that take the least work and memory."""
    sizes, plans = dict(_axes(arrays, terms)), []
    for last, pair in zip((2, 1, 0), itertools.combinations(range(3), 2), strict=True):
        letters = dict.fromkeys(terms[pair[0]] + terms[pair[1]])
        made = "".join(x for x in letters if x in terms[last] + wanted)
        loops = letters, made, dict.fromkeys(made + terms[last])
        cost = sum((code.product([sizes[x] for x in loop]) for loop in loops), ZERO)
        plans.append((cost, pair, made, last))
    _, pair, made, last = functools.reduce(
        lambda best, plan: plan if code.assumed(plan[0] < best[0]) else best, plans
    )
    first = _contracted([arrays[at] for at in pair], [terms[at] for at in pair], made)
    return _contracted([memory.in_memory(first), arrays[last]], [made, terms[last]], wanted)


def _as_matrix_product(arrays: list[Array], terms: list[str], wanted: str) -> Numeric | None:
    """The float32 matrices of networks are large. Those of float64 are often tiny."""
    left, right = terms
    batch = [x for x in wanted if x in left and x in right]
    rows, columns = ([x for x in wanted if x not in other] for other in (right, left))
    inner = [x for x in left if x in right and x not in wanted]
    inner.sort(key=lambda x: arrays[0].strides[left.index(x)] is ONE)  # For a quicker copy.
    groups = (rows, inner), (inner, columns)
    pairs = zip(terms, groups, strict=True)
    if not (rows and inner and columns) or any(
        sorted(term) != sorted({*batch, *down, *across}) for term, (down, across) in pairs
    ):
        return None
    if arrays[0].dtype != F32 and not _is_heavy(arrays, terms, wanted):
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
            packed = factor if factor.is_contiguous else memory.copied(factor)
            factor = packed.viewed(shape, memory.contiguous(packed.pointer, shape).strides)
        factors.append(factor)
    stack = matrix_product(*factors)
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
