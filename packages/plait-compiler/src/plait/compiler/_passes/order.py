"""The passes that rewrite a program in place, each with its name, in the order that they run."""

from collections.abc import Callable

from .._ir.statements import Block
from ._batching.branches import flatten_branches
from ._batching.loops import batch
from ._vectorising.loops import vectorise
from .aliases import check_frozen, reuse_buffers, reuse_kept_buffers
from .forwarding import forward_values
from .fusion import fuse
from .handing_on import hand_on
from .long_sums import widen_long_sums
from .spare_memory import share_memory

Passes = dict[str, Callable[[Block], None]]

# These see what the frontend wrote, and must keep its links and its operations' rules.
BEFORE_DERIVATIVES: Passes = {
    "vectorising": vectorise,
    "flattening branches": flatten_branches,
    "checking frozen arrays": check_frozen,
    "reusing buffers": reuse_buffers,
}
# These see the forward and the backward pass together, once both have been pruned.
AFTER_DERIVATIVES: Passes = {
    "batching": batch,
    "reusing kept buffers": reuse_kept_buffers,
    "fusing": fuse,
    "forwarding values": forward_values,
    "widening sums": widen_long_sums,
    "handing on": hand_on,
    "sharing memory": share_memory,
}
