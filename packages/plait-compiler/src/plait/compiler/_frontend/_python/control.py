"""Branches and loops.

``break``, ``continue`` and ``return`` set flags, which are variables like any other, and what
follows them is put under a test of the flags. So the typed form has no jumps to reverse.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _ir as code
from ..._ir import INT, ONE, ZERO, Atom, builder
from ..._ir.declined import Declined, NotConstant, Unreachable
from ..._ir.statements import Assign, Block, Check, If, Loop, Status
from .._numpy import memory
from .._numpy.values import Array, number
from . import joins
from .objects import (
    LONGEST_UNROLLED,
    MISSING,
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Conflict,
    Container,
    Frame,
    Steps,
    new_tuple,
)

_CHOSEN = "<chosen>"
_MOST_PEELED = 2
_MOST_TRACES = 40
_DEEPEST_BRANCH = 200  # LLVM's time grows as the cube of the depth, and is many seconds here.

Body = Callable[[Any], None]


def proceed(frame: Frame) -> None:
    """Note that no jump is under way."""
    frame.variables.update({SKIP: False, STOP: False, RETURNED: False})


def jump(frame: Frame, *flags: str) -> None:
    frame.variables.update(dict.fromkeys((SKIP, *flags), True))


def unless_jumping(frame: Frame, run: Callable[[], None]) -> None:
    def resume() -> None:
        proceed(frame)
        run()

    branch(frame, number(frame.variables[SKIP]).atom, lambda: jump(frame), resume)


def branch(frame: Frame, condition: Atom, *sides: Callable[[], Any]) -> Any:
    """Run the first side where a condition holds and the second where not, and give the result."""
    if condition.value is not None:
        return sides[0 if condition.value else 1]()
    if code.depth() >= _DEEPEST_BRANCH:
        raise Declined(f"more than {_DEEPEST_BRANCH} conditions are tested in one chain")
    memory.settle()
    before, ends = frame.variables, []
    for at, side in enumerate(sides):
        frame.variables = dict(before)
        try:
            with code.inside() as scope:
                result = side()
                memory.settle()
        except Unreachable:  # There is nothing to join, so the other side needs no block.
            _dead_end(~condition if at else condition, scope.block)
            frame.variables = dict(before)
            return sides[1 - at]()
        ends.append((scope, {**frame.variables, _CHOSEN: result}))
    frame.variables, cells = {}, {}
    for name in {**ends[0][1], **ends[1][1]}:
        values = [memory.stored(variables.get(name, MISSING)) for _, variables in ends]
        if values[0] is values[1]:
            frame.variables[name] = values[0]
            continue
        kind = joins.joined(*map(joins.kind_of, values))
        cells[name] = kind, _meet(kind, values, [scope for scope, _ in ends])
    code.emit(If(condition, ends[0][0].block, ends[1][0].block))
    for name, (kind, atoms) in cells.items():
        frame.variables[name] = joins.built(kind, (code.copy(a) if a.is_cell else a for a in atoms))
    return known(frame.variables.pop(_CHOSEN), "the value of this expression")


def _dead_end(condition: Atom, block: Block) -> None:
    """Write a side that ends the run. If that is all that it does, it is a check."""
    builder().pending.clear()
    *rest, last = block
    if isinstance(last, Check) and all(isinstance(statement, Assign) for statement in rest):
        code.emit(replace(last, condition=~condition))
    else:
        code.emit(If(condition, block))


def _meet(kind: joins.Kind, values: list[Any], scopes: list[code.Scope]) -> list[Atom]:
    """Give the atom that both sides have for each field, or a cell that each side assigns."""
    sides = []
    for value, scope in zip(values, scopes, strict=True):
        with code.inside(scope):
            sides.append(joins.fields(value, kind))
    atoms = []
    for blank, *pair in zip(joins.blanks(kind), *sides, strict=True):
        given = [atom for atom in pair if atom is not None] or [blank]
        if given[0] is given[-1] and given[0].depth <= code.depth():
            atoms.append(given[0])
            continue
        atoms.append(code.cell(blank))
        for atom, scope in zip(pair, scopes, strict=True):
            with code.inside(scope):
                code.copy(blank if atom is None else atom, atoms[-1])
    return atoms


def known(value: Any, what: str) -> Any:
    if isinstance(value, Conflict):
        raise NotConstant(f"{what} has no one type: {value.reason}")
    return value


def loop(frame: Frame, steps: Steps, body: Body, carried: Iterable[str] = ()) -> None:
    """Run a body for each step. It probably reads the ``carried`` names before it assigns them."""
    memory.settle()
    if steps.is_static:
        _unrolled(frame, steps, body, range(steps.length.value))
    else:
        _rolled(frame, steps, body, frozenset(carried), 0)
    frame.variables[SKIP] = frame.variables[STOP] = frame.variables[RETURNED]


def _unrolled(frame: Frame, steps: Steps, body: Body, indices: range) -> None:
    def step(index: int) -> None:
        code.check(steps.length > index)
        body(steps.item(code.const(index)))
        frame.variables[SKIP] = frame.variables[STOP]

    for index in indices:
        unless_jumping(frame, lambda index=index: step(index))  # type: ignore[misc]


def _rolled(frame: Frame, steps: Steps, body: Body, carried: frozenset[str], first: int) -> None:
    before = frame.variables
    try:
        return _Fixpoint(frame, carried).write(
            steps.length - first, lambda counter: body(steps.item(counter + first))
        )
    except NotConstant:
        frame.variables = before
        builder().pending.clear()
        length = steps.length.value
        if length is not None and length <= LONGEST_UNROLLED:
            return _unrolled(frame, steps, body, range(first, length))
        if first == _MOST_PEELED:
            raise
    # A variable often takes its lasting type in the first step, as a total that starts at 0 does.
    _unrolled(frame, steps, body, range(first, first + 1))
    return unless_jumping(frame, lambda: _rolled(frame, steps, body, carried, first + 1))


@dataclass
class _Carried:
    """A variable that a loop changes.

    Attributes:
        hidden: Set if its value before the loop has another type, and so cannot be read inside.
    """

    kind: joins.Kind
    initial: list[Atom]
    hidden: Conflict | None
    varying: set[int] = field(default_factory=set)


class _History:
    """What a loop has settled on, in the attempts so far to write the loops around it.

    An inner loop is written again in each such attempt. If it had to find its types afresh, a nest
    of n loops would take about 3**n attempts.

    Attributes:
        settled: The variables that the loop carried, for each state in which it was entered.
    """

    def __init__(self) -> None:
        self.settled: list[tuple[Any, dict[str, _Carried]]] = []
        self._inner: dict[tuple[str, int], _History] = defaultdict(_History)
        self._visits: Counter[str] = Counter()

    def begin_attempt(self) -> None:
        self._visits.clear()

    def of_inner_loop(self, line: str) -> "_History":
        """A line that is reached twice, as in a function that is called twice, is two loops."""
        self._visits[line] += 1
        return self._inner[line, self._visits[line]]


_enclosing: ContextVar[_History | None] = ContextVar("enclosing", default=None)


def _state_of(variables: dict[str, Any]) -> dict[str, Any]:
    """The kind of each variable, with the value of any constant that may choose a branch."""
    return {
        name: (joins.kind_of(value), value if isinstance(value, int) else None)
        for name, value in variables.items()
    }


class _Fixpoint:
    """Writes a loop, by assuming that nothing changes, and trying again with whatever did."""

    def __init__(self, frame: Frame, carried: frozenset[str]) -> None:
        self._frame, self._before, self._read_first = frame, frame.variables, carried
        self._states: dict[str, _Carried] = {}

    def write(self, count: Atom, body: Callable[[Atom], None]) -> None:
        enclosing, entry = _enclosing.get(), _state_of(self._before)
        history = _History() if enclosing is None else enclosing.of_inner_loop(builder().line)
        earlier = next((states for state, states in history.settled if state == entry), {})
        for name, carried in earlier.items():
            self._resume(name, carried)
        token = _enclosing.set(history)
        try:
            for _ in range(_MOST_TRACES):
                history.begin_attempt()
                if self._attempt(count, body):
                    history.settled.insert(0, (entry, self._states))
                    return
        finally:
            _enclosing.reset(token)
        raise NotConstant("the types of this loop's variables never settle")

    def _resume(self, name: str, earlier: _Carried) -> None:
        """Start from what a variable settled on before. The next attempt checks that it holds."""
        # Of the atoms of an attempt that was discarded, only those outside every block remain.
        ends: joins.Fields = [None if atom.depth else atom for atom in earlier.initial]
        starts = self._starts(name, earlier.kind, earlier.hidden)
        initial = []
        for at, choices in enumerate(zip(starts, ends, joins.blanks(earlier.kind), strict=True)):
            if starts[at] is None and ends[at] is None and at not in earlier.varying:
                return
            initial.append(next(atom for atom in choices if atom is not None))
        self._states[name] = replace(earlier, initial=initial, varying=set(earlier.varying))

    def _starts(self, name: str, kind: joins.Kind, hidden: Conflict | None) -> joins.Fields:
        return joins.fields(MISSING if hidden else self._before.get(name, MISSING), kind)

    def _attempt(self, count: Atom, body: Callable[[Atom], None]) -> bool:
        frame, states = self._frame, self._states
        cells = {
            name: [code.cell(a) if at in s.varying else a for at, a in enumerate(s.initial)]
            for name, s in states.items()
        }
        with code.inside() as scope:
            counter = code.natural()
            starts = {name: self._loaded(atoms) for name, atoms in cells.items()}
            heads = {name: joins.built(states[name].kind, iter(starts[name])) for name in states}
            hidden = {name: state.hidden for name, state in states.items() if state.hidden}
            frame.variables = {**self._before, **heads, **hidden}
            proceed(frame)
            try:
                body(counter)
            except Unreachable:  # The first step never ends, so nothing else is assumed.
                is_dead, changes, stop_cell = True, [], None
            else:
                memory.settle()
                stop = number(frame.variables[STOP]).atom
                is_dead, changes = False, self._changes(heads, starts, cells)
                stop_cell = None if stop is code.FALSE else code.copy(stop, code.cell(stop))
        if changes:
            for change in changes:
                change()
            return False
        for name, state in states.items():
            for at in sorted(state.varying):
                code.copy(state.initial[at], cells[name][at])
        trips = None if stop_cell is None else code.variable(INT)
        code.emit(Loop(counter, count, scope.block, stop_cell, trips))
        if is_dead:
            code.stop()
        after = {n: joins.built(s.kind, iter(self._loaded(cells[n]))) for n, s in states.items()}
        frame.variables = {**self._before, **after}
        return True

    @staticmethod
    def _loaded(atoms: list[Atom]) -> list[Atom]:
        return [code.copy(atom) if atom.is_cell else atom for atom in atoms]

    def _changes(
        self, heads: dict[str, Any], starts: dict[str, list[Atom]], cells: dict[str, list[Atom]]
    ) -> list[Callable[[], None]]:
        """Carry values from the end of the body to its start. List the assumptions to change."""
        changes: list[Callable[[], None]] = []
        for name, end in self._frame.variables.items():
            head, state = heads.get(name, self._before.get(name, MISSING)), self._states.get(name)
            if name in (SKIP, STOP) or (end is head and state is None):
                continue
            end = memory.stored(end)
            if name in self._read_first and builder().is_regular:
                end = _with_sizes_of(head, end)
            old, new = joins.kind_of(head) if state is None else state.kind, joins.kind_of(end)
            kind, hidden = joins.joined(old, new), state.hidden if state else None
            can_hide = not hidden and name != RESULT and kind is not old and kind is not new
            if isinstance(kind, Conflict) and can_hide:
                hidden = kind
                kind = joins.joined(joins.kind_of(MISSING), new)
            atoms = joins.fields(end, kind)
            if state is None or kind != state.kind:
                changes.append(self._restart(name, kind, hidden, atoms))
                continue
            for at, (start, atom) in enumerate(zip(starts[name], atoms, strict=True)):
                if atom is not None and at in state.varying:
                    code.copy(atom, cells[name][at])
                elif atom is not None and atom is not start:
                    changes.append(lambda state=state, at=at: state.varying.add(at))  # type: ignore[misc]
        return changes

    def _restart(
        self, name: str, kind: joins.Kind, hidden: Conflict | None, ends: joins.Fields
    ) -> Callable[[], None]:
        """What to do, outside the loop, for a variable that has a new kind."""

        def restart() -> None:
            state = self._states[name] = _Carried(kind, [], hidden)
            starts = self._starts(name, kind, hidden)
            for at, (start, end, blank) in enumerate(
                zip(starts, ends, joins.blanks(kind), strict=True)
            ):
                if start is None:
                    start = end if end is not None and end.depth <= code.depth() else blank
                state.initial.append(start)
                if end is not None and end is not start and (end.is_float or end.is_pointer):
                    state.varying.add(at)

        return restart


def _with_sizes_of(head: Any, end: Any) -> Any:
    """Require the arrays that a loop carries to keep their shapes, which keeps those out of it."""
    if isinstance(head, tuple) and isinstance(end, tuple) and len(head) == len(end):
        return new_tuple(type(end), map(_with_sizes_of, head, end))
    if isinstance(head, Container) and isinstance(end, Container):
        items = {key: _with_sizes_of(head.items.get(key), item) for key, item in end.items.items()}
        return replace(end, items=items)
    if not (isinstance(head, Array) and isinstance(end, Array) and head.ndim == end.ndim):
        return end
    sizes = list(zip(head.shape, end.shape, strict=True))
    if any(a is not b and (a in (ZERO, ONE) or None not in (a.value, b.value)) for a, b in sizes):
        return end
    for pair in sizes:
        code.check_equal(*pair, Status.IRREGULAR)
    strides = zip(head.strides, end.strides, strict=True)
    same = tuple(a if code.is_product(a, b) else b for a, b in strides)
    return replace(end, shape=head.shape, strides=same)
