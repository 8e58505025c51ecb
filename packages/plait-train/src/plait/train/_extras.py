"""The extra values that a loss returns."""

import numbers
from collections.abc import Iterable
from typing import Any

from plait import devices, functors

Extras = dict[str, float]


def numbers_in(aux: Any) -> Extras:
    return {name: float(leaf) for name, leaf in real_leaves(aux).items()}


def real_leaves(aux: Any) -> dict[str, Any]:
    """Name the real numbers of a tree by their paths, which start at ``aux`` outside a dict."""
    pairs = functors.fleaves_with_path(aux if isinstance(aux, dict) else {"aux": aux})
    return {str(path): devices.unwrap(leaf) for path, leaf in pairs if _is_real(leaf)}


def _is_real(leaf: Any) -> bool:
    if hasattr(leaf, "dtype"):
        return leaf.shape == () and leaf.dtype.kind in "biufV"  # NumPy files bfloat16 under V.
    return isinstance(leaf, numbers.Real)


class Means:
    """Weighted means by name. Each is over the batches that gave a value of that name.

    Attributes:
        sums: For each name, the weighted sum and the sum of the weights.
    """

    def __init__(self, sums: dict[str, list[float]] | None = None) -> None:
        self.sums = sums or {}

    def add(self, values: Extras, weight: float) -> None:
        for name, value in values.items():
            self._add(name, value * weight, weight)

    def values(self) -> Extras:
        return {name: total / weight for name, (total, weight) in self.sums.items() if weight}

    @classmethod
    def joined(cls, parts: Iterable["Means"]) -> "Means":
        whole = cls()
        for part in parts:
            for name, (total, weight) in part.sums.items():
                whole._add(name, total, weight)
        return whole

    def _add(self, name: str, total: float, weight: float) -> None:
        sums = self.sums.setdefault(name, [0.0, 0.0])
        sums[0] += total
        sums[1] += weight
