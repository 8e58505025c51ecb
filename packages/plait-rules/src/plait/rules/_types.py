"""The vocabulary of rule signatures."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

# An array of any device, an engine's wrapper around one, or a number. A list or tuple passed for a
# parameter with exactly this annotation is made into an array first, as NumPy would make it.
Array: TypeAlias = Annotated[Any, "array"]

Axis: TypeAlias = int | tuple[int, ...] | None
Shape: TypeAlias = tuple[int, ...]
Function: TypeAlias = Callable[..., Any]
Cotangents: TypeAlias = tuple[Any, ...]
Pullback: TypeAlias = Callable[[Any], Cotangents]
