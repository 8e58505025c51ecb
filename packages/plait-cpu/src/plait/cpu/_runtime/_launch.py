"""Running a routine from Python."""

import functools
from typing import Any

import numpy as np

from ._code import Code, load
from ._threads import scratch, team, threads

GRAIN = 8192
"""The least work that is worth handing to another thread, in floats read or written."""

_PIECES_PER_THREAD = 8  # Several each, so that a thread that is held up delays the job little.


class Routine:
    """A function in `_routines`, named as ``module.function``, which is loaded on first use."""

    def __init__(self, name: str, *variant: str | bool) -> None:
        self._name = f"_routines._{name}"
        self._variant = variant

    @functools.cached_property
    def _code(self) -> Code:
        return load(self._name, *self._variant)

    def __call__(self, count: int, work: int, *arguments: Any) -> None:
        """Do the items from 0 to `count`, on several threads if there is enough `work`.

        The arguments are numbers, None, and arrays whose type and extent the caller has checked.
        """
        code = self._code
        words = code.pack(*[id(x) if type(x) is np.ndarray else x or 0 for x in arguments])
        pieces = min(count, work // GRAIN)
        if pieces >= 2 and work >= 8 * GRAIN and (size := threads()) > 1:
            team().run(code, words, count, min(pieces, size * _PIECES_PER_THREAD))
        elif count:
            code.run(words, 0, count, scratch.address)
