"""Names for the kinds of value that the solvers pass about."""

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]
Pullback: TypeAlias = Callable[[Any], tuple[Any, ...]]
