"""Constants that are too large to copy. Pullbacks keep them, and checksums show a change."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import xxhash

from plait.rules import GradientError

_LEAST_TOTAL = 1 << 25  # Bytes. Below this, copies cost little, and they allow any write.
_LEAST = 1 << 16


class Loans:
    """The arrays that may be lent, and a checksum of each as it was when it was first used."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = {id(x): (name, x) for name, x in arrays.items()}
        self._checksums: dict[int, int] = {}

    def lend(self, x: Any) -> bool:
        """Tell whether a pullback may keep this very array."""
        if id(x) not in self._arrays:
            return False
        self._check(id(x))
        return True

    def has_lent(self, owner: Any) -> bool:
        return id(owner) in self._checksums

    def settle(self) -> None:
        for key in self._checksums:
            self._check(key)

    def _check(self, key: int) -> None:
        name, x = self._arrays[key]
        now = xxhash.xxh3_64_intdigest(x.ravel("K").view(np.uint8))
        if self._checksums.setdefault(key, now) != now:
            raise GradientError(
                f"The function changed {name} after using it. The frozen parameters are too large "
                "to copy, so the gradient would be wrong. Change it between steps, or leave it out "
                "of its layer's `trainable`."
            )


current_loans: ContextVar[Loans | None] = ContextVar("current_loans", default=None)


@contextmanager
def lending(frozen: Mapping[str, Any]) -> Iterator[None]:
    """Spare the gradient calls in a block from copying these constants, if they are large.

    A change to one after its use is then a `GradientError`, which gives its name.

    >>> with lending({"weight": np.ones(3)}):
    ...     pass
    """
    arrays = {name: x for name, x in frozen.items() if _is_worth_lending(x)}
    if sum(x.nbytes for x in arrays.values()) < _LEAST_TOTAL:
        yield
        return
    token = current_loans.set(loans := Loans(arrays))
    try:
        yield
    finally:
        current_loans.reset(token)
    loans.settle()


def _is_worth_lending(x: Any) -> bool:
    return type(x) is np.ndarray and x.nbytes >= _LEAST and x.flags.forc and x.flags.owndata
