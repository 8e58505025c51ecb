"""Whether the two tiers gave the same answer to one call, as far as rounding lets them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import functors

Answer = dict[str, Any]  # A tree for each part of it, under the name by which a user knows that.

_NUDGE = 16  # In units of the last place.
_NUDGED_RUNS = 4
_MARGIN = 16
_BY_A_SOLVER = 1e-2


def nudge(x: Any, fraction: float, random: np.random.Generator) -> Any:
    """Move each float of an input by up to a fraction of itself."""
    moved = x * (1 + random.uniform(-fraction, fraction, np.shape(x)))
    return moved.astype(x.dtype) if np.ndim(x) else float(moved)


def difference(
    general: Answer,
    native: Answer,
    nudged: Callable[[float], Answer | None],
    precision: float,
    is_approximate: bool = False,
) -> str | None:
    """Say which part differs by more than rounding explains, if one does.

    Half the digits should agree. Fewer may at a minimum, where a gradient is all rounding, or in a
    chaotic system. But then the answer also moves that far when the inputs' last digits do.

    Args:
        general: What the general tier gave.
        native: What machine code gave.
        nudged: Runs the machine code on inputs that are off by up to this fraction, at random.
        precision: The spacing, near 1, of the narrowest floats that were used.
        is_approximate: Each tier finds the gradient only to a solver's tolerance.
    """
    runs = None
    for part in general:
        wanted, found = _leaves(general[part]), _leaves(native[part])
        gaps = _gaps(wanted, found)
        sizes = np.array([_size(leaf) for leaf in found])
        # A leaf that should be zero may be so on one tier, and the others' rounding on the other.
        allowed = math.sqrt(precision) * sizes + _MARGIN * precision * sizes.max(initial=0)
        if is_approximate and part == "the gradient":
            allowed = np.maximum(
                allowed, _BY_A_SOLVER * (sizes + _BY_A_SOLVER * sizes.max(initial=0))
            )
        if np.all(gaps <= allowed):
            continue
        runs = runs or [nudged(_NUDGE * precision) for _ in range(_NUDGED_RUNS)]
        for run in filter(None, runs):
            allowed = np.maximum(allowed, _MARGIN * _gaps(_leaves(run[part]), found))
        if np.any(is_off := gaps > allowed):
            return f"the two tiers differ by {gaps[is_off].max():.3g} in {part}"
    return None


def _leaves(tree: Any) -> list[Any]:
    """The numbers and arrays of a tree. A tied one comes at each place, since tiers tie apart."""
    flat = functors.flatten(tree)
    placed = {
        path: leaf
        for leaf, paths in zip(flat.leaves, flat.all_paths(), strict=True)
        for path in paths
        if isinstance(leaf, np.ndarray | np.generic | float | int)
    }
    return [np.asarray(placed[path], np.float64) for path in sorted(placed, key=repr)]


def _size(leaf: Any) -> float:
    return float(np.max(np.abs(leaf), initial=0, where=np.isfinite(leaf)))


def _gaps(others: list[Any], leaves: list[Any]) -> Any:
    """The largest difference in each leaf. That of unlike shapes, or from a NaN, is infinite."""
    gaps = np.full(len(leaves), math.inf)
    if len(others) == len(leaves):
        for at, (a, b) in enumerate(zip(others, leaves, strict=True)):
            if a.shape == b.shape:
                differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
                gaps[at] = np.max(np.abs(a - b), initial=0, where=differs)
    return np.where(np.isnan(gaps), math.inf, gaps)
