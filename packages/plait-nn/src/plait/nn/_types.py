"""The vocabulary of this package's signatures."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # Of any device, or an engine's wrapper around one.
Sizes: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) for each spatial axis.
Cotangents: TypeAlias = tuple[Any, ...]
Pullback: TypeAlias = Callable[[Any], Cotangents]
Layer: TypeAlias = Callable[[Any], Any]
Activation: TypeAlias = Callable[[Array], Array]
Seed: TypeAlias = np.random.Generator | int | None
