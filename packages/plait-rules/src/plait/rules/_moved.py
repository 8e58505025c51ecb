"""The names that `plait.rules.engine` had in version 0.1, for programs that still import them."""

import importlib
from typing import Any

_HOMES = {
    "plait.rules.arrays": ("conform", "is_basic_index", "masked_product", "sparse_matmul"),
    "plait.rules.context": ("Journal", "detecting_nans", "differentiating", "watch_for_nans"),
    "plait.rules._scalar": ("Partial",),
    "plait.ad.engine": ("Snapshots", "has_own_arithmetic"),
}


def moved_from_engine(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'plait.rules.engine' has no attribute {name!r}")
