"""What passes ask about the reads and writes in maps."""

from collections.abc import Sequence

from .. import _ir as code
from .._ir import Atom
from .._ir import statements as ir
from .aliases import Aliases

Access = ir.Read | ir.Write


def accesses_in(block: Sequence[ir.Statement]) -> list[Access]:
    return [s for s in ir.walk([*block]) if isinstance(s, ir.Read | ir.Write)]


def is_dense(view: ir.View, shape: tuple[Atom, ...]) -> bool:
    """Tell a view that goes through its elements in order, once each."""
    with code.Builder():
        return all(code.is_product(step, *shape[at + 1 :]) for at, step in enumerate(view.strides))


def may_alias(a: Atom, b: Atom, aliases: Aliases) -> bool:
    """A buffer may be used again at once, so even a later allocation may be an earlier copy."""
    is_copied = a.is_copy or a.is_cell or b.is_copy or b.is_cell
    return a is b or (is_copied and aliases[a] is aliases[b])


def is_whole(view: ir.View, shape: tuple[Atom, ...], buffer: tuple[Atom, ...]) -> bool:
    """Tell a view that goes through every element of a buffer which has the second shape."""
    with code.Builder():
        has_all = code.is_product(code.product(buffer), *shape)
    return has_all and view.offset is code.ZERO and is_dense(view, shape)
