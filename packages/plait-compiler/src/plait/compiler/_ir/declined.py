"""How the compiler says no."""

Position = tuple[str, int, int]  # The file, line and column at which a statement starts.


class Declined(Exception):
    """A function cannot be compiled exactly.

    Attributes:
        reason: Why not.
        line: The file and line that are to blame, if any are.
        call: The function, with its line, that might be called back in Python instead.
        statements: In a part, those that were being written, from the innermost outward.
    """

    def __init__(self, reason: str, line: str = "") -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line
        self.call: tuple[object, str] | None = None
        self.statements: list[Position] = []

    def __str__(self) -> str:
        return f"{self.line}: {self.reason}." if self.line else f"{self.reason}."


class NotConstant(Declined):
    """A value had to be known when compiling. Unrolling or peeling a loop may make it so."""


class NoGain(Declined):
    """The function could be compiled, and would be no faster."""


class StaleItem(Declined):
    """An item that Python reads once was read twice, and a write may come between."""


class Unreachable(Exception):
    """No run gets past what was last written, so the rest of its block need not be."""
