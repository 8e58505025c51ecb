"""Lining up the gradients of the ranks by path, whatever the order of each one's keys."""

import hashlib
from typing import Any

import numpy as np

from plait import devices, functors

_MOST_LISTED = 10


class Layout:
    """What a gradient holds at each path.

    Attributes:
        order: The indices of the parameters, sorted by path.
        entries: The dtype, shape and device at each path, in words.
        digest: A hash of the entries, short enough for a float to hold exactly.
    """

    def __init__(self, flat: functors.Flattened, leaves: list[Any]) -> None:
        self._outline = _outline(flat, leaves)
        paths = flat.parameter_paths()
        self.order = sorted(range(len(paths)), key=lambda at: (str(paths[at]), repr(paths[at])))
        self.entries = [(paths[at].describe(), _describe(leaves[at])) for at in self.order]
        self.digest = int.from_bytes(hashlib.sha256(repr(self.entries).encode()).digest()[:6])

    def fits(self, flat: functors.Flattened, leaves: list[Any]) -> bool:
        """Tell whether another gradient has this layout, faster than listing its paths would."""
        return self._outline == _outline(flat, leaves)


def mismatch(entries: list[list[tuple[str, str]]]) -> ValueError:
    """Say how the first rank that differs from rank 0 does so."""
    rank = next(rank for rank, theirs in enumerate(entries) if theirs != entries[0])
    first, other = dict(entries[0]), dict(entries[rank])
    faults = [
        f"\n  {path}: rank 0 has {first.get(path, 'nothing')}, and rank {rank} has "
        f"{other.get(path, 'nothing')}"
        for path in sorted(first.keys() | other.keys())
        if first.get(path) != other.get(path)
    ]
    return ValueError(
        f"The ranks' gradients differ, so nothing was averaged:{''.join(faults[:_MOST_LISTED])}\n"
        "Every rank must have the same model, with the same parameters frozen."
    )


def _outline(flat: functors.Flattened, leaves: list[Any]) -> tuple[Any, ...]:
    kinds = [(type(x), getattr(x, "dtype", None), getattr(x, "shape", ())) for x in leaves]
    return flat.structure(), flat.trainable, kinds


def _describe(leaf: Any) -> str:
    array = leaf if functors.is_array(leaf) else np.asarray(leaf)
    return f"{array.dtype.name} of shape {array.shape} on the {devices.device_of(array)}"
