"""NumPy, SciPy and `math` in the typed form. Importing a family registers its functions."""

from . import (
    compositions,
    creation,
    elementwise,
    indexing,
    joining,
    linalg,
    products,
    reductions,
    scalars,
    shapes,
    signals,
    sorting,
)

__all__ = [
    "compositions",
    "creation",
    "elementwise",
    "indexing",
    "joining",
    "linalg",
    "products",
    "reductions",
    "scalars",
    "shapes",
    "signals",
    "sorting",
]
