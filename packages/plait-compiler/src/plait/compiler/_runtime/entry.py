"""A program's machine code, as a function that Python can call."""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

from plait import jit
from plait.rules import GradientError
from plait.rules.source import with_room

from .._ir import statements as ir
from .._ir.declined import Declined
from .._llvm.program import ENTRY, module_for
from .._llvm.text import WORD
from .callbacks import Run, Vjp
from .jobs import load_program

_MOST_PARAMETERS = 1000  # The limit of ctypes.


class Stop(NamedTuple):
    """Why a run ended early, the user's line if one is to blame, and what a callback raised."""

    status: ir.Status
    line: str
    error: Exception | None = None

    def too_late(self) -> Exception:
        """The error for a backward pass, once the general tier can no longer take the call."""
        return self.error or GradientError(
            f"The solver that is called at {self.line} has a derivative that is not finite, or "
            "that machine code could not find. Use backend=Cached(native=False) to see why."
        )


class Entry:
    """The entry point of a block's machine code.

    Args:
        slots: How many words of the workspace hold results.
        vjp: For callbacks: from ``(f, *args, once=)`` to the value and its pullback in ``args[0]``.
        can_settle: The caller of the backward pass deals with any doubts that arise in it.

    Attributes:
        call: Takes a workspace's address and size, a server, and each input, with the gradient of
            an array that trains. It gives a place in ``exits``, which is 0 if the run finished.
        least_size: The bytes at the start of a workspace that machine code uses without a check.
        server: From a workspace to what serves one run's callbacks. It is None if there are none.
    """

    def __init__(
        self,
        parameters: Sequence[ir.Input],
        block: ir.Block,
        slots: int,
        vjp: Vjp,
        can_settle: bool,
    ) -> None:
        types: list[type] = [ctypes.c_void_p, ctypes.c_int64, ctypes.py_object]
        for given in parameters:
            if given.atom.is_pointer:
                types += [ctypes.py_object] * (1 + given.is_trainable)
            else:
                types.append(ctypes.c_double if given.atom.is_float else ctypes.c_int64)
        if len(types) > _MOST_PARAMETERS:
            raise Declined(f"the function reads more than {_MOST_PARAMETERS} numbers and arrays")
        module = with_room(module_for)(parameters, block, slots, _lanes())
        self._code, self.exits = load_program(module), list(module.exits)
        # The machine code releases the interpreter's lock itself, and may return with an error set.
        self.call = ctypes.PYFUNCTYPE(ctypes.c_int32, *types)(self._code.address(ENTRY))
        passed = [x.words for x in module.callbacks]
        self.least_size = WORD * (slots + max(passed, default=0))
        served = list(module.callbacks), slots, vjp, can_settle
        self.server = functools.partial(Run, *served) if module.callbacks else None


def _lanes() -> int:
    """How many float64 numbers to work on at once."""
    return 8 if jit.target().has("avx512f") else 4
