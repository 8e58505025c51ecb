"""Choosing the spans to compile, from a profile and from what the compiler declines.

Each block is cut into the longest spans that can be compiled. A statement that cannot be is left
out, and if it is seldom reached, the span around it merely stops there. Otherwise the statement
that holds it is set apart: a loop is run in stretches, or else the search goes on inside it. The
`for` line of such a loop stays on the general tier, so it may hold anything.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from plait.compiler import Callbacks, Declined, PartCall, check_part

from ._columns import columns_of, endless, layout_of
from ._hooks import Stopping
from ._names import blocks_of
from ._profile import Line, Profile, lines_from
from ._rewriting import can_step
from ._scopes import Position, Scope
from ._spans import Span
from ._steps import NOT_INDEXED, SHORTEST_STRETCH, step_arguments
from ._versions import declining

_OPERATION = 2e-6  # About the seconds that compiling saves for each operation.
_OVERHEAD = 4e-5  # An operation that takes longer than this is working on large arrays.
_LEAST_PER_ENTRY = 2e-5  # A part must save more than it costs to enter,
_LEAST_PER_CALL = 1e-4  # and enough to repay compiling it.
_LEAST_SHARE = 0.02  # Of the time that no compiling would save.
_LARGE_SHARE = 0.25  # Work on large arrays gains less, and is tried only if it takes this much.
_SELDOM = 2 * SHORTEST_STRETCH  # Once in so many entries or steps.
_MOST_PARTS = 16
_MOST_CHECKS = 100


@dataclass
class Findings:
    """What has been learnt about one rule's code, in all the plans so far.

    Attributes:
        stops: The statements that cannot be compiled, each with the reason.
        failures: The spans that have been given up, and why.
        stopping: The loops in which machine code has had to stop.
    """

    stops: dict[Position, str] = field(default_factory=dict)
    failures: dict[Span, Declined] = field(default_factory=dict)
    stopping: set[ast.stmt] = field(default_factory=set)


class Planner:
    """Makes a plan. Callers come before their callees, whose time they may take with them.

    Args:
        scopes: The functions that were timed.
        trusted: The spans that are known to compile.

    Attributes:
        spans: Those that are chosen, each with the seconds that the general tier took for it.
        typical: For each of those, the seconds of one entry, or of a short stretch of its steps.
        entries: For each of those, how many times its first statement was reached.
        reasons: Why some statements are in none.
    """

    def __init__(
        self,
        profile: Profile,
        scopes: Iterable[Scope],
        findings: Findings,
        trusted: Collection[Span],
    ) -> None:
        self._profile, self._findings, self._trusted = profile, findings, trusted
        self.spans: dict[Span, float] = {}
        self.typical: dict[Span, float] = {}
        self.entries: dict[Span, int] = {}
        self.reasons: dict[Position, str] = {}
        self._covered: set[Position] = set()
        self._checks = 0
        self._index_lines()
        lines = list(lines_from([profile.root]))
        self._seconds = sum(line.seconds for line in lines)
        heavy = sum(line.seconds for line in lines if not _is_overhead([line]))
        self._least_saving = max(_LEAST_PER_CALL, _LEAST_SHARE * heavy)
        by_position = {scope.position_of(scope.node): scope for scope in scopes}
        timed = [by_position[at] for at in profile.functions if at in by_position]
        self._known = {scope.position_of(x) for scope in timed for x in scope.statements}
        for scope in timed:
            findings.stops.update({scope.position_of(x): why for x, why in scope.tied.items()})
            for at in profile.variables.keys() & map(scope.position_of, scope.statements):
                values, _, module = profile.variables[at]
                seen = {name: module[name] for name in scope.names & module.keys()} | values
                scope.not_lists.update(name for name, x in seen.items() if type(x) is not list)
        for scope in timed:
            self._plan(scope, scope.node.body)

    def left_over(self) -> dict[Position, float]:
        """The seconds of each statement that stays on the general tier, stops in parts included."""
        seconds: dict[Position, float] = defaultdict(float)
        for line in lines_from([self._profile.root], self._covered):
            seconds[line.position] += line.seconds
        for line in lines_from([self._profile.root]):
            if line.position in self._findings.stops and line.position not in self._lines:
                seconds[line.position] += sum(inner.seconds for inner in lines_from([line]))
        del seconds[self._profile.root.position]
        return seconds

    def _index_lines(self) -> None:
        self._lines: dict[Position, list[Line]] = {}
        for line in lines_from([self._profile.root], self._covered):
            self._lines.setdefault(line.position, []).append(line)

    def _plan(self, scope: Scope, block: Sequence[ast.stmt]) -> None:
        """Take the longest span that starts the block, or else its first statement alone."""
        pending = [tuple(block)]
        while pending:
            run = pending.pop()
            if not run or not self._is_worth(span := Span(scope, run)):
                continue
            at = self._first_obstacle(span)
            if at is not None and len(run) > 1:
                pending += [run[at + 1 :], run[at : at + 1], run[:at]]
            elif at is not None:
                self._plan_apart(scope, run[0])
            elif (declined := self._check(span)) is None:
                self._accept(span)
            else:
                pending += self._after_refusal(span, declined)[::-1]

    def _after_refusal(self, span: Span, declined: Declined) -> list[tuple[ast.stmt, ...]]:
        """Give the runs of statements to try next."""
        run, scope = span.statements, span.scope
        holders = [x for x in run if scope.position_of(x) in declined.statements]
        at = run.index(holders[-1]) if holders else None
        if at is not None and len(run) > at + 1:
            shorter = Span(scope, run[: at + 1])
            if not {*shorter.appended} <= {*span.appended}:  # The rest reads what it appends to.
                return [run[: at + 1], run[at + 1 :]]
        if at is not None and self._blame(span, declined, only_if_seldom=at > 0):
            return [run]
        if at:  # It may be the variables that come from the statements before it.
            return [run[:at], run[at:]]
        at = max(range(len(run)), key=lambda at: self._time(Span(scope, run[at : at + 1])))
        if isinstance(declined, Stopping) and can_step(run[at]):
            self._findings.stopping.add(run[at])
        if len(run) > 1:
            return [run[:at], run[at : at + 1], run[at + 1 :]]
        self.reasons[scope.position_of(run[0])] = declined.reason
        self._plan_apart(scope, run[0])
        return []

    def _blame(self, span: Span, declined: Declined, *, only_if_seldom: bool = False) -> bool:
        """Leave out the innermost of the user's statements that was declined, if that is new."""
        stops = self._findings.stops
        position = next((at for at in declined.statements if at in self._known), None)
        if position is None or position in stops:
            return False
        if only_if_seldom and not self._is_seldom(span, [position]):
            return False
        is_there = declined.line.endswith(f":{position[1]}")
        stops[position] = declined.reason if is_there else str(declined).removesuffix(".")
        self._findings.failures.pop(span, None)
        return True

    def _plan_apart(self, scope: Scope, statement: ast.stmt) -> None:
        span, position = Span(scope, (statement,), True), scope.position_of(statement)
        while can_step(statement) and statement not in scope.tied and self._can_run(span):
            if (declined := self._check(span)) is None:
                return self._accept(span)
            if not self._blame(span, declined):
                self.reasons[position] = declined.reason
                break
        for block in blocks_of(statement):
            self._plan(scope, block)
        return None

    def _first_obstacle(self, span: Span) -> int | None:
        """The place of the first statement at which machine code would often have to stop."""
        scope, jumps = span.scope, set(span.jumps)
        for at, statement in enumerate(span.statements):
            alone = Span(scope, (statement,))
            leaving = [
                scope.position_of(x) for x in jumps if scope.position_of(x) in alone.positions
            ]
            stops = {*self._findings.stops, *leaving}
            if scope.position_of(statement) in stops or not self._is_seldom(alone, stops):
                return at
            if statement in self._findings.stopping:
                stepwise = Span(scope, (statement,), True)
                if stepwise not in self._findings.failures and self._columns(stepwise) is not None:
                    return at
        return None

    def _can_run(self, span: Span) -> bool:
        """Tell whether a loop has long enough stretches."""
        stops = {*self._findings.stops, *map(span.scope.position_of, span.jumps)}
        is_long = self._entries(span) >= _SELDOM * self._count(span.positions[0])
        return is_long and span.compiled[0] not in stops and self._is_seldom(span, stops)

    def _is_seldom(self, span: Span, positions: Collection[Position]) -> bool:
        reached = sum(line.count for line in self._lines_of(span) if line.position in positions)
        return reached * _SELDOM <= self._entries(span)

    def _entries(self, span: Span) -> int:
        """How many times a span was run, or how many steps it took."""
        return self._count(span.positions[span.is_stepwise])

    def _count(self, position: Position) -> int:
        return sum(line.count for line in self._lines.get(position, ()))

    def _lines_of(self, span: Span) -> set[Line]:
        own = [line for at in span.compiled for line in self._lines.get(at, ())]
        return set(lines_from(own, self._covered))

    def _time(self, span: Span) -> float:
        return sum(line.seconds for line in self._lines_of(span))

    def _is_worth(self, span: Span) -> bool:
        lines = self._lines_of(span)
        if not lines or len(self.spans) >= _MOST_PARTS or self._checks >= _MOST_CHECKS:
            return False
        saving = _OPERATION * sum(line.operations for line in lines)
        if not _is_overhead(lines):
            saving = seconds if (seconds := self._time(span)) >= _LARGE_SHARE * self._seconds else 0
        return saving >= max(self._least_saving, _LEAST_PER_ENTRY * self._entries(span))

    def _check(self, span: Span) -> Declined | None:
        """Give what the compiler says to the variables with which the span was first reached."""
        if span in self._findings.failures or span in self._trusted:
            return self._findings.failures.get(span)
        self._checks += 1
        values, names, module = self._profile.variables[span.positions[0]]
        bound = [name for name in span.inputs if name in values and name in names]
        layout, args, stops = None, [values[name] for name in bound], self._findings.stops
        if span.is_stepwise:
            if (columns := self._columns(span)) is None:
                return Declined(NOT_INDEXED)
            layout, args = layout_of(columns), [*step_arguments(columns, 0, _SELDOM), *args]
        try:
            with declining():
                f = FunctionType(span.code(bound, names, layout), module)
                check_part(PartCall(f, args, _never, span.rebound, stops, Callbacks()))
        except Declined as declined:
            return declined
        return None

    def _columns(self, loop: Span) -> Any:
        return self._profile.columns.get(loop.positions[0], columns_of(endless()))

    def _accept(self, span: Span) -> None:
        self.spans[span] = seconds = self._time(span)
        self.typical[span] = (
            seconds / self._entries(span) * (8 * _SELDOM if span.is_stepwise else 1)
        )
        self.entries[span] = self._count(span.positions[0])
        self._covered.update(span.compiled)
        self._index_lines()


def _is_overhead(lines: Collection[Line]) -> bool:
    """Tell whether much of some lines' time went on small operations."""
    operations = sum(line.operations for line in lines)
    return _OVERHEAD * operations >= sum(line.seconds for line in lines)


def _never(_: object) -> bool:
    return False
