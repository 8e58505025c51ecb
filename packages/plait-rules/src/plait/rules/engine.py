"""What an AD engine needs, beside `plait.rules.rule_for`.

An engine that wraps its active values gives the wrapper's class, beside NumPy's protocols:

- ``__plait_primitive__(f, args, kwargs)``, to which a `primitive` hands its call;
- ``__plait_level__``, which grows with the nesting of gradient calls, and is 0 once the call ends;
- ``__plait_call__``, the `differentiating` block that it records for, or None once that ends;
- ``__plait_unwrap__()`` and ``__plait_rewrap__(x)``, for `plait.devices`.

Any other engine finds a primitive's own code at ``f.__plait_body__``. The only operation that
writes is ``x[index] = value``: every other is a `Composite` built on it.
"""

from ._context import differentiating, is_active, level_of
from ._conversions import as_array
from ._cotangents import Scattered, Slot, Slots, conform
from ._define import inspection, is_inspection
from ._doubts import Doubt, Doubts, Nudge, Risk, has_doubts
from ._effects import Journal
from ._errors import name_of, user_line
from ._following import follow, followed_call
from ._indices import is_basic_index
from ._isolation import isolated
from ._nans import detecting_nans, watch_for_nans
from ._primitive import captured_value_error
from ._registry import generation
from ._rule import Composite, NonDifferentiable, Rule
from ._scalar import Partial, ScalarRule, masked_product
from ._snapshots import Snapshots, has_own_arithmetic, is_setting
from ._sparse import sparse_matmul
from ._totals import Totals, add

__all__ = [
    "Composite",
    "Doubt",
    "Doubts",
    "Journal",
    "NonDifferentiable",
    "Nudge",
    "Partial",
    "Risk",
    "Rule",
    "ScalarRule",
    "Scattered",
    "Slot",
    "Slots",
    "Snapshots",
    "Totals",
    "add",
    "as_array",
    "captured_value_error",
    "conform",
    "detecting_nans",
    "differentiating",
    "follow",
    "followed_call",
    "generation",
    "has_doubts",
    "has_own_arithmetic",
    "inspection",
    "is_active",
    "is_basic_index",
    "is_inspection",
    "is_setting",
    "isolated",
    "level_of",
    "masked_product",
    "name_of",
    "sparse_matmul",
    "user_line",
    "watch_for_nans",
]
