"""The sum that ends a residual branch."""

from plait import rules
from plait.rules.engine import add

from .._types import Array, Pullback


@rules.primitive
def add_residual(x: Array, branch: Array) -> Array:
    """Give ``x + branch`` through a kernel, so that all threads share the work."""
    return add(x, branch)


@rules.rrule(add_residual)
def add_residual_rule(x: Array, branch: Array) -> tuple[Array, Pullback]:
    return add_residual(x, branch), lambda dy: (dy, dy)
