"""NumPy, SciPy and `math` in the typed form. Importing a family registers its functions."""

from . import (
    creation,
    elementwise,
    indexing,
    linalg,
    products,
    reductions,
    scalars,
    shapes,
    signals,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "linalg",
    "products",
    "reductions",
    "scalars",
    "shapes",
    "signals",
]
