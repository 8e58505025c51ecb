"""A stack of matrix products in float32, as a job for the team of threads.

BLAS would bring threads of its own, which fight the team's for the cores. A *task* is one panel's
columns, for some rows of one result. Each element is summed in one order, whoever takes its task.
"""

import itertools
from typing import NamedTuple

from .. import _ir as code
from .._ir import F32, INT, ONE, ZERO, Atom, op, select
from .._ir import statements as ir
from .._passes.pieces import Plan
from .tiles import MULTIPLY, PACK, TILE_ROWS

_DEEPEST = 256  # The rows of a panel.
_TALLEST = 384  # Each task packs its own panels, which pays over many rows.
_SHORTEST = 24
_ITEM_WORK = 1 << 19  # The fewest multiplications that are worth handing to another thread.
_ENOUGH_TASKS = 8
_MOST_ITEMS = 64


class _Stack(NamedTuple):
    pointer: Atom
    outer: Atom
    inner: Atom
    down: Atom
    across: Atom

    def or_transpose_of(self, other: "_Stack", is_self: Atom) -> "_Stack":
        pointer = Atom(F32, is_pointer=True)
        code.emit(ir.Assign(pointer, "select", (is_self, self.pointer, other.pointer)))
        strides = zip(self[1:], (other.outer, other.inner, other.across, other.down), strict=True)
        return _Stack(pointer, *[select(is_self, *pair) for pair in strides])

    def at(self, *indices: Atom) -> ir.View:
        pairs = zip(indices, self[1:], strict=True)
        return ir.View(self.pointer, sum((index * stride for index, stride in pairs), ZERO))


class ProductJob:
    """What a routine that `Routine.is_product` does, in the form of a `Job`."""

    def __init__(self, routine: ir.Routine, panel_width: int) -> None:
        self._parameters, self._width = routine.parameters, panel_width
        self.sums: dict[Atom, Atom] = {}
        self.scratch, self.own_scratch = (Atom(F32, is_pointer=True) for _ in range(2))
        self.round, self.turn, self.item = (Atom(INT) for _ in range(3))

    def plan(self) -> Plan:
        *batch, m, n, k, sign, keep = self._parameters[:7]
        c, a, b = (_Stack(*self._parameters[at : at + 5]) for at in (7, 12, 17))
        with code.Builder() as setup, code.untracked():
            by_rows = c.across.equals(1) | n.equals(1)  # Or else the transposes are multiplied.
            m, n = select(by_rows, m, n), select(by_rows, n, m)
            c, a, b = (x.or_transpose_of(y, by_rows) for x, y in ((c, c), (a, b), (b, a)))
            b, c = (x._replace(across=select(n.equals(1), 1, x.across)) for x in (b, c))
            # Along an axis where the result does not move, one task adds up all the products.
            pairs = zip(batch, (c.outer, c.inner), strict=True)
            apart = [select(stride.equals(0), 1, size) for size, stride in pairs]
            summed = [size // count for size, count in zip(batch, apart, strict=True)]
            can_pack = b.across.equals(1) | b.down.equals(1) | k.equals(1)
            can_share = can_pack & c.across.equals(1) & _is_nested([*apart, m, n], c[1:])
            most = code.minimum(
                code.product([*batch, m, n, k]) // _ITEM_WORK, code.const(_MOST_ITEMS)
            )
            panels, matrices = code.ceil_divide(n, self._width), code.product(apart)
            wanted = code.ceil_divide(
                code.minimum(most, code.const(_ENOUGH_TASKS)), panels * matrices
            )
            blocks = op(
                "maximum", code.ceil_divide(m, _TALLEST), code.minimum(wanted, m // _SHORTEST)
            )
            height, depth = (
                code.ceil_divide(m, blocks * TILE_ROWS) * TILE_ROWS,
                code.ceil_divide(k, code.ceil_divide(k, _DEEPEST)),
            )
            counts = [*apart, code.ceil_divide(m, height), panels]
            tasks = code.product(counts)
            items = op("maximum", code.minimum(most, tasks), 1)
        with code.Builder() as item, code.untracked():
            first, stop = (tasks * (self.item + at) // items for at in range(2))
            with code.repeat(stop - first) as task:
                i, j, block, column = _unravelled(first + task, counts)
                top, left = block * height, column * self._width
                rows, width = (
                    code.minimum(m - top, height),
                    code.minimum(n - left, code.const(self._width)),
                )
                with (
                    code.repeat(summed[0]) as di,
                    code.repeat(summed[1]) as dj,
                    code.repeat(code.ceil_divide(k, depth)) as layer,
                ):
                    at, start, panel = (i + di, j + dj), layer * depth, self.own_scratch
                    sizes = code.minimum(k - start, depth), width
                    _call(PACK, panel, b.at(*at, start, left), b.down, b.across, *sizes)
                    places = c.at(*at, top, left), a.at(*at, top, start), panel
                    adds = (keep > 0) | (layer > 0)
                    _call(MULTIPLY, *places, c.down, a.down, a.across, *sizes, rows, sign, adds)
        return Plan(setup, can_share, ONE, ONE, items, item, [])


def _call(name: str, *args: Atom | ir.View) -> None:
    code.emit(ir.Call(ir.Routine(name.removeprefix("plait."), [], []), args, ()))


def _unravelled(number: Atom, counts: list[Atom]) -> list[Atom]:
    indices: list[Atom] = []
    for count in reversed(counts):
        indices.insert(0, number - number // count * count)
        number //= count
    return indices


def _is_nested(shape: list[Atom], strides: tuple[Atom, ...]) -> Atom:
    """Whether, of any two axes, one steps right over the other. Then no elements coincide."""
    is_so = code.TRUE
    for (m, s), (n, t) in itertools.permutations(zip(shape, strides, strict=True), 2):
        is_so &= m.equals(1) | ((s > 0) & (n.equals(1) | (s * m <= t) | (t * n <= s)))
    return is_so
