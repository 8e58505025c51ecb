"""Choosing the loops to batch: those that `vmap` and Jacobians write, where it pays."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..._ir import BOOL, INT, Atom, const
from ..._ir import statements as ir
from .lanes import Lanes
from .variation import Divergent, Variation

_WIDEST = 32  # Four vectors, so that the work on one fills the waits of the others.
_WIDEST_FOR_BLAS = 256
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


def _width(loop: ir.Loop, varying: Variation) -> int:
    """Choose by the sizes in the call being compiled."""
    arrays = [s for s in ir.walk(loop.body) if isinstance(s, ir.Allocate) and s.target in varying]
    largest, count = max([1, *[_size([s.count]) for s in arrays]]), loop.count.example
    calls = [s for s in ir.walk(loop.body) if isinstance(s, ir.Call) and varying.touches(s)]
    has_blas = any(_size([call.work]) > _SMALL_PRODUCT for call in calls)
    width = min(
        count, _WIDEST_FOR_BLAS if has_blas else _WIDEST, max(8, _IN_CACHE // largest // 8 * 8)
    )
    if count > width:  # Batches of one width, which overlap as little as can be.
        width = min(width, math.ceil(count / math.ceil(count / width) / 8) * 8)
    if width < 2 or not _pays(loop.body, varying, largest, width):
        raise Divergent
    return int(width)


def _pays(body: ir.Block, varying: Variation, largest: int, width: int) -> bool:
    """Large arrays run on vectors as they are. They gain only by what the steps have in common."""
    steps = [*ir.walk(body)]
    maps = [s for s in steps if isinstance(s, ir.Map) and any(map(varying.touches, s.body))]
    products = [s for s in steps if isinstance(s, ir.Call) and varying.touches(s)]
    for call in products:
        factors = call.product.views[1:] if call.product else ()
        is_shared = any(not varying.moves(view) for view in factors)
        if not is_shared and _size([call.work]) > _SMALL_PRODUCT:
            return False
    if any(_size(x.shape) > max(largest, _SMALL) and _gathers(x, varying) for x in maps):
        return False
    if largest <= _SMALL or any(_is_small(s, varying) for s in steps if isinstance(s, ir.Loop)):
        return True
    work = [*[_size(x.shape) for x in maps], *[_size([call.work]) for call in products]]
    reuses_a_factor = max(work, default=0) >= 4 * largest
    shares_values = any(
        isinstance(s, ir.Assign) and s.target.is_float and s.op != "copy" and not varying.touches(s)
        for x in maps
        for s in x.body
    )
    return (reuses_a_factor or shares_values) and largest * width <= 2 * _IN_CACHE


def _gathers(loop: ir.Map, varying: Variation) -> bool:
    """Tell a map that reads each step's own data, which is not laid out in lanes."""
    views = [s.view for s in loop.body if isinstance(s, ir.Read)]
    return any(view.pointer in varying.shared and varying.moves(view) for view in views)


def _size(shape: Sequence[Atom]) -> int:
    return max(1, math.prod(_UNKNOWN if size.example is None else size.example for size in shape))


def _is_small(loop: ir.Loop, varying: Variation) -> bool:
    """Tell a loop whose work varies, but only in numbers and in small arrays."""
    steps = [*ir.walk(loop.body)]
    maps = [s for s in steps if isinstance(s, ir.Map) and any(map(varying.touches, s.body))]
    has_work = any(
        isinstance(s, ir.Assign) and s.target.is_float and s.target in varying for s in steps
    )
    return has_work and all(_size(x.shape) <= _SMALL for x in maps)
