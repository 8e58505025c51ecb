"""What an AD engine needs, beside `plait.rules.rule_for`.

An engine that wraps its active values gives the wrapper's class, beside NumPy's protocols:

- ``__plait_primitive__(f, args, kwargs)``, to which a `primitive` hands its call;
- ``__plait_level__``, which grows with the nesting of gradient calls, and is 0 once the call ends;
- ``__plait_call__``, the `context.differentiating` block that it records for, or None after it;
- ``__plait_unwrap__()`` and ``__plait_rewrap__(x)``, for `plait.devices`.

Any other engine finds a primitive's own code at ``f.__plait_body__``. The only operation that
writes is ``x[index] = value``: every other is a `Composite` built on it. An object whose
class sets ``__plait_constant__`` holds nothing that an engine need look for.
"""

from ._compilers import fused_rrule
from ._context import is_active, level_of
from ._conversions import as_array
from ._cotangents import Scattered, Slot, Slots
from ._errors import name_of, user_line
from ._families import is_family, thaw_for
from ._following import follow
from ._inspection import inspection, is_inspection
from ._internals.interpolate import holds_coefficients
from ._internals.stats import with_followed_calls
from ._isolation import isolated
from ._primitive import captured_value_error, check_not_bfloat16
from ._registry import generation
from ._rule import Composite, NonDifferentiable, Rule, Substitute, is_setting
from ._scalar import ScalarRule
from ._solvers import is_solver, solver_error
from ._sparse.dropped_zeros import note_data_access
from ._sparse.storage import SparseLeaves
from ._stop_gradient import holds_active
from ._tables import TableLeaves, is_table
from ._totals import Totals, add

__all__ = [
    "Composite",
    "NonDifferentiable",
    "Rule",
    "ScalarRule",
    "Scattered",
    "Slot",
    "Slots",
    "SparseLeaves",
    "Substitute",
    "TableLeaves",
    "Totals",
    "add",
    "as_array",
    "captured_value_error",
    "check_not_bfloat16",
    "follow",
    "fused_rrule",
    "generation",
    "holds_active",
    "holds_coefficients",
    "inspection",
    "is_active",
    "is_family",
    "is_inspection",
    "is_setting",
    "is_solver",
    "is_table",
    "isolated",
    "level_of",
    "name_of",
    "note_data_access",
    "solver_error",
    "thaw_for",
    "user_line",
    "with_followed_calls",
]
