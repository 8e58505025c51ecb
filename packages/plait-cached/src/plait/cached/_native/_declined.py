"""How the native tier says no."""


class Declined(Exception):
    """The native tier cannot compile a function exactly. The message names the line and the reason."""

    def __init__(self, reason: str, line: str = "") -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line

    def __str__(self) -> str:
        return f"{self.line}: {self.reason}" if self.line else self.reason


class NotConstant(Declined):
    """A value had to be known when compiling. Unrolling or peeling a loop may make it so."""
