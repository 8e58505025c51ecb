"""Loops: unrolled, or written again until the types of their variables stop changing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _ir as code
from ..._ir import INT, ONE, ZERO, Atom, builder
from ..._ir.declined import NotConstant, Unreachable
from ..._ir.statements import Loop, Status
from .._complex.values import Complex
from .._numpy import memory
from .._numpy.values import Array, number
from .control import proceed, read_cells, unless_jumping
from .fields import Fields, blanks, built, fields_of
from .heap import MISSING, Changes, Conflict, Mutable, Namespace, Origin, Place
from .kinds import Kind, Kinds, holds_a_table, holds_objects, joined, kind_of
from .objects import (
    LONGEST_UNROLLED,
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Container,
    Frame,
    Maybe,
    Steps,
    new_tuple,
    reachable,
)

_MOST_PEELED = 2
_MOST_TRACES = 40

Body = Callable[[Any], None]


def loop(frame: Frame, steps: Steps, body: Body, carried: Iterable[str] = ()) -> None:
    """Run a body for each step. It probably reads the ``carried`` names before it assigns them."""
    if steps.is_static:
        _unrolled(frame, steps, body, range(steps.length.value))
    else:
        memory.settle()
        _rolled(frame, steps, body, frozenset(carried), 0)
    leave_loop(frame)


def leave_loop(frame: Frame) -> None:
    """Of the jumps that a loop's body makes, only ``return`` goes on after it."""
    frame.variables[SKIP] = frame.variables[STOP] = frame.variables[RETURNED]


def _unrolled(frame: Frame, steps: Steps, body: Body, indices: range) -> None:
    def step(index: int) -> None:
        code.check(steps.length > index)
        body(steps.item(code.const(index)))
        frame.variables[SKIP] = frame.variables[STOP]

    for index in indices:
        unless_jumping(frame, lambda index=index: step(index))  # type: ignore[misc]


def _rolled(frame: Frame, steps: Steps, body: Body, carried: frozenset[str], first: int) -> None:
    try:
        return _Fixpoint(frame, carried).write(
            steps.length - first, lambda counter: body(steps.item(counter + first))
        )
    except NotConstant:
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
    """A place that a loop changes.

    Attributes:
        hidden: Set if its value before the loop has another type, and so cannot be read inside.
    """

    kind: Kind
    initial: list[Atom]
    hidden: Conflict | None
    varying: set[int] = field(default_factory=set)


class _History:
    """What a loop has settled on, in the attempts so far to write the loops around it.

    An inner loop is written again in each such attempt. If it had to find its types afresh, a nest
    of n loops would take about 3**n attempts.

    Attributes:
        settled: What the loop carried, for each state in which it was entered. A place is given by
            the position of its holder in that state, and its key.
    """

    def __init__(self) -> None:
        self.settled: list[tuple[Any, dict[tuple[int, Any], _Carried]]] = []
        self._inner: dict[tuple[str, int], _History] = defaultdict(_History)
        self._visits: Counter[str] = Counter()

    def begin_attempt(self) -> None:
        self._visits.clear()

    def of_inner_loop(self, line: str) -> "_History":
        """A line that is reached twice, as in a function that is called twice, is two loops."""
        self._visits[line] += 1
        return self._inner[line, self._visits[line]]


_enclosing: ContextVar[_History | None] = ContextVar("enclosing", default=None)


@contextmanager
def afresh() -> Iterator[None]:
    """Write code that has nothing to do with the branches and loops that are open."""
    token = _enclosing.set(None)
    try:
        with Changes().applied():
            yield
    finally:
        _enclosing.reset(token)


def _holders_in(frame: Frame) -> list[Namespace | Mutable]:
    """All that a frame's code can change, in an order that each attempt repeats."""
    holders: list[Namespace | Mutable] = []
    for found in reachable(frame, set()):
        if isinstance(found, Frame):
            holders.append(found.variables)
        elif isinstance(found, Mutable):
            items = getattr(found, "items", None)
            holders.append(items if isinstance(items, Namespace) else found)
    return holders


def _state_of(holder: Namespace | Mutable) -> Any:
    """The kind of each entry, with the value of any constant that may choose a branch."""

    def outline(value: Any) -> Any:
        if isinstance(value, Mutable | Frame):  # It has a state of its own.
            return getattr(value, "cls", type(value))
        if isinstance(value, Maybe):
            return [outline(value.value)]
        if isinstance(value, tuple):
            return type(value), *map(outline, value)
        return kind_of(value), value if isinstance(value, int) else None

    if isinstance(holder, Namespace | Container):
        entries = holder.items if isinstance(holder, Container) else holder
        return {key: outline(value) for key, value in entries.items()}
    return kind_of(holder.contents())


class _Fixpoint:
    """Writes a loop, by assuming that nothing changes, and trying again with whatever did."""

    def __init__(self, frame: Frame, carried: frozenset[str]) -> None:
        self._frame, self._read_first, self._depth = frame, carried, code.depth()
        self._states: dict[Place, _Carried] = {}
        self._serial = Origin().serial
        # These stand for the origins of what earlier steps made, which no new object can be.
        self._earlier: dict[int, Origin] = defaultdict(lambda: Origin(self._serial))

    def write(self, count: Atom, body: Callable[[Atom], None]) -> None:
        enclosing = _enclosing.get()
        holders = [] if enclosing is None else _holders_in(self._frame)
        entry = list(map(_state_of, holders))
        history = _History() if enclosing is None else enclosing.of_inner_loop(builder().line)
        earlier = next((states for state, states in history.settled if state == entry), {})
        for (at, key), carried in earlier.items():
            self._resume(Place(holders[at], key), carried)
        is_short = count.value is not None and count.value <= LONGEST_UNROLLED - _MOST_PEELED
        token = _enclosing.set(history)
        try:
            for _ in range(_MOST_TRACES):
                history.begin_attempt()
                # Unrolling leaves a list of records free to differ, and to change.
                if is_short and any(map(self._makes_a_table, self._states.items())):
                    raise NotConstant("a list of records grows")
                if self._attempt(count, body):
                    history.settled.insert(0, (entry, self._lasting(holders)))
                    return
        finally:
            _enclosing.reset(token)
        raise NotConstant("the types of this loop's variables never settle")

    @staticmethod
    def _makes_a_table(entry: tuple[Place, _Carried]) -> bool:
        before, after = kind_of(entry[0].load()), entry[1].kind
        return holds_a_table(after) and not holds_a_table(before)

    def _lasting(self, holders: list[Namespace | Mutable]) -> dict[tuple[int, Any], _Carried]:
        """What was settled that still has a meaning when an outer loop makes its objects anew."""
        return {
            (holders.index(holder), key): state
            for (holder, key), state in self._states.items()
            if holder in holders and not holds_objects(state.kind)
        }

    def _resume(self, place: Place, earlier: _Carried) -> None:
        """Start from what a variable settled on before. The next attempt checks that it holds."""
        # Of the atoms of an attempt that was discarded, only those outside every block remain.
        ends: Fields = [None if atom.depth else atom for atom in earlier.initial]
        starts = self._starts(place, earlier.kind, earlier.hidden)
        initial = []
        for at, choices in enumerate(zip(starts, ends, blanks(earlier.kind), strict=True)):
            if starts[at] is None and ends[at] is None and at not in earlier.varying:
                return
            initial.append(next(atom for atom in choices if atom is not None))
        self._states[place] = replace(earlier, initial=initial, varying=set(earlier.varying))

    def _starts(self, place: Place, kind: Kind, hidden: Conflict | None) -> Fields:
        return fields_of(MISSING if hidden else place.load(), kind)

    def _attempt(self, count: Atom, body: Callable[[Atom], None]) -> bool:
        frame, states, made = self._frame, self._states, Changes()
        cells = {
            place: [code.cell(a) if at in s.varying else a for at, a in enumerate(s.initial)]
            for place, s in states.items()
        }
        with made.applied(), code.inside() as scope:
            counter = code.natural()
            starts = {place: read_cells(atoms) for place, atoms in cells.items()}
            heads = {at: built(states[at].kind, iter(starts[at])) for at in states}
            for place, head in heads.items():
                place.store(states[place].hidden or head)
            proceed(frame)
            try:
                body(counter)
            except Unreachable:  # The first step never ends, so nothing else is assumed.
                is_dead, changes, stop_cell = True, [], None
            else:
                memory.settle()
                stop = number(frame.variables[STOP]).atom
                is_dead, changes = False, self._changes(made, heads, starts, cells)
                stop_cell = None if stop is code.FALSE else code.cell_holding(stop)
        if changes:
            for change in changes:
                change()
            return False
        for place, state in states.items():
            for at in sorted(state.varying):
                code.copy(state.initial[at], cells[place][at])
        trips = None if stop_cell is None else code.variable(INT)
        code.emit(Loop(counter, count, scope.block, stop_cell, trips))
        if is_dead:
            code.stop()
        for place, state in states.items():
            place.store(built(state.kind, iter(read_cells(cells[place]))))
        return True

    def _changes(
        self,
        made: Changes,
        heads: dict[Place, Any],
        starts: dict[Place, list[Atom]],
        cells: dict[Place, list[Atom]],
    ) -> list[Callable[[], None]]:
        """Carry values from the end of the body to its start. List the assumptions to change."""
        changes: list[Callable[[], None]] = []
        own, order = self._frame.variables, dict[Origin, int]()

        def aged(origin: Origin) -> Origin:
            is_new = origin.serial > self._serial
            return self._earlier[order.setdefault(origin, len(order))] if is_new else origin

        with made.reversed():
            before = {place: place.load() for place in made.places if place not in heads}
            olds = dict(zip(before, map(Kinds(self._depth).of, before.values()), strict=True))
        kinds = Kinds(self._depth, aged)
        for place, head in (heads | before).items():
            end, state = place.load(), self._states.get(place)
            if place in ((own, SKIP), (own, STOP)) or (end is head and state is None):
                continue
            end = memory.stored(end)
            if builder().is_regular and (place.holder is not own or place.key in self._read_first):
                end = _with_sizes_of(head, end, self._depth)
            old, new = olds[place] if state is None else state.kind, kinds.of(end)
            kind, hidden = joined(old, new), state.hidden if state else None
            is_variable = isinstance(place.holder, Namespace) and place.key != RESULT
            can_hide = is_variable and not hidden and kind is not old and kind is not new
            if isinstance(kind, Conflict) and can_hide:
                hidden = kind
                kind = joined(kind_of(MISSING), new)
            atoms = fields_of(end, kind)
            if state is None or kind != state.kind:
                changes.append(self._restart(place, kind, hidden, atoms))
                continue
            for at, (start, atom) in enumerate(zip(starts[place], atoms, strict=True)):
                if atom is not None and at in state.varying:
                    code.copy(atom, cells[place][at])
                elif atom is not None and atom is not start:
                    changes.append(lambda state=state, at=at: state.varying.add(at))  # type: ignore[misc]
        return changes

    def _restart(
        self, place: Place, kind: Kind, hidden: Conflict | None, ends: Fields
    ) -> Callable[[], None]:
        """What to do, outside the loop, for a variable that has a new kind."""

        def restart() -> None:
            state = self._states[place] = _Carried(kind, [], hidden)
            starts = self._starts(place, kind, hidden)
            for at, (start, end, blank) in enumerate(zip(starts, ends, blanks(kind), strict=True)):
                if start is None:
                    start = end if end is not None and end.depth <= code.depth() else blank
                state.initial.append(start)
                if end is not None and end is not start and (end.is_float or end.is_pointer):
                    state.varying.add(at)

        return restart


def _with_sizes_of(head: Any, end: Any, depth: int) -> Any:
    """Require the arrays that a loop carries to keep their shapes, which keeps those out of it."""
    if isinstance(head, tuple) and isinstance(end, tuple) and len(head) == len(end):
        pairs = zip(head, end, strict=True)
        return new_tuple(type(end), [_with_sizes_of(*pair, depth) for pair in pairs])
    if isinstance(head, Complex) and isinstance(end, Complex):
        return Complex(*_with_sizes_of(head.parts, end.parts, depth))
    if isinstance(head, Container) and isinstance(end, Container) and end.depth > depth:
        items = {k: _with_sizes_of(head.items.get(k), v, depth) for k, v in end.items.items()}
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
