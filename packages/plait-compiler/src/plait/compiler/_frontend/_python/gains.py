"""Whether machine code gains more from the user's operations than it loses of the layers' kernels.

No clock has a say, so the same call always gets the same answer.
"""

from typing import Literal

from ... import _ir as code
from ..._ir.declined import Declined

Weighing = Literal["by sizes", "by counts"]

_SMALL_WORK = 1 << 24  # With fewer multiplications, entering the kernels costs more than they save.


class Gains:
    """A tally of what one program has been written for."""

    def __init__(self) -> None:
        self._operations = self._kernels = self._work = 0
        self._is_repeated, self._line = False, ""

    def note_operation(self) -> None:
        """The user's own code has made an array."""
        self._operations += 1
        self._is_repeated |= code.depth() > 0

    def note_kernel(self, work: code.Atom) -> None:
        """A kernel is given up. ``work`` is its time, in multiplications of a large product."""
        self._kernels, self._line = self._kernels + 1, code.builder().line
        self._work += _SMALL_WORK if work.example is None else work.example
        self._is_repeated |= code.depth() > 0

    def check(self, weighing: Weighing | None) -> None:
        """Decline a program that is mostly kernels, unless it is small and its sizes may count."""
        is_small = weighing == "by sizes" and self._work < _SMALL_WORK
        is_mostly_kernels = self._kernels > self._operations and not self._is_repeated
        if weighing and is_mostly_kernels and not is_small:
            raise Declined("most of the work is in layers, whose kernels are as fast", self._line)
