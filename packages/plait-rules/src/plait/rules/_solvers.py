"""SciPy's solvers, whose steps no engine may follow.

The derivative of the steps that a solver happened to take can be far from that of its solution,
and nothing shows it. So a solver is differentiated by a rule, or refused.
"""

import functools
from typing import Any

from ._errors import NoRuleError, name_of, user_line
from ._internals.solvers import FORMULAS, SOLVERS
from ._registry import rule_for


@functools.lru_cache(maxsize=4096)
def is_solver(module: str, qualified_name: str) -> bool:
    """Tell whether a function is one of SciPy's solvers, or a part of one.

    >>> is_solver("scipy.optimize._zeros_py", "newton"), is_solver("scipy.linalg", "norm")
    (True, False)
    """
    place = f"{module}:{qualified_name}"
    return bool(SOLVERS.match(place)) and not FORMULAS.search(place)


def solver_error(solver: Any) -> NoRuleError:
    """The error for a solver that the user's code is calling with a value that needs a gradient."""
    name = name_of(solver)
    if rule_for(solver) is not None:
        home = name.rpartition(".")[0].removeprefix("scipy.")
        home += ".elementwise" if solver.__module__.endswith("._elementwise") else ""
        fix = f"Import it from plait.rules.scipy.{home}, or use backend=Cached()"
    else:
        fix = (
            "Install plait-solvers if it is missing, use a solver that it covers, or wrap the "
            "call in a function with @plait.solvers.implicit"
        )
    return NoRuleError(
        f"{name}, called at {user_line()}, is a solver, and the derivative of its steps is not "
        f"that of its solution, so it needs a rule. {fix}."
    )
