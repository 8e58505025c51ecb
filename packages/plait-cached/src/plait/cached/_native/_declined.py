"""How the native tier says no."""

from plait.rules import GradientError


class Declined(GradientError):
    """The native tier cannot compile a function exactly. The message names the line and the reason.

    >>> from plait.cached import build_rrule
    >>> def f(x):
    ...     return eval("x * x")
    >>> build_rrule(f, 1.0, native=True)
    Traceback (most recent call last):
    plait.cached._native._declined.Declined: ...:2: eval is outside the native subset. Rewrite...
    """

    def __init__(self, reason: str, line: str = "") -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line

    def __str__(self) -> str:
        return f'{self.summary} Rewrite that, or let native="auto" use the general tier.'

    @property
    def summary(self) -> str:
        return f"{self.line}: {self.reason}." if self.line else f"{self.reason}."
