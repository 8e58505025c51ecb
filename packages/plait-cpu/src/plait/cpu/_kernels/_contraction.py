"""Planning a matrix product whose rows and depth each run over several axes of its arrays.

Dense layers, convolutions and all their gradients are such products. They differ only in the axes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plait.jit import this_thread, threads

from .._registers import registers
from .._runtime._buffers import empty
from .._runtime._code import load
from .._runtime._launch import SHARED, Launcher, machine_code, routine
from .._runtime._plans import counted, planned
from ._operands import Array, Sizes

NO_FLOOR = -math.inf

_CONTRACT = routine("contraction.contract")
_LANEWISE = {each: routine("contraction.lanewise", each) for each in ("none", "rows", "depth")}
_PRODUCTS_PER_FLOAT = 12  # The multiplications that take about as long as moving one float.
_BLOCKS_PER_THREAD = 4
_TALL = 192  # Each block packs `b` for itself, which pays only over this many rows.
_CACHED = 1 << 15  # The results that stay in the level 2 cache, beside what they are made from.
_DEEP = 4  # How much deeper than tall or wide a product is when its depth is what to share.


class Axis(NamedTuple):
    """A size, and the floats that one step along it moves in each of the three arrays."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0


class Group(NamedTuple):
    """The adjacent floats of `a` that belong to one group of columns, and those columns."""

    inputs: int
    outputs: int


Axes = tuple[Axis, ...]
Product = Callable[..., Array]
_Tables = tuple[Array | int | None, ...]


@dataclasses.dataclass
class Contraction:
    """``c[batch, rows, columns] = sum(a[batch, rows, depth] * b[batch, depth, columns])``.

    The columns are adjacent in `c`. With a `group` they are so in `b` too, and each group of them
    reads further along `a`, so that several groups share a vector. `origin` holds the offsets of
    the first elements.
    """

    rows: Axes
    depth: Axes
    columns: Axis
    batch: Axes = ()
    group: Group | None = None
    origin: tuple[int, int, int] = (0, 0, 0)

    def __post_init__(self) -> None:
        self._plans: dict[tuple[int, int], _Plan] = {}

    def run(
        self, a: Array, b: Array, c: Array, bias: Array | None = None, floor: float = NO_FLOOR
    ) -> Array:
        """Write ``max(product + bias, floor)`` to `c`. The bias is indexed like its first row."""
        key = c.size if bias is None and floor == NO_FLOOR else 0, threads()
        plan = self._plans.get(key) or self._plans.setdefault(key, _plan(self, *key))
        launch, count, work, partials, reach, tables = plan
        self._check(reach, a.size, b.size, c.size)
        result = c if partials == 1 else empty((partials, *c.shape))
        launch(count, work, *tables, a, b, result, bias, floor)
        if partials > 1:
            np.add.reduce(result, axis=0, out=c)
        return c

    def prepared(self, a_shape: Sizes, b_shape: Sizes, shape: Sizes) -> Product:
        """Give `run` for arrays of these shapes, as a function that makes `c` itself.

        A small product takes less time than choosing its plan, so that is done here, once.
        """
        _, count, work, _, reach, tables = _plan(self, 0, 1)
        if work >= SHARED or self.group:
            return lambda a, b, *rest: self.run(a, b, empty(shape), *rest)
        self._check(reach, *map(math.prod, (a_shape, b_shape, shape)))
        contract = machine_code("contraction.contract")
        calls, blocks, a_rows, a_columns, b_rows, c_rows, b_step = tables

        def alone(a: Array, b: Array, bias: Array | None = None, floor: float = NO_FLOOR) -> Array:
            c = empty(shape)
            contract(
                None,
                0,
                count,
                this_thread.scratch,
                calls,
                blocks,
                a_rows,
                a_columns,
                b_rows,
                c_rows,
                b_step,
                a,
                b,
                c,
                bias,
                floor,
            )
            return c

        return alone

    def _check(self, reach: tuple[int, ...], a_size: int, b_size: int, c_size: int) -> None:
        if a_size <= reach[0] or b_size <= reach[1] or c_size <= reach[2]:
            raise AssertionError(f"{self} reaches beyond its arrays. This is a fault in plait.cpu.")


class _Plan(NamedTuple):
    launch: Launcher
    blocks: int
    work: int
    partials: int
    reach: tuple[int, ...]
    tables: _Tables


@functools.cache
def calls() -> Array:
    """Give the addresses by which routines reach a product and its two halves."""
    names = "pack", "multiply", "product"
    return np.array([load(f"_simd._products.{name}").address for name in names])


@planned
def offsets(*axes: tuple[int, int]) -> Array:
    """List the offsets along some pairs of a size and a stride, in row-major order."""
    table = np.zeros(1, np.int64)
    for size, stride in axes:
        table = np.add.outer(table, np.arange(size) * stride).ravel()
    return counted(table)


def _plan(job: Contraction, whole: int, team: int) -> _Plan:
    """Cut a product into blocks. `whole` is the size of `c` if it may be summed from partials."""
    a_rows, _, c_rows = _tables(job.rows)
    a_columns, b_rows, _ = _tables(job.depth)
    if job.origin[2]:  # Not added to the blocks, whose offsets in `c` also index the bias.
        c_rows = counted(c_rows + job.origin[2])
    batches = np.stack(_tables(job.batch), axis=1) + np.array([*job.origin[:2], 0])
    height, depth, width = len(a_rows), len(a_columns), job.columns.size
    lanes, panel = registers().lanes, registers().panel
    inputs, outputs = job.group or (0, 1)
    if job.group:
        panel = panel // lanes * (lanes // max(job.group)) * outputs
    products = height * depth * max(width, lanes) // (2 if job.group else _PRODUCTS_PER_FLOAT)
    work = len(batches) * (products + (height + depth) * width)

    is_summable = whole == len(batches) * height * width
    sizes = len(batches), height, depth, width
    down, deep, across = _shares(sizes, work, team, panel, is_summable=is_summable)
    fronts = cuts(depth, deep, lanes)
    blocks = [
        (
            left // outputs * inputs,
            left * job.columns.b,
            left + part * whole,
            top,
            front,
            tall,
            thick,
            wide,
        )
        for part, (front, thick) in enumerate(fronts)
        for top, tall in cuts(height, down, 2)
        for left, wide in cuts(width, across, panel)
    ]
    table = np.tile(np.array(blocks)[:, None], (1, len(batches), 1))
    table[:, :, :3] += batches
    reach = batches.max(axis=0) + np.array(
        [
            a_rows.max() + a_columns.max() + (width // outputs - 1) * inputs,
            b_rows.max() + (width - 1) * job.columns.b,
            c_rows.max() + width - 1,
        ]
    )
    tables: _Tables
    if job.group:
        picking, picks, a_rows, a_columns = _picks(job.group, a_rows, a_columns)
        launch = _LANEWISE[picking]
        tables = (table, a_rows, a_columns, b_rows, c_rows, picks, *job.group)
    else:
        launch = _CONTRACT
        tables = (calls(), table, a_rows, a_columns, b_rows, c_rows, job.columns.b)
    count = len(batches) * len(blocks)
    return _Plan(launch, count, work, len(fronts), tuple(reach.tolist()), tables)


def _shares(sizes: Sizes, work: int, team: int, panel: int, *, is_summable: bool) -> Sizes:
    """Choose the number of parts for a product's rows, for its depth and for its columns."""
    batches, height, depth, width = sizes
    wanted = 1 if team == 1 else min(team * _BLOCKS_PER_THREAD, max(1, work // SHARED) * team)
    wanted = -(-wanted // batches) if work >= SHARED else 1
    if batches > 1:  # Groups lie side by side, so all take a turn at what is in the cache.
        wanted = max(wanted, batches * max(height, depth) * width // _CACHED)
    if is_summable and depth > _DEEP * max(height, width):
        return 1, min(wanted, max(team, depth // (_DEEP * max(height, width)) // team * team)), 1
    down = min(wanted, max(1, height // _TALL))
    down -= down % team if down > team else 0
    across = min(-(-wanted // down), -(-width // panel))
    if wanted > 1 and down * across * batches < 4 * team:
        down *= team // math.gcd(team, down * across * batches)
    return down, 1, across


def _picks(group: Group, a_rows: Array, a_columns: Array) -> tuple[str, Array | None, Array, Array]:
    """Take the place within a group out of whichever table has it, and list it for each lane."""
    if group == (1, 1):
        return "none", None, a_rows, a_columns
    lanes = registers().lanes
    firsts = np.arange(lanes) // group.outputs % (lanes // max(group)) * group.inputs
    by_rows = len(a_rows) < len(a_columns) if group.inputs == 1 else np.any(a_rows % group.inputs)
    members = (a_rows if by_rows else a_columns) % group.inputs
    picks = np.add.outer(members, firsts).astype(np.int32)
    if by_rows:
        return "rows", picks, a_rows - members, a_columns
    return "depth", picks, a_rows, a_columns - members


def _tables(axes: Axes) -> list[Array]:
    return [offsets(*[(axis.size, axis[array]) for axis in axes]) for array in (1, 2, 3)]


def cuts(size: int, parts: int, unit: int) -> list[tuple[int, int]]:
    """Cut a range at multiples of `unit`, and give the start and length of each part."""
    units = -(-size // unit)
    bounds = [min(size, part * units // parts * unit) for part in range(parts + 1)]
    return [(start, stop - start) for start, stop in itertools.pairwise(bounds) if stop > start]
