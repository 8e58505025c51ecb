"""Points at which a rule cannot find a derivative that the whole program may still have.

The vectors of a repeated eigenvalue have no derivative, but ``v @ np.diag(f(w)) @ v.T`` has one,
and a term of it is missing from the cotangents of ``w`` and ``v``. The rule then records a doubt.
`plait.ad` runs the program again with a nudge, which moves each such rule just off its point.
"""

import enum
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from ._context import nesting
from ._errors import GradientError
from ._inspection import inspection
from ._isolation import isolated
from ._stop_gradient import stop_gradient


class Risk(enum.IntEnum):
    """What is known of the derivative that a rule went on to give."""

    UNSURE = 1  # It is right unless a cotangent of zero hides a term, or rounding has spoilt one.
    MADE_REAL = 2  # It is right unless the program would have used an imaginary part.
    TRIMMED = 3  # It is right if the program needs the zeros trimmed, and else it lacks a term.
    WRONG = 4

    @property
    def drops_zeros(self) -> bool:
        """Whether the rule left out zeros, and their slopes with them."""
        return self in (Risk.MADE_REAL, Risk.TRIMMED)


class Doubt(NamedTuple):
    """A rule's report.

    Attributes:
        message: The text of the error, if it comes to one.
        epsilon: The precision that the rule works in.
        is_nested: It arose in an inner gradient call, so the value of the outer one is in doubt.
        is_mixed: Some of the rules dropped zeros, and others have doubts of another kind.
    """

    risk: Risk
    message: str
    epsilon: float
    is_nested: bool
    is_mixed: bool = False


class Nudge(NamedTuple):
    """How a rule is to move off its point: by ``step`` times a scale, in a random direction.

    The scale is that of the values in doubt, the same with zeros left in place, that of the
    whole array, or 1. Only the rest of the program knows which of these is small. A rule that
    drops zeros heeds only a nudge with ``keeps_zeros``.
    """

    step: float
    scale: Literal["own", "own but zeros", "whole", "unit"]
    seed: int
    keeps_zeros: bool = True


_watch: ContextVar["Doubts | None"] = ContextVar("doubts", default=None)


class Doubts:
    """What the rules report during one run of a program.

    Attributes:
        found: The doubt, if there is any.
        inner_values: The values of the innermost functions that were differentiated inside it, if
            ``keeps_values``. Unlike their gradients, they are right.

    >>> doubts = Doubts()
    >>> doubts.run(doubt, Risk.WRONG, "Repeated values.", 1e-16)
    >>> doubts.found.message
    'Repeated values.'
    """

    __slots__ = ("_depth", "found", "inner_values", "nudge")

    def __init__(self, nudge: Nudge | None = None, keeps_values: bool = False) -> None:
        self.nudge, self._depth = nudge, 0
        self.found: Doubt | None = None
        self.inner_values: list[Any] | None = [] if keeps_values else None

    @isolated
    def run(self, f: Callable[..., Any], *args: Any) -> Any:
        """Give ``f(*args)``, in which rules record their doubts here, and do not raise them."""
        token = _watch.set(self)
        result = f(*args)
        _watch.reset(token)
        return result

    def add(self, new: Doubt) -> None:
        """Keep the greatest risk, and the lowest precision."""
        old = self.found or new
        worst = new if new.risk > old.risk else old
        self.found = worst._replace(
            epsilon=max(old.epsilon, new.epsilon),
            is_nested=old.is_nested or new.is_nested,
            is_mixed=old.is_mixed or old.risk.drops_zeros != new.risk.drops_zeros,
        )

    @staticmethod
    def note_inner_value(value: Any) -> None:
        """Tell the run in progress the value of a function that an inner call differentiates."""
        watch, depth = _watch.get(), nesting()
        if watch is not None and watch.inner_values is not None and depth >= watch._depth:
            if depth > watch._depth:
                watch.inner_values, watch._depth = [], depth
            watch.inner_values.append(stop_gradient(value))


@inspection
def doubt(risk: Risk, message: str, epsilon: float) -> None:
    """Record a doubt, or raise it if nothing will settle it."""
    watch = _watch.get()
    if watch is not None:
        watch.add(Doubt(risk, message, epsilon, nesting() > 1))
    elif risk >= Risk.TRIMMED:
        raise GradientError(message)


@inspection
def current_nudge() -> Nudge | None:
    """The nudge of this run of the program. The first run has none."""
    watch = _watch.get()
    return None if watch is None else watch.nudge


def has_doubts() -> bool:
    """Tell whether the derivative that is being found may yet be replaced."""
    watch = _watch.get()
    return watch is not None and (watch.found or watch.nudge) is not None
