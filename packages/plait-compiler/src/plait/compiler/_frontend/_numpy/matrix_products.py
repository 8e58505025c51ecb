"""A matrix times a matrix, and its derivatives."""

from ..._ir.statements import Transposing
from . import maps, routines
from .indexing import broadcast
from .operations import Tangents, clear, operation
from .shapes import matrix_transpose
from .values import Array


def multiply(out: Array, a: Array, b: Array, *, adds: bool = False, sign: int = 1) -> None:
    """Store ``sign * a @ b`` in ``out``, or add it. Each of the three may be a stack."""

    def linearised(d: Tangents) -> None:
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
        with maps.each_index(batch) as index:
            routines.multiply(*[stack.at(*index) for stack in stacks], adds=adds, sign=sign)
