"""Whether machine code gains more from the user's operations than it loses of the layers' kernels.

No clock has a say, so the same call always gets the same answer.
"""

from typing import Literal

from ... import _ir as code
from ..._ir import statements as ir
from ..._ir.declined import Declined

Weighing = Literal["by sizes", "by counts"]

_SMALL_WORK = 1 << 24  # With fewer multiplications, entering the kernels costs more than they save.


class Gains:
    """A tally of what one program has been written for."""

    def __init__(self) -> None:
        self._operations = self._kernels = 0
        self._is_repeated, self._line = False, ""
        self._work, self._limits = code.ZERO, list[ir.Check]()

    def note_operation(self) -> None:
        """The user's own code has made an array."""
        self._operations += 1
        self._is_repeated |= code.depth() > 0

    def note_kernel(self, work: code.Atom) -> None:
        """A kernel is given up. ``work`` is its time, in multiplications of a large product."""
        self._kernels, self._line = self._kernels + 1, code.builder().line
        self._is_repeated |= code.depth() > 0
        if not self._is_repeated:
            self._work += work
            self._limits.append(ir.Check(self._work < 2 * _SMALL_WORK, ir.Status.UNFORESEEN))
            code.emit(self._limits[-1])

    def check(self, weighing: Weighing | None) -> None:
        """Decline a program that is mostly kernels, unless it is small and its sizes may count.

        A program that passes only by being small does not serve much larger calls.
        """
        if not weighing or self._is_repeated or self._kernels <= self._operations:
            for limit in self._limits:
                limit.condition = code.TRUE
        elif weighing == "by counts" or (self._work.example or _SMALL_WORK) >= _SMALL_WORK:
            raise Declined("most of the work is in layers, whose kernels are as fast", self._line)
