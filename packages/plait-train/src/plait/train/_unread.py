"""Steps that a device has been given, and whose outcome the host has yet to read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import devices, functors

from ._extras import Extras

_MOST_STEPS = 32
_MOST_BYTES = 2**27


@dataclass
class UnreadStep:
    """What is needed to add a step to the history, or to raise its error.

    Attributes:
        batch: Its batch's number in the epoch.
        weight: The samples in that batch.
        draws: The states of the generators before it.
        checks: What the layers and the loss required of their input, with the error for each.
        spoilt: By path, whether each leaf of the gradient would spoil the model.
        numbers: Its loss and extra values, each a float or still on the device.
    """

    batch: int
    weight: float
    draws: dict[str, Any]
    checks: list[tuple[Any, Callable[[], Exception]]]
    spoilt: dict[functors.KeyPath, Any]
    numbers: dict[str, Any]
    aux: Any

    def row(self, is_taken: Any) -> Any:
        """Copy into one vector all that the host will want from the device if the step is good."""
        there = [x for x in (is_taken, *self.numbers.values()) if type(x) is not float]
        return np.stack([x.astype(np.float64) for x in there])


class UnreadSteps:
    """A list of steps, which are all read in one copy from the device."""

    def __init__(self) -> None:
        self._steps: list[UnreadStep] = []
        self._rows: list[Any] = []
        self._bytes = 0
        self._owners: set[int] = set()

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def is_full(self) -> bool:
        """Any step may prove to be the last good one, so each keeps its ``aux``, however large."""
        return len(self) >= _MOST_STEPS or self._bytes >= _MOST_BYTES

    def add(self, step: UnreadStep, row: Any) -> None:
        self._rows.append(row)
        self._steps.append(step)
        for x in filter(functors.is_array, functors.fleaves(step.aux)):
            # A view keeps all of its base. The first step's bases are free, since one may be the
            # whole data set.
            owner = x if getattr(x, "base", None) is None else x.base
            is_new = len(self) > 1 and id(owner) not in self._owners
            self._bytes += max(x.nbytes, getattr(owner, "nbytes", 0) * is_new)
            self._owners.add(id(owner))

    def read(self) -> Iterator[tuple[UnreadStep, bool, Extras]]:
        """Give each step, whether it was taken, and its numbers. The list is left empty."""
        steps, rows = self._steps, self._rows
        self._steps, self._rows, self._bytes, self._owners = [], [], 0, set()
        fetched = iter(devices.cpu(np.concatenate(rows)).tolist() if rows else ())
        for step in steps:
            is_taken = bool(next(fetched))
            numbers = step.numbers.items()
            yield step, is_taken, {k: x if type(x) is float else next(fetched) for k, x in numbers}
