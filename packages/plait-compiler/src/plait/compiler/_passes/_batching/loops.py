"""Choosing the loops to batch: those that `vmap` and Jacobians write, where it pays."""

import math
from contextlib import suppress
from dataclasses import replace

from ..._ir import BOOL, INT, Atom, const
from ..._ir import statements as ir
from .lanes import Lanes
from .variation import Divergent, Variation

_WIDEST = 32  # Four vectors, so that the work on one fills the waits of the others.
_SMALL = 16  # A map of so few elements gains little from vectors by itself.
_IN_CACHE = 1 << 16  # Elements of one array, with its lanes.
_SMALL_PRODUCT = 1 << 13  # Multiplications. BLAS is quicker for more, even one step at a time.
_UNKNOWN = 1000


def batch(block: ir.Block) -> None:
    """Rewrite a program that has both its passes."""
    block[:] = [new for statement in block for new in _rewritten(statement)]


def _rewritten(loop: ir.Statement) -> ir.Block:
    if isinstance(loop, ir.Loop) and loop.outputs and _keeps_nothing(loop):
        with suppress(Divergent):
            return _batched(loop)
        batch(loop.body)
        return [replace(loop, body=_freed(loop.body), outputs=())]
    for inner in loop.blocks():
        batch(inner)
    return [loop]


def _keeps_nothing(loop: ir.Loop) -> bool:
    """Tell a loop whose steps leave nothing for a backward pass, or for Python."""
    steps = [*ir.walk(loop.body)]
    pushed, popped = ({s.atoms for s in steps if isinstance(s, cls)} for cls in (ir.Push, ir.Pop))
    return pushed == popped and not any(isinstance(s, ir.Callback) for s in steps)


def _freed(body: ir.Block) -> ir.Block:
    """What a gradient keeps for its backward pass is given back after each step."""
    is_taped = any(isinstance(statement, ir.Push) for statement in ir.walk(body))
    return [ir.Region(body, frees=True)] if is_taped else body


def _batched(loop: ir.Loop) -> ir.Block:
    """The last batch overlaps the one before, and so writes some of the same results again."""
    written = ir.written_through(loop.body) & {*ir.free_atoms(loop.body)}
    if not written <= {*loop.outputs} or loop.count.example is None:
        raise Divergent
    loop = replace(loop, body=_without_calls(loop.body, Variation(loop)))
    varying = Variation(loop)
    width = const(_width(loop, varying))
    number, first, reached, last, most, batches = (Atom(INT) for _ in range(6))
    lanes = Lanes(loop, varying, first, width)
    body = _freed(lanes.block(loop.body))
    start = [
        ir.Assign(reached, "multiply", (number, width)),
        ir.Assign(first, "minimum", (reached, last)),
    ]
    return [
        ir.Assign(is_enough := Atom(BOOL), "less_equal", (width, loop.count)),
        ir.Check(is_enough, ir.Status.UNFORESEEN),
        ir.Assign(last, "subtract", (loop.count, width)),
        ir.Assign(most, "add", (loop.count, const(width.value - 1))),
        ir.Assign(batches, "floor_divide", (most, width)),
        *[replace(allocation, ring=1) for allocation in lanes.storage],  # type: ignore[call-arg]
        ir.Loop(number, batches, [*start, *body]),
    ]


def _without_calls(block: ir.Block, varying: Variation) -> ir.Block:
    """Write out the small products that vary, since no routine knows of lanes."""
    found: ir.Block = []
    for statement in block:
        if not (isinstance(statement, ir.Call) and varying.touches(statement)):
            found.append(ir.rebuilt(statement, lambda inner: _without_calls(inner, varying)))
        elif statement.as_maps is None or (statement.work.example or 0) > _SMALL_PRODUCT:
            raise Divergent
        else:
            found += statement.as_maps(None)
    return found


def _width(loop: ir.Loop, varying: Variation) -> int:
    """Choose by the sizes in the call being compiled. Large maps run on vectors as they are."""
    maps = [s for s in ir.walk(loop.body) if isinstance(s, ir.Map)]
    mixed = [x for x in maps if any(map(varying.touches, x.body))]
    largest = max(map(_size, mixed), default=1)
    inner = [s for s in ir.walk(loop.body) if isinstance(s, ir.Loop)]
    has_small_steps = any(_is_small(x.body, mixed, varying) for x in inner)
    shares_work = any(
        isinstance(s, ir.Assign) and s.target.is_float and not varying.touches(s)
        for x in maps
        for s in x.body
    )
    count = loop.count.example
    width = min(count, _WIDEST, max(8, _IN_CACHE // largest // 8 * 8))
    if count > width:  # Batches of one width, which overlap as little as can be.
        width = min(width, math.ceil(count / math.ceil(count / width) / 8) * 8)
    pays = (
        largest <= _SMALL or has_small_steps or (shares_work and largest * width <= 2 * _IN_CACHE)
    )
    if not pays or width < 2:
        raise Divergent
    return int(width)


def _size(loop: ir.Map) -> int:
    return max(
        1, math.prod(_UNKNOWN if size.example is None else size.example for size in loop.shape)
    )


def _is_small(body: ir.Block, mixed: list[ir.Map], varying: Variation) -> bool:
    """Tell the body of a loop that varies, but only in numbers and in small arrays."""
    steps = [*ir.walk(body)]
    has_work = any(
        isinstance(s, ir.Assign) and s.target.is_float and varying.touches(s) for s in steps
    )
    return has_work and all(_size(x) <= _SMALL for x in mixed if x in steps)
