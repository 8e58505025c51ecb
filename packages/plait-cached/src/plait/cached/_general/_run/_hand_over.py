"""Having another engine differentiate one call, of a function that cannot be derived.

The function runs once, on the program's own objects. For that time, each active value in them
gives its place to the other engine's wrapper. Every wrapper that is left afterwards, in the result
or anywhere else, is a result of one rule, and gives its place to an active value.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from plait import devices, rules
from plait.ad import Backend
from plait.ad.engine import expecting_constants, resolve_backend
from plait.rules.engine import Rule, level_of, name_of, user_line

from .._derive._code import SourceError, source_error
from .._record._arrays import write
from .._record._memory import owner_of, view_like
from .._record._reach import reaches_active
from .._record._rules import apply_rule
from .._record._swap import Swap
from .._record._tape import IDLE, state, under
from .._record._values import duplicate, is_array, is_wrapper

Function = Callable[..., Any]

_OUT_OF_REACH = "can reach a value that needs a gradient inside a library's object"


def hand_over(f: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call that involves active values, on the engine that backs the running one."""
    if (engine := _engine_for((f, args, kwargs))) is None:
        raise source_error(f)
    return _Handover(engine, f, args, kwargs).call()


def hand_over_to_numpy(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Likewise for NumPy, given objects that hold active values. It may give NotImplemented."""
    if (engine := _engine_for((args, kwargs))) is None:
        return NotImplemented
    return _Handover(engine, _Opaque(rule.call_function, rule.name), (args, kwargs), {}).call()


def _engine_for(call: tuple[Any, ...]) -> Backend | None:
    name, tape = getattr(resolve_backend(None), "fallback", None), state.tape
    # An enclosing call could not differentiate the pullback without making the call again.
    if name is None or (not tape.is_outermost and reaches_active(tape.outer, call)):
        return None
    return resolve_backend(name)


class _Handover:
    """One such call."""

    __plait_constant__ = True  # Its active values reach the rule as arguments.

    def __init__(self, engine: Backend, f: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self._engine, self._f, self._tape = engine, f, state.tape
        self._roots: list[Any] = [f, args, kwargs]  # The call, and later its result or error.
        self._inputs = self._find(self._tape.is_active)
        self._wrappers: list[Any] = []  # One for each input.
        self._outputs: list[Any] = []
        self._contents: dict[int, Any] = {}  # What each wrapper held at the end, by its identity.
        self._written: list[int] = []
        self._has_failed = False

    def call(self) -> Any:
        """Give the function's result, or raise its error, with all that it did recorded."""
        if not self._inputs:
            raise self._refusal(_OUT_OF_REACH)
        rule: Any = rules.rule_for(_handed_over)
        try:
            values = apply_rule(rule, (self, *self._inputs), {})
            results = dict(zip(map(id, self._outputs), values, strict=True))
            for at in self._written:
                write(self._inputs[at], ..., results[id(self._wrappers[at])])
            self._put(results | self._shared(results))
        except BaseException:
            self._put(dict(zip(map(id, self._wrappers), self._inputs, strict=False)))
            raise
        outcome = self._roots.pop()
        if self._has_failed:
            raise outcome
        return outcome

    def vjp(self) -> tuple[list[Any], Function]:
        """Run the function, and give the values of the outputs, with their pullback."""
        inputs = [x if is_array(x) else duplicate(x) for x in self._inputs]  # It copies arrays.
        given = [inputs, self._roots]  # Layers look among these for the model that trains.
        values, pullback = under(IDLE, self._engine.partial_vjp, self._run, given, {}, [0])
        return values, _followed(self._engine, pullback)

    def _run(self, wrappers: list[Any], roots: list[Any]) -> list[Any]:
        self._wrappers = wrappers
        self._put(dict(zip(map(id, self._inputs), wrappers, strict=True)))
        if reaches_active(self._tape, self._roots):
            raise self._refusal(_OUT_OF_REACH)
        before = [*map(devices.unwrap, wrappers)]
        f, args, kwargs = roots
        try:
            self._roots.append(f(*args, **kwargs))
        except rules.GradientError as error:
            error.add_note(explain_fallback(f"{name_of(f)} has no source"))
            raise
        except Exception as error:  # The caller may catch it, and go on with what has been done.
            self._roots.append(error)
            self._has_failed = True
        return self._collect(before)

    def _collect(self, before: list[Any]) -> list[Any]:
        """List the wrappers that are new or were written to."""
        found = self._find(lambda x: is_wrapper(x) and level_of(x) > 0)
        self._contents = {id(x): devices.unwrap(x) for x in (*self._wrappers, *found)}
        for at, (wrapper, old) in enumerate(zip(self._wrappers, before, strict=True)):
            if is_array(old) and self._contents[id(wrapper)] is not old:
                self._check_unshared(at)
                self._written.append(at)
        given = set(map(id, self._wrappers))
        self._outputs = [self._wrappers[at] for at in self._written]
        self._outputs += [x for x in found if id(x) not in given]
        self._check_none_is_hidden(found)
        return self._outputs

    def _check_unshared(self, at: int) -> None:
        target = self._inputs[at]
        for other in self._inputs:
            if other is not target and is_array(other) and _overlap(target, other):
                raise self._refusal("writes to an array, and can also reach it by another view")

    def _check_none_is_hidden(self, found: list[Any]) -> None:
        """One that is not replaced would act as a constant."""
        blanks = [np.empty(0) for _ in found]
        self._put(dict(zip(map(id, found), blanks, strict=True)))
        outcome = self._roots[-1]
        held = [outcome.args, vars(outcome)] if self._has_failed else outcome  # Not its frames.
        is_hidden = reaches_active(IDLE, [*self._roots[:-1], held], or_tracked=True)
        self._put(dict(zip(map(id, blanks), found, strict=True)))
        if is_hidden:
            raise self._refusal("leaves a value that needs a gradient in an iterator or the like")

    def _shared(self, results: dict[int, Any]) -> dict[int, Any]:
        """What stands for the wrappers that are inputs, or share memory with another wrapper."""
        shared = dict(zip(map(id, self._wrappers), self._inputs, strict=True))
        wholes = [(self._contents[key], x) for key, x in shared.items() if is_array(x)]
        new = [key for key in results if key not in shared and is_array(results[key])]
        for key in sorted(new, key=lambda key: -results[key].size):
            part = self._contents[key]
            for whole, actual in wholes:
                if _overlap(part, whole):
                    if (view := view_like(part, whole, actual)) is not None:
                        shared[key] = view
                    break
            else:
                wholes.append((part, results[key]))
        return shared

    def _find(self, is_wanted: Callable[[Any], bool]) -> list[Any]:
        found = {}

        def note(x: Any) -> Any:
            if is_wanted(x):
                found[id(x)] = x
            return x

        Swap(note)(self._roots)
        return [*found.values()]

    def _put(self, replacements: dict[int, Any]) -> None:
        Swap(lambda x: replacements.get(id(x), x))(self._roots)

    def _refusal(self, what: str) -> SourceError:
        return SourceError(
            f"{name_of(self._f)}, called at {user_line()}, has no source, and {what}. Define it "
            'in a file, or pass backend="tracker".'
        )


def explain_fallback(reason: str) -> str:
    """A note for the other engine's errors, since the user never asked for that engine."""
    return f"This ran on Tracker in place of Cached, because {reason}."


def _overlap(one: Any, other: Any) -> bool:
    return owner_of(one) is owner_of(other) and bool(np.shares_memory(one, other))


def _followed(engine: Backend, pullback: Function) -> Function:
    """Make the pullback of the rule. `plait.ad.jvp` differentiates that in its cotangent."""

    def back(cotangents: list[Any]) -> tuple[Any, ...]:
        with expecting_constants():
            if reaches_active(state.tape, cotangents):
                return None, *_Handover(
                    engine, _Opaque(pullback, "A pullback"), (cotangents,), {}
                ).call()[0]
            return None, *under(IDLE, pullback, cotangents)[0]

    return back


class _Opaque:
    """A function that need not be searched, since it holds nothing of the program's."""

    __plait_constant__ = True

    def __init__(self, f: Function, name: str) -> None:
        self._f, self.__name__ = f, name

    def __call__(self, *args: Any) -> Any:
        return self._f(*args)


@rules.primitive
def _handed_over(handover: _Handover, *inputs: Any) -> list[Any]:
    return handover.vjp()[0]


@rules.rrule(_handed_over)
def _handed_over_rule(handover: _Handover, *inputs: Any) -> tuple[list[Any], Function]:
    return handover.vjp()
