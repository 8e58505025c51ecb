"""Running sums and products."""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._primitive import primitive
from ..._scalar import masked_product
from ..._types import Array, Cotangents, Function, Pullback
from .._arguments import along, as_read_in, conj, dtype_of, shape_of


@rrule(np.cumsum, linear=1)
def cumsum_rule(
    a: Array, axis: int | None = None, dtype: Any = None, out: Any = None
) -> tuple[Array, Pullback]:
    shape, backwards = shape_of(a), along(axis or 0, slice(None, None, -1))

    def pullback(dy: Array) -> Cotangents:
        return np.reshape(np.cumsum(dy[backwards], axis)[backwards], shape), None, None, None

    return np.cumsum(a, axis, dtype), pullback


@rrule(np.cumprod)
def cumprod_rule(
    a: Array, axis: int | None = None, dtype: Any = None, out: Any = None
) -> tuple[Array, Pullback]:
    y = np.cumprod(a, axis, dtype)

    def pullback(dy: Array) -> Cotangents:
        factors = np.reshape(as_read_in(dtype, a), y.shape)
        factors, products, dy = (np.moveaxis(x, axis or 0, 0) for x in (factors, y, dy))
        onwards = suffix_recurrence(conj(factors[1:]), dy)
        before = np.concatenate([np.ones_like(products[:1]), products[:-1]])
        da = np.moveaxis(masked_product(onwards, before), 0, axis or 0)
        return np.reshape(da, shape_of(a)), None, None, None

    return y, pullback


@primitive
def suffix_recurrence(links: Array, terms: Array) -> Array:
    """Solve ``s[i] = terms[i] + links[i] * s[i + 1]`` along the first axis.

    It never divides, so zeros are safe. Pairing neighbours halves the length, so the work is
    linear and the number of array operations logarithmic.
    """
    if len(terms) <= 1:
        return np.copy(terms)
    pairs = len(terms) // 2
    paired_terms = np.copy(terms[::2])
    paired_terms[:pairs] += _times(links[::2], terms[1::2])
    even = suffix_recurrence(links[:-1:2] * links[1::2], paired_terms)
    solution = np.copy(terms)
    solution[::2] = even
    solution[1:-1:2] += _times(links[1::2], even[1:])
    return solution


def _times(links: Array, cotangent: Array) -> Array:
    return masked_product(cotangent, conj(links))


@rrule(suffix_recurrence)
def suffix_recurrence_rule(links: Array, terms: Array) -> tuple[Array, Pullback]:
    solution = suffix_recurrence(links, terms)

    def pullback(dy: Array) -> Cotangents:
        dterms = suffix_recurrence(conj(links[::-1]), dy[::-1])[::-1]
        return lambda: masked_product(dterms[:-1], solution[1:]), dterms

    return solution, pullback


def _define_with_initial(f: Function, accumulate: Function, identity: int) -> None:
    @composite(f)
    def with_initial(
        x: Array,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Array:
        if axis is None and len(shape_of(x)) > 1:
            raise ValueError("For arrays which have more than one dimension axis is required.")
        running = accumulate(x, axis, dtype)
        if not include_initial:
            return running
        shape = list(running.shape)
        shape[axis or 0] = 1
        first = np.full_like(running, identity, dtype_of(running), shape=shape)
        return np.concatenate([first, running], axis or 0)


_define_with_initial(np.cumulative_sum, np.cumsum, 0)
_define_with_initial(np.cumulative_prod, np.cumprod, 1)
