"""The place where derived code may enter a part."""

import functools
import itertools
from collections.abc import Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from plait.compiler import (
    Declined,
    Paused,
    Status,
    may_raise_float_errors,
)
from plait.rules.context import tentatively
from plait.rules.engine import follow, generation

from .._general import IDLE, Tape, state
from ._layouts import Order, order_of
from ._profile import variable_names
from ._recording import are_finite, has_active, hold, lasting, listed, record, targets_of
from ._spans import Layout, Span
from ._trial import Trial
from ._versions import Terms, Version, declining

_MOST_VERSIONS = 6
_MOST_IDLE_TRIALS = 4
_LEAST_SPEED = 1.1

_numbers = itertools.count()


class Stopped(NamedTuple):
    """A run that has done nothing, and why, with the step at which it stopped, if known."""

    step: int = -1
    reason: str = ""

    def __bool__(self) -> bool:
        return False


class OnTrial(NamedTuple):
    """A run that waits to be compared with the general tier's.

    Attributes:
        items: How many there are in the lists that it reads.
        orders: Those of the arrays that it reads.
        lengths: Those that the lists which the span appends to had before it.
    """

    version: Version
    trial: Trial
    items: int
    orders: tuple[Order, ...]
    lists: list[list[Any]]
    lengths: list[int]

    def __bool__(self) -> bool:
        return False


class Site:
    """A span, with the machine code that has been made for it.

    Attributes:
        number: By this, derived code finds it.
        failure: Why it has been given up, once it has.
        served: How many entries, or steps of a stepwise loop, machine code has served.
        missed: How many it has left to the general tier.
        speed: How many times faster than the general tier it was in its trial, once it has had one.
    """

    def __init__(self, span: Span, terms: Terms) -> None:
        self.span, self.terms, self.number = span, terms, next(_numbers)
        self.failure: Declined | None = None
        self.served = self.missed = 0
        self.speed: float | None = None
        self._names: frozenset[str] = frozenset()
        self._inputs: list[str] | None = None
        self._codes: dict[tuple[tuple[str, ...], Layout | None], CodeType] = {}
        self._versions: list[Version] = []
        self._idle_trials = 0

    def enter(
        self, tape: Tape, frame: FrameType, layout: Layout | None = None, first: Sequence[Any] = ()
    ) -> Any:
        """Run the span and give its result, or else give a `Stopped` or an `OnTrial`.

        Args:
            layout: What a stepwise loop goes through.
            first: The arguments that come before the variables.
        """
        if self._inputs is None:
            self._names = variable_names(frame)
            self._inputs = [name for name in self.span.inputs if name in self._names]
        variables = frame.f_locals
        bound = tuple([name for name in self._inputs if name in variables])
        if (code := self._codes.get((bound, layout))) is None:
            code = self._codes[bound, layout] = self.span.code(bound, self._names, layout)
        f, args = FunctionType(code, frame.f_globals), [*first, *map(variables.__getitem__, bound)]
        lists = [
            variables.get(name) if name in self._names else frame.f_globals.get(name)
            for name in self.span.appended
        ]
        if "raise" in np.geterr().values():
            return Stopped(reason="np.errstate asks for errors that machine code does not raise")
        is_last = self.span.ends_function and tape.parts.is_one_pass and _is_outermost(frame)
        state.tape = IDLE
        try:
            with tentatively():
                found = self._attempt(tape, f, args, lists, is_last)
        except Declined as declined:
            self.failure = Declined(declined.reason, declined.line)  # Its traceback holds the data.
            self.failure.statements = declined.statements
            return Stopped()
        finally:
            state.tape = tape
        if type(found) is not tuple:
            return found
        if is_last:  # A generator's `finally` may write to a constant.
            hold(tape, variables.values())
        result = record(tape, *found)
        if not lists:
            return result
        for items, added in zip(lists, result[-len(lists) :], strict=True):
            items.extend(added)  # type: ignore[union-attr]
        return result[: -len(lists)]

    def _attempt(
        self, tape: Tape, f: FunctionType, args: list[Any], lists: list[Any], is_last: bool
    ) -> Any:
        """Give the arguments of `record`, having changed nothing so far."""
        for version in self._versions:
            launcher = version.launcher
            fetched = launcher.fetch(f, args, None)
            if fetched is NotImplemented or version.generation != generation():
                continue
            values, sources, objects = fetched
            if has_active(tape, sources, launcher.constant):
                continue
            if lists and not _can_extend(lists, objects):
                return Stopped(reason="it appends to a list that has two names, or to no list")
            items = listed(sources) if objects else 0
            orders = tuple([order_of(sources[at]) for at in launcher.arrays])
            if items < version.trusted_below and orders in version.orders:
                targets = targets_of(tape, launcher, sources)
                run = launcher.forward(lasting(tape, launcher, values, targets, is_last), sources)
                if type(run) is Paused:
                    if not are_finite(run.outputs) and may_raise_float_errors():
                        return Stopped(reason="a result is not finite, and NumPy must report that")
                    call = (f, args) if len(launcher.sources) > 1 else None
                    backward = functools.partial(version.backward, launcher, call)
                    output_orders = version.orders[orders]
                    return launcher, backward, run, sources, objects, targets, output_orders
            else:
                with declining():
                    trial = Trial(tape, launcher, values, sources, objects, is_last)
                if type(run := trial.found) is Paused:
                    return OnTrial(version, trial, items, orders, lists, [*map(len, lists)])
            stop, step = run  # type: ignore[misc]
            if stop.status is Status.UNFORESEEN:
                continue
            if not version.mend(stop.status, f, args, tape.holds):
                return Stopped(step, _reason_for(stop.line))
            return self._attempt(tape, f, args, lists, is_last)
        current = [version for version in self._versions if version.generation == generation()]
        if len(current) >= _MOST_VERSIONS:
            return Stopped(reason="the types or classes of its variables keep changing")
        self._versions = [*current, Version(self.span, self.terms, f, args, tape.holds)]
        return self._attempt(tape, f, args, lists, is_last)

    def judge(self, waiting: OnTrial, frame: FrameType, value: Any = None) -> None:
        """Trust a version if the general tier, which has just run the span, agrees with it."""
        variables, trial = frame.f_locals, waiting.trial
        try:
            outputs = [variables[name] for name in self.span.outputs]
            added = [items[at:] for items, at in zip(waiting.lists, waiting.lengths, strict=True)]
            with tentatively():
                difference = trial.difference((value, *outputs, *added))
            if difference is not None:
                self.failure = Declined(f"{difference}, which is more than rounding explains")
            elif trial.has_idle_output and len(self.span.statements) > 1:
                # Later code may give it to a function with no rule, so the span is cut shorter.
                self._idle_trials += 1
                if self._idle_trials == _MOST_IDLE_TRIALS:
                    self.failure = Declined("it gives a constant that could need a gradient")
            elif trial.speed < _LEAST_SPEED and trial.seconds > self.terms.typical / 2:
                self.failure = Declined("machine code is no faster here")
            else:
                waiting.version.trusted_below = 4 * waiting.items + 16
                waiting.version.orders[waiting.orders] = trial.orders
                self.speed = max(self.speed or 1, trial.speed)
        except Exception as reason:
            self.failure = Declined(repr(reason))


def _reason_for(line: str) -> str:
    if not line:
        return "its arrays share memory, or are laid out, in a way that machine code cannot handle"
    return f"{line} meets values that machine code cannot handle"


def _is_outermost(frame: FrameType) -> bool:
    """Tell the frame of the function that is being differentiated."""
    return frame.f_back is not None and frame.f_back.f_code is follow.__code__


def _can_extend(lists: list[Any], read: list[Any]) -> bool:
    """The items are added when the run ends, so nothing in it may see those lists."""
    identities = {id(items) for items in lists if type(items) is list}
    return len(identities) == len(lists) and identities.isdisjoint(map(id, read))
