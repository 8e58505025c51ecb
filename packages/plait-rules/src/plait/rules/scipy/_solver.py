"""Stand-ins for SciPy's solvers, whose rules come from plait-solvers."""

import functools
from typing import Any

from .._context import in_machine_code, within_gradient
from .._registry import rule_for
from .._rule import Composite
from .._types import Function


def stand_in(solver: Function) -> Function:
    """Make a function that is ``solver``, and that goes to its rule inside a gradient call.

    It cannot wait to be given an engine's wrappers, as a primitive does, since a solver's callback
    may hold them out of sight.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        if in_machine_code():
            return solver(*args, **kwargs)
        rule = rule_for(solver) if within_gradient() else None
        return (rule.body if isinstance(rule, Composite) else solver)(*args, **kwargs)

    return functools.update_wrapper(call, solver, assigned=("__name__", "__qualname__", "__doc__"))
