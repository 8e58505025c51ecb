"""Which models this process has trained or loaded, and how it left them.

The weights alone cannot tell a model that has been trained further from one with a new random
start. The first must not be replaced by a checkpoint, and the second is meant to be.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait import functors

_MOST_VISITS = 256
_MOST_KEPT = 2**15  # Numbers in a model that a visit may keep alive.


@dataclass(frozen=True)
class Left:
    """How a call of `fit` with a checkpoint left things, whether it returned or raised."""

    weights: dict[str, str]
    steps: list[int]
    state: Callable[[], Any]
    controls: dict[str, str]
    identity: dict[str, str]


class Visit:
    """One model's dealings with one file, or with `fit` and no file."""

    def __init__(self, model: Any, file: Path | None, is_fit: bool, left: Left | None) -> None:
        self.file, self.is_fit, self.left = file, is_fit, left
        self._arrays = [weakref.ref(array) for array in _arrays(model)]
        self._root: Callable[[], Any]
        try:
            self._root = weakref.ref(model)
        except TypeError:  # A dict or a list. A large one is known only by its arrays.
            size = sum(math.prod(x.shape) for x in functors.fleaves(model) if functors.is_array(x))
            small = model if size <= (0 if file is None else _MOST_KEPT) else None
            self._root = lambda: small

    def is_of(self, model: Any, arrays: set[int]) -> bool:
        has_same_arrays = bool(arrays) and {id(array()) for array in self._arrays} == arrays
        return self._root() is model or has_same_arrays


_visits: deque[Visit] = deque(maxlen=_MOST_VISITS)


def note_visit(model: Any, path: Path | None, *, is_fit: bool, left: Left | None = None) -> None:
    _visits.appendleft(Visit(model, path and path.resolve(), is_fit, left))


def visits_of(model: Any) -> list[Visit]:
    """List them from the latest."""
    arrays = set(map(id, _arrays(model)))
    return [visit for visit in list(_visits) if visit.is_of(model, arrays)]


def last_left(path: Path) -> Left | None:
    """How the latest `fit` with this checkpoint left things, whichever model it trained."""
    file = path.resolve()
    return next((v.left for v in list(_visits) if v.file == file and v.left is not None), None)


def _arrays(model: Any) -> list[Any]:
    """A wrapper with slots may allow no weak reference."""
    parameters = functors.trainables(model)
    return [x for x in parameters if functors.is_array(x) and type(x).__weakrefoffset__]
