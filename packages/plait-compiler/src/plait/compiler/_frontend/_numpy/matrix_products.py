"""A matrix times a matrix, and its derivatives."""

from ... import _ir as code
from ..._ir.statements import Transposing
from . import maps, memory, multiplying
from .indexing import broadcast
from .operations import Tangents, clear, operation
from .shapes import matrix_transpose
from .values import Array

_WORTH_A_TRANSPOSE = 256  # So many multiplications cost more than adding to a transposed element.


def multiply(out: Array, a: Array, b: Array, *, adds: bool = False, sign: int = 1) -> None:
    """Store ``sign * a @ b`` in ``out``, or add it. Each of the three may be a stack."""
    is_gram = _is_transpose(a, b) and not (adds or code.depth())

    def linearised(d: Tangents) -> None:
        if not is_gram:
            return by_terms(d)
        is_deep = a.shape[1] >= _WORTH_A_TRANSPOSE
        with code.when(is_deep):  # The two terms are each other's transposes.
            half = memory.allocate(out.shape, out.dtype)
            multiply(half, d[a], b, sign=sign)
            maps.fill(d[out], half + matrix_transpose(half))
        with code.when(~is_deep):
            return by_terms(d)

    def by_terms(d: Tangents) -> None:
        terms = ([(d[a], b)] if a in d else []) + ([(a, d[b])] if b in d else [])
        for at, term in enumerate(terms):
            multiply(d[out], *term, adds=adds or at > 0, sign=sign)

    def transposed(state: Transposing) -> None:
        if state.is_linear(a.pointer):
            multiply(a, out, matrix_transpose(b), adds=True, sign=sign)
        else:
            multiply(b, matrix_transpose(a), out, adds=True, sign=sign)
        if not adds:
            clear(out)

    with operation([a, b, out] if adds else [a, b], [out], linearised, transposed):
        batch = maps.broadcast_shape(*[m.shape[:-2] for m in (out, a, b)])
        stacks = [broadcast(m, batch + m.shape[-2:]) if batch else m for m in (out, a, b)]
        multiplying.multiply(*stacks, adds=adds, sign=sign)


def _is_transpose(a: Array, b: Array) -> bool:
    is_same = a.pointer is b.pointer and a.offset is b.offset and a.ndim == b.ndim == 2
    return is_same and (a.shape, a.strides) == (b.shape[::-1], b.strides[::-1])
