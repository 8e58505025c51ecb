"""What can be told of a call before it runs, from what the user's code names.

Above all, that the whole call is for the engine that backs Cached. Side effects must happen once,
so that choice cannot wait for a refusal. If the survey misses something, Cached copes or raises.
"""

import contextlib
import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from numpy import ndarray

from plait import functors
from plait.functors.origins import home_of, is_installed, is_plaits
from plait.functors.parts import nested_code, words_of
from plait.rules import rule_for
from plait.rules.engine import level_of, name_of

from ._cache import function_in
from ._general import is_sourceless

# What takes a value where Cached cannot follow it. Each is a module, or a name in one.
_BEYOND_CACHED = (
    *("asyncio.", "joblib.parallel.Parallel.", "multiprocessing.dummy.", "queue.", "_queue."),
    *("multiprocessing.pool.ThreadPool.", "threading.Thread.", "threading.Event."),
    *("threading.Barrier.", "threading.Condition.", "threading.Semaphore."),
    *("plait.tracker.Tracker.", "plait.tracker.forward.", "plait.tracker.gradient."),
)
# What takes derivatives of its own, inside the one that is asked for.
_DIFFERENTIATING = (
    *[f"plait.ad.{name}." for name in ("grad", "value_and_grad", "hessian", "jacobian")],
    *[f"plait.ad.{name}." for name in ("hvp", "jvp", "vjp")],
    *("plait.solvers.", "plait.rules.scipy.integrate.", "plait.rules.scipy.optimize."),
)
# Under Tracker, these give an array that a tracked value may be written into.
_MAKE_BUFFERS = frozenset({"zeros_like", "ones_like", "empty_like", "like"})
_STORES = frozenset({"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF"})
_DATA = frozenset({ndarray, float, int, bool, str, type(None), tuple, list, dict})
_MOST_VERDICTS = 4096

_verdicts: dict[Hashable, str | None] = {}


def reason_to_hand_over(f: Any, args: Sequence[Any]) -> str | None:
    """Say why Cached should not start on a call, if it should not."""
    marks: list[Hashable] = []
    if _mark((f, *args), marks, set()):
        return "it is given a value that Tracker is differentiating"
    key = tuple(marks)
    if key not in _verdicts:
        if len(_verdicts) >= _MOST_VERDICTS:
            _verdicts.clear()
        verdict = _verdicts[key] = _Survey(f, args).verdict(f)
        return verdict
    return _verdicts.get(key)


def loops_and_operators(f: Any, args: Sequence[Any]) -> tuple[int, int]:
    """Count those in the user's code that a call may run. A comprehension is a loop."""
    steps = [step for code in _Survey(f, args).codes for step in dis.get_instructions(code)]
    loops = sum("JUMP_BACKWARD" in step.opname for step in steps)
    return loops, sum(step.opname == "BINARY_OP" and step.argrepr != "[]" for step in steps)


def _mark(values: Iterable[Any], marks: list[Hashable], seen: set[int]) -> bool:
    """List what tells one call's code from another's, and tell whether a value is tracked.

    This runs at every call, so it goes no further than closures. It keeps nothing alive.
    """
    for value in values:
        cls = type(value)
        if cls in _DATA or id(value) in seen:
            continue
        seen.add(id(value))
        if cls is FunctionType:
            code = value.__code__
            marks += id(code), code.co_filename, code.co_qualname
        elif hasattr(cls, "__plait_level__") and level_of(value):
            return True
        else:
            marks += cls.__module__, cls.__qualname__
        if callable(value) and _mark(_parts_of(value), marks, seen):
            return True
    return False


def _parts_of(f: Any) -> Iterator[Any]:
    """What a closure, method or partial holds."""
    if type(f) is FunctionType:
        for cell in f.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has not been assigned yet.
                yield cell.cell_contents
    elif type(f) is MethodType:
        yield from (f.__func__, f.__self__)
    elif issubclass(type(f), functools.partial):
        yield from (f.func, *f.args, *f.keywords.values())


class _Survey:
    """A search of the user's code that a call may run, and of what that code names."""

    def __init__(self, f: Any, args: Sequence[Any]) -> None:
        self._is_nested = False
        self._names: set[str] = set()
        self._functions: list[FunctionType] = []
        self._namespaces: list[Any] = []  # Of modules, classes and objects, looked into by name.
        self._seen: dict[int, Any] = {}
        self._beyond: str | None = None
        self._search([f, *args])
        self.codes = [part for g in self._functions for part in nested_code(g.__code__)]

    def _search(self, waiting: list[Any]) -> None:
        while waiting:
            while waiting:
                value = waiting.pop()
                if id(value) not in self._seen:
                    self._seen[id(value)] = value
                    waiting += self._visit(value)
            members = [
                member
                for space in self._namespaces
                for name, member in space.items()
                if name in self._names or (name.startswith("__") and type(member) is FunctionType)
            ]
            waiting = [member for member in members if id(member) not in self._seen]

    def verdict(self, f: Any) -> str | None:
        """The reason to hand the call over, or None."""
        if self._is_nested and any("tracker" in code.co_consts for code in self.codes):
            self._beyond = "Tracker"
        if any(map(_sets_a_shape, self.codes)):
            self._beyond = "assignment to .shape"
        if any(map(_stores_in_index, self.codes)):
            self._beyond = "an __index__ method that stores a value"
        if self._beyond is not None:
            return f"the code uses {self._beyond}"
        sourceless = next((g for g in self._functions if self._needs_whole_call(g, f)), None)
        return sourceless and f"{name_of(sourceless)} has no source"

    def _needs_whole_call(self, g: FunctionType, f: Any) -> bool:
        """Otherwise a function without source is handed over alone, when it is called."""
        code = g.__code__
        is_outermost = g is function_in(f)
        is_needy = (
            self._is_nested
            or code.co_flags & inspect.CO_GENERATOR
            or (not _MAKE_BUFFERS.isdisjoint(self._names) and _writes(code))
        )
        return bool(is_outermost or is_needy) and rule_for(g) is None and is_sourceless(g)

    def _visit(self, value: Any) -> list[Any]:
        """Note what a value is, and give those that it leads to."""
        cls = type(value)
        if cls is ModuleType:
            self._namespaces.append(dict(vars(value)))
            return []
        if cls is staticmethod or cls is classmethod:
            return [value.__func__]
        if cls is property:
            return [value.fget, value.fset]
        if cls is not FunctionType and not issubclass(cls, type):
            if cls is SimpleNamespace or not is_installed(str(cls.__module__)):
                self._namespaces.append(_attributes_of(value))
            return [cls, *_parts_of(value), *_code_in(value)]
        self._classify(value)
        if cls is not FunctionType:
            if not is_installed(str(value.__module__)):
                self._namespaces.append(dict(vars(value)))
            return [*value.__bases__]
        if is_installed(home_of(value)):
            return [*_parts_of(value)]
        names = words_of(value.__code__)
        self._names |= names
        self._functions.append(value)
        named = [space.get(name) for name in names for space in (value.__globals__, sys.modules)]
        return [*_parts_of(value), *(value.__defaults__ or ()), *named]

    def _classify(self, named: Any) -> None:
        module = str(named.__module__)
        if is_plaits(module):  # As users write it. A closure counts as the function that made it.
            module = module.partition("._")[0]
        path = f"{module}.{named.__qualname__.lstrip('_')}."
        self._is_nested |= path.startswith(_DIFFERENTIATING)
        if path.startswith(_BEYOND_CACHED):
            self._beyond = name_of(named)


def _attributes_of(value: Any) -> dict[str, Any]:
    """Found without running any of the object's hooks."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _code_in(tree: Any) -> list[Any]:
    """The layers and functions in a model."""
    if not callable(tree):
        return []
    try:
        return [*functors.fcollect(tree), *filter(callable, functors.fleaves(tree))]
    except ValueError:  # With a cycle it is no tree.
        return []


def _writes(code: CodeType) -> bool:
    """Tell whether some code assigns to an item, or has an operator such as ``+=``."""
    return any(
        step.opname in ("STORE_SUBSCR", "STORE_SLICE")
        or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))
        for part in nested_code(code)
        for step in dis.get_instructions(part)
    )


def _stores_in_index(code: CodeType) -> bool:
    """Compiled code calls ``__index__`` from too many places for Cached to derive or watch it."""
    return code.co_name == "__index__" and any(
        step.opname in _STORES for step in dis.get_instructions(code)
    )


def _sets_a_shape(code: CodeType) -> bool:
    """Tell whether some code has ``x.shape = ...``. With ``self``, that is only an attribute."""
    if "shape" not in code.co_names:
        return False
    return any(
        step.opname == "STORE_ATTR"
        and step.argval == "shape"
        and not owner.argrepr.endswith("self")
        for owner, step in itertools.pairwise(dis.get_instructions(code))
    )
