"""The vocabulary of this package's signatures."""

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any  # Of any device, or an engine's wrapper around one.
Sizes: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) for each spatial axis.
Cotangents: TypeAlias = tuple[Any, ...]
Pullback: TypeAlias = Callable[[Any], Cotangents]
