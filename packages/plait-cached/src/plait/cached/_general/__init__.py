"""The general tier: all of Python, differentiated by rewriting where values are computed.

Each part imports only those before it:

- ``_derive`` turns a function's source into code that hands each operation to ``_run``.
- ``_record`` notes the operations on active values, and walks them backward.
- ``_run`` does what Python would do for an operation, with any Python code it calls derived.
- ``_stand_ins`` takes the place of the built-ins that compute, or that call back.
- ``_handlers`` chooses among all these for each thing that derived code calls.

Values stay real floats and arrays. Which of them are active is looked up by identity.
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
