"""Whether machine code gains more from the user's operations than it loses of the layers' kernels.

No clock has a say, so the same call always gets the same answer.
"""

import math
from typing import Literal

from ... import _ir as code
from ..._ir import statements as ir
from ..._ir.declined import NoGain

Weighing = Literal["by sizes", "by counts"]

_SMALL_WORK = 1 << 24  # With fewer multiplications, entering the kernels costs more than they save.
# Calling a kernel back costs a copy of its input's cotangent. The savings below are in the same
# unit: the time to copy one element.
_SAVED_PER_ELEMENT = 3  # By compiling an operation of the user's, in its two passes.
_SAVED_PER_OPERATION = 1 << 15
_SAVED_IN_LAYERS = 1 << 20  # By not running the Python of a few layers.
_CALLBACK_IN_OPERATIONS = 0.5  # The cost of a callback when weighing "by counts".


class Gains:
    """A tally of what one program has been written for."""

    def __init__(self) -> None:
        self._operations = self._kernels = self._callbacks = 0
        self._saved, self._copied = _SAVED_IN_LAYERS, 0
        self._repeats_operations, self._repeats_kernels, self._line = False, False, ""
        self._work, self._limits = code.ZERO, list[ir.Check]()

    @property
    def _is_repeated(self) -> bool:
        return self._repeats_operations or self._repeats_kernels

    def note_operation(self, shape: tuple[code.Atom, ...]) -> None:
        """The user's own code has made an array."""
        self._operations += 1
        self._saved += _SAVED_PER_OPERATION + _SAVED_PER_ELEMENT * _elements(shape)
        self._repeats_operations |= code.depth() > 0

    def note_kernel(self, work: code.Atom) -> None:
        """A kernel is given up. ``work`` is its time, in multiplications of a large product."""
        self._kernels, self._line = self._kernels + 1, code.builder().line
        self._repeats_kernels |= code.depth() > 0
        if not self._is_repeated:
            self._work += work
            self._limits.append(ir.Check(self._work < 2 * _SMALL_WORK, ir.Status.UNFORESEEN))
            code.emit(self._limits[-1])

    def note_callback(self, shape: tuple[code.Atom, ...]) -> None:
        """A kernel is called back, with an input of this shape."""
        self._callbacks, self._line = self._callbacks + 1, code.builder().line
        self._copied += _elements(shape)
        self._repeats_kernels |= code.depth() > 0

    def check(self, weighing: Weighing | None) -> None:
        """Decline a program that is mostly kernels, unless it is small and its sizes may count.

        A program that passes only by being small does not serve much larger calls.
        """
        refusal = NoGain("most of the work is in layers, whose kernels are as fast", self._line)
        if weighing == "by sizes" and self._copied > self._saved and not self._repeats_operations:
            raise refusal
        callbacks = self._callbacks * _CALLBACK_IN_OPERATIONS if weighing == "by counts" else 0
        if not weighing or self._is_repeated or self._kernels + callbacks <= self._operations:
            for limit in self._limits:
                limit.condition = code.TRUE
        elif weighing == "by counts" or (self._work.example or _SMALL_WORK) >= _SMALL_WORK:
            raise refusal


def _elements(shape: tuple[code.Atom, ...]) -> int:
    """How many an array has in this call, or 0 if only the run will tell."""
    return math.prod(size.example or 0 for size in shape)
