"""NumPy, SciPy and `math` in the typed form. Importing a family registers its functions.

A function that has a composite needs no lowering, since the composite's source is compiled. It has
one as well for only these reasons:

- Composites are made of it, as they are of `array`, `astype`, `full` and `squeeze`.
- Its composite asks NumPy itself for the value or the indices, and so would be called back. That is
  true of `arange`, `linspace`, `gradient`, `median` and `pad`.
- It shares the loop of its argument, as ``(x * x).sum()`` and `copyto` do. A composite is given its
  arguments in memory.
- A note beside it says what it saves.
"""

from . import (
    compositions,
    creation,
    einsum,
    elementwise,
    formulas,
    indexing,
    joining,
    linalg,
    log_sums,
    norms,
    products,
    reductions,
    scalars,
    segments,
    shapes,
    signals,
    skipping,
    sorting,
)

__all__ = [
    "compositions",
    "creation",
    "einsum",
    "elementwise",
    "formulas",
    "indexing",
    "joining",
    "linalg",
    "log_sums",
    "norms",
    "products",
    "reductions",
    "scalars",
    "segments",
    "shapes",
    "signals",
    "skipping",
    "sorting",
]
