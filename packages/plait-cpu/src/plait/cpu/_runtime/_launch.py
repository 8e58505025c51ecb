"""Running a routine from Python."""

from collections.abc import Callable
from typing import Any

from plait.jit import team_board, this_thread, threads

from ._code import load

GRAIN = 8192
"""The least work that is worth handing to another thread, in floats read or written."""
SHARED = 8 * GRAIN
"""The least work for which a job is shared at all."""

_PIECES_PER_THREAD = 8  # Several each, so that a thread that is held up delays the job little.

Launcher = Callable[..., None]


def machine_code(name: str, *variant: str | int) -> Callable[..., object]:
    """Load a routine. With ``(None, 0, count, scratch, *arguments)`` the caller does it all."""
    return load(f"_routines._{name}", *variant).method


def routine(name: str, *variant: str | int) -> Launcher:
    """Give the launcher of a ``module.function`` in `_routines`, which is loaded on first use.

    The launcher takes a count of items, the work in them, and the routine's own arguments:
    numbers, None, and arrays whose type and extent the caller has checked.
    """
    method = None

    def launch(count: int, work: int, *arguments: Any) -> None:
        nonlocal method
        if method is None:
            method = machine_code(name, *variant)
        if work < SHARED or count < 2 or (size := threads()) == 1:
            method(None, 0, count, this_thread.scratch, *arguments)
        else:
            pieces = min(count, work // GRAIN, size * _PIECES_PER_THREAD)
            method(team_board(), pieces, count, this_thread.scratch, *arguments)

    return launch


class Variants(dict[Any, Launcher]):
    """The launchers of a routine by its variant, or tuple of them, each made on first use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, key: Any) -> Launcher:
        variant = key if isinstance(key, tuple) else (key,)
        return self.setdefault(key, routine(self._name, *variant))
