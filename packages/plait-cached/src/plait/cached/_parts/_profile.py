"""Where one call spends its time, by statement and by the calls that lead there."""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from ._scopes import Position

Call = dict[Position, "Line"]  # The statements of a function, as one place has called it.


@dataclass(eq=False, slots=True)
class Line:
    """What one statement did, apart from the statements inside it and in its callees.

    Attributes:
        operations: One for each time that it ran, and one for each step that it recorded.
    """

    position: Position
    count: int = 0
    operations: int = 0
    seconds: float = 0.0
    callees: dict[Position, Call] = field(default_factory=dict)


class Variables(NamedTuple):
    """What a frame held when it first came to a statement."""

    values: dict[str, Any]
    names: frozenset[str]
    globals: dict[str, Any]


def variable_names(frame: FrameType) -> frozenset[str]:
    code = frame.f_code
    return frozenset((*code.co_varnames, *code.co_cellvars, *code.co_freevars))


class Profile:
    """A clock that derived code tells of each statement, and enters for each function.

    Args:
        marks_tape: Leave marks among the tape's entries, so that the backward pass is timed too.

    Attributes:
        root: The line that stands for all the time outside the functions that are timed.
        functions: The position of each function, in the order of their first calls.
        columns: What each `for` loop first went through, or None if that cannot be indexed.
    """

    def __init__(self, marks_tape: bool) -> None:
        self.root = self._line = Line(("", 0, 0))
        self.functions: dict[Position, None] = {}
        self.variables: dict[Position, Variables] = {}
        self.columns: dict[Position, Any] = {}
        self._marks_tape, self._recorded = marks_tape, 0
        self._entries: list[Any] = []
        self._stack: list[tuple[Position, Call, Line]] = []
        self._open: dict[Position, list[Call]] = {}
        self._since = time.perf_counter()

    def calling(self, function: Position, entries: list[Any]) -> "Profile":
        """Start a call. One that is recursive is counted with the first."""
        self._entries, self.functions[function] = entries, None
        calls = self._open.setdefault(function, [])
        calls.append(calls[0] if calls else self._line.callees.setdefault(function, {}))
        self._stack.append((function, calls[-1], self._line))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        function, _call, caller = self._stack.pop()
        self._open[function].pop()
        self._move_to(caller)

    def reach(self, position: Position, frame: FrameType) -> None:
        call = self._stack[-1][1]
        line = call.get(position) or call.setdefault(position, Line(position))
        line.count += 1
        line.operations += 1
        self._move_to(line)
        if position not in self.variables:
            values = {name: _as_it_is(value) for name, value in frame.f_locals.items()}
            self.variables[position] = Variables(values, variable_names(frame), frame.f_globals)
            self._since = time.perf_counter()

    def _move_to(self, line: Line) -> None:
        left, entries = self._line, self._entries
        left.seconds += time.perf_counter() - self._since
        if (grown := len(entries) - self._recorded) > 0:
            left.operations += grown
            if self._marks_tape:
                entries.append((self._go_back_to, left))
        self._line, self._recorded, self._since = line, len(entries), time.perf_counter()

    def _go_back_to(self, _totals: Any, entry: tuple[Any, Line]) -> None:
        now = time.perf_counter()
        self._line.seconds += now - self._since
        self._line, self._since = entry[1], now

    def leave_out(self, seconds: float) -> None:
        """Do not count time that has just gone on something that later calls will not do."""
        self._since += seconds

    def finish(self) -> None:
        self._go_back_to(None, (None, self.root))
        self._entries = []


def lines_from(lines: Iterable[Line], skipped: Collection[Position] = ()) -> Iterator[Line]:
    """Yield some lines, and those of all that they call, but nothing at or below ``skipped``."""
    pending = list(lines)
    while pending:
        if (line := pending.pop()).position not in skipped:
            yield line
            pending += [inner for call in line.callees.values() for inner in call.values()]


def _as_it_is(value: Any) -> Any:
    """A file or a generator is not kept, since its end has effects. No part could use it."""
    if hasattr(type(value), "__del__"):
        return object()
    return value.copy() if type(value) in (list, dict) else value
