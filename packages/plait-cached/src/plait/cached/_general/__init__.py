"""The general tier: all of Python, differentiated by rewriting where values are computed.

Each part imports only those before it:

- ``_derive`` turns a function's source into code that hands each operation to ``_run``.
- ``_record`` notes the operations on active values, and walks them backward.
- ``_run`` does what Python would do for an operation, with any Python code it calls derived.
- ``_stand_ins`` takes the place of the built-ins that compute, or that call back.
- ``_handlers`` chooses among all these for each thing that derived code calls.

Values stay real floats and arrays. Which of them are active is looked up by identity: a tape maps
the ``id`` of each to a slot for its cotangent. Inputs and results are made fresh objects, so that
no constant shares an identity with them. Large arrays are held weakly, and are freed unless a
pullback needs them.

An array's memory has one cotangent. A view finds its part of that by its offset and strides, so a
view that was made before its base became active is right too. A write logs only what it overwrites.
The backward pass undoes each write, so that pullbacks see the values that they were made with, and
then does all the writes again.

Nesting needs nothing more. Each operation on an inner tape runs under the outer one, and the
backward pass is ordinary Python that the outer call can derive.

Code that is not derived would drop a gradient unseen. So every function that is called is derived,
or has a rule, or is a listed built-in that only moves values, or else a search of all that it can
reach must find nothing active.
"""

from . import _handlers
from ._derive._code import HOOKS, SourceError, derived_code, derived_count, is_derived, link_to
from ._derive._rewrite import Rewriter, located
from ._gradient import Recording, check_derivable, source_of
from ._pushforward import Pushforward
from ._record._arrays import write
from ._record._backward import walk
from ._record._calls import call
from ._record._memory import owner_of
from ._record._tape import IDLE, Tape, state, under
from ._run import _operations
from ._run._hand_over import explain_fallback
from ._run._items import getitem
from ._run._iteration import iterate
from ._run._sourceless import is_sourceless

__all__ = [
    "HOOKS",
    "IDLE",
    "Pushforward",
    "Recording",
    "Rewriter",
    "SourceError",
    "Tape",
    "call",
    "check_derivable",
    "derived_code",
    "derived_count",
    "explain_fallback",
    "getitem",
    "is_derived",
    "is_sourceless",
    "iterate",
    "located",
    "owner_of",
    "source_of",
    "state",
    "under",
    "walk",
    "write",
]

link_to(_operations)
_handlers.install()
