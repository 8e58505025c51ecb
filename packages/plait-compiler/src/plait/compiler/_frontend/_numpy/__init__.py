"""NumPy, SciPy and `math` in the typed form. Importing a family registers its functions."""

from . import (
    compositions,
    creation,
    elementwise,
    formulas,
    indexing,
    joining,
    linalg,
    norms,
    products,
    reductions,
    scalars,
    shapes,
    signals,
    skipping,
    sorting,
)

__all__ = [
    "compositions",
    "creation",
    "elementwise",
    "formulas",
    "indexing",
    "joining",
    "linalg",
    "norms",
    "products",
    "reductions",
    "scalars",
    "shapes",
    "signals",
    "skipping",
    "sorting",
]
