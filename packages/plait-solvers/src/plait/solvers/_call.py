"""One call of a solver: running it on plain values, and giving derivatives to its results.

A solver's arguments hold values that need a gradient anywhere: in ``args``, in closures, in the
attributes of objects. Those values are the call's *leaves*. The call can make its arguments again
around other leaves, so each result is an ordinary function of the leaves, which a rule can serve.
"""

import copy
import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait import functors, rules
from plait.rules import GradientError
from plait.rules.engine import inspection, is_active, name_of, user_line

from ._closures.effects import Effects, is_float
from ._closures.graph import Copier, Graph, copy_of
from ._engine import Constant, constant, plainly, private
from ._results import Refusal, Result, attached, refused
from ._samples import Samples
from ._types import Function
from ._vectors import flat

_signature = functools.lru_cache(maxsize=256)(inspect.signature)


class Given(SimpleNamespace):
    """A call's arguments by name, with their defaults, and the ``leaves`` that they hold."""

    leaves: Sequence[Any]


class Call(Constant):
    """A solver with its arguments, as they were when it was called.

    Attributes:
        leaves: The values among them that need a gradient.
        values: The same as constants, once the solver has run.
        plain: The arguments that hold those constants.
    """

    @inspection
    def __init__(
        self, solver: Function, args: Sequence[Any], kwargs: dict[str, Any], known_as: Any = None
    ) -> None:
        self.solver = solver
        self._where = f"{name_of(known_as or solver)}, called at {user_line()},"
        self._bound = _signature(solver).bind(*args, **kwargs)
        self._explicit = list(self._bound.arguments)
        self._bound.apply_defaults()
        for name, value in self._bound.arguments.items():
            is_pandas = type(value).__module__.startswith("pandas")
            if is_pandas and not Graph(value, _is_active_value).leaves:
                self._bound.arguments[name] = copy.copy(value)  # The graph cannot keep its values.
        self._graph = Graph(dict(self._bound.arguments), _is_active_value)
        if self._graph.hidden is not None:
            raise self.out_of_reach(f"a {self._graph.hidden.__name__}, which cannot be copied")
        self.leaves = self._graph.leaves
        self._written: set[int] = set()
        self._last_given: Given | None = None
        self._stale: set[int] | None = None
        self._samples = Samples()

    def error(self, problem: str) -> GradientError:
        """An error that names the solver and the user's line."""
        return GradientError(f"{self._where} {problem}.")

    def out_of_reach(self, way: str = "a global of an installed package") -> GradientError:
        """The error for a value that needs a gradient and is not among the leaves."""
        return self.error(
            f"reaches a value that needs a gradient through {way}. Pass the value in args, or keep "
            "it in a closure or a plain object"
        )

    def by(self, rule: Function) -> Any:
        """Give the result of the call, with the derivatives that a rule gives it."""
        if self.leaves:
            return rule(self)
        return self.run() if self._graph.is_partial else self._run_as_written()

    @inspection
    def _run_as_written(self) -> Any:
        return self._solve(self._bound.arguments, {})

    def _solve(self, arguments: dict[str, Any], overrides: dict[str, Any]) -> Any:
        passed = {name: arguments[name] for name in self._explicit} | overrides
        ordered: Any = {name: passed[name] for name in arguments if name in passed}
        bound = inspect.BoundArguments(self._bound.signature, ordered)
        return self.solver(*bound.args, **bound.kwargs)

    def run(self, **overrides: Any) -> Any:
        """Give what the solver gives on plain values, with some of its arguments overridden."""
        self.values = constant(self.leaves)
        result, effects = plainly(functools.partial(self._run, overrides), self.leaves)
        if self._samples.need_gradient(self._callback):
            raise self.out_of_reach()
        self.leaves = self._copies_of_written(self.leaves)
        error = functools.partial(
            self.error,
            "ran a function that stored a value, and the gradient needs that value. Compute it "
            "before the call if it does not depend on the solution, and afterwards if it does",
        )
        stored = Refusal(error, where=True, may_be_scratch=True)
        for array, where, contents in effects.writes:
            can_hold = is_active(array) or all(map(_is_plain, self.leaves))
            array[where] = refused(stored, contents, *self.leaves) if can_hold else contents
        _store(effects, [refused(stored, value, *self.leaves) for value in effects.floats])
        for owner, name, value in effects.cached:  # Computed again, it has its derivative.
            again = getattr(type(owner), name).func(owner)
            if np.array_equal(rules.stop_gradient(again), value):
                vars(owner)[name] = again
        return result

    def run_noting(self, failure: type[Warning]) -> tuple[Any, str | None]:
        """Like `run`, for a solver that tells of failure only by a warning. Give that too."""
        with warnings.catch_warnings(record=True, action="always", category=failure) as caught:
            result = self.run()
        for one in caught:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
        return result, next((str(one.message) for one in caught if one.category is failure), None)

    def _run(self, overrides: dict[str, Any]) -> tuple[Any, Effects]:
        pairs = zip(self.leaves, self.values, strict=True)
        self.values = [copy_of(leaf) if type(leaf) is np.ndarray else x for leaf, x in pairs]
        self._copier = Copier(self._graph)
        arguments, copies = self._copier([private(x) for x in self.values])
        self.plain = Given(**arguments, leaves=self.values)
        first = arguments[self._explicit[0]]
        if callable(first) and not hasattr(first, "matvec"):
            overrides[self._explicit[0]] = self._samples.noting(first)
        result = self._solve(arguments, overrides)
        effects = Effects(self._graph, copies, self.values)
        self._written = effects.changed
        self._copier = Copier(self._graph, self._written)
        self._check_writes(effects)
        return result, effects

    @inspection
    def _callback(self) -> Any:
        """The first argument, made again around constants."""
        return self._copier([*map(private, self.values)])[0][self._explicit[0]]

    def _check_writes(self, effects: Effects) -> None:
        written = [array for array, *_ in effects.writes if _is_plain(array)]
        arrays = [x for x in self._graph.objects.values() if type(x) is np.ndarray]
        if any(a is not b and np.may_share_memory(a, b) for a in written for b in arrays):
            raise self.error(
                "ran a function that writes to an array, and also holds a view of that array. "
                "Make the view inside the function"
            )

    @inspection
    def look_back(self) -> None:
        """Prepare `given`: whatever has changed since the call must be copied as it was then."""
        stale = self._graph.changed() | self._written
        if stale == self._stale:
            return
        self._copier, self._last_given = Copier(self._graph, stale), None
        if not self._samples.agree_with(self._callback):
            raise self.error(
                "was given a function that now gives another result for the same arguments. Make "
                "it depend on nothing random, and on nothing from its earlier calls"
            )
        self._stale = stale

    def given(self, leaves: Sequence[Any]) -> Given:
        """The arguments, made again around other leaves."""
        return self._given(self._copies_of_written(leaves) if self._written else leaves, leaves)

    def _copies_of_written(self, leaves: Sequence[Any]) -> list[Any]:
        pairs = zip(self._graph.leaves, leaves, strict=True)
        return [np.copy(x) if id(old) in self._written else x for old, x in pairs]

    def lasting_leaves(self) -> list[Any]:
        """The leaves, for a result that is used later, when their arrays may have been written."""
        return [np.copy(x) if functors.is_array(x) else x for x in self.leaves]

    @inspection
    def _given(self, held: Sequence[Any], leaves: Sequence[Any]) -> Given:
        last = self._last_given  # A solve on constants asks for the same one at every step.
        if last is None or self._written or not all(map(operator.is_, last.leaves, leaves)):
            last = self._last_given = Given(**self._copier(held)[0], leaves=leaves)
        return last

    def attach(self, value: Any, formula: Function, *inputs: Any) -> Any:
        """Give a result the derivative of ``formula(given, *inputs)``, a value of the same size.

        The formula is run only if the gradient needs this result, and must hold no active value.
        """
        return self.attach_at(self.leaves, value, formula, *inputs)

    def attach_at(self, leaves: Sequence[Any], value: Any, formula: Function, *inputs: Any) -> Any:
        """Like `attach`, for a result that holds `lasting_leaves`, which a solver may replace."""
        value = value if is_float(value) else value * 1.0  # A start may be returned as it came.
        count = len(inputs)

        def of_leaves(*args: Any) -> Any:
            return flat(formula(self.given(args[count:]), *args[:count]))

        return attached(Result(value, of_leaves, self.look_back), *inputs, *leaves)

    def refuse(self, value: Any, problem: str, where: Any = True) -> Any:
        """Make it an error for the gradient to need a result, or some of its elements."""
        if not (is_active(value) or functors.trainables(value)) or not np.any(where):
            return value
        refusal = Refusal(functools.partial(self.error, problem), where, may_be_scratch=False)
        return refused(refusal, value, *self.leaves)

    def unless(self, has_succeeded: Any, message: Any, value: Any) -> Any:
        """Refuse the elements of a result for which the solver failed."""
        problem = (
            f"failed, and the gradient needs its answer: {' '.join(str(message).split())} Mend "
            "the problem or the settings, or check for success before you use the answer"
        )
        return self.refuse(value, problem, np.logical_not(has_succeeded))

    def refuse_fields(self, result: dict[str, Any], *names: str) -> None:
        """Refuse the fields of a result that depend on the leaves and are given no derivative."""
        for name in names:
            problem = (
                f"gives {name} as a by-product, with no derivative, and the gradient needs it. "
                "Compute it from the solution yourself, or wrap it in stop_gradient"
            )
            if name in result and (floats := _floats_in(result[name])).leaves:
                result[name] = _rebuilt(floats, [self.refuse(x, problem) for x in floats.leaves])


def rule_of(*solvers: Function) -> Callable[[Function], Function]:
    """Register the rule of some solvers: a function that runs a `Call`, and gives its result."""

    def serve(solver: Function, rule: Function) -> None:
        @rules.composite(solver)
        def body(*args: Any, **kwargs: Any) -> Any:
            return Call(solver, args, kwargs).by(rule)

    def register(rule: Function) -> Function:
        for solver in solvers:
            serve(solver, rule)
        return rule

    return register


@inspection
def _floats_in(value: Any) -> Graph:
    return Graph(value, is_float)


@inspection
def _rebuilt(graph: Graph, leaves: list[Any]) -> Any:
    return Copier(graph)(leaves)[0]


@inspection
def _store(effects: Effects, floats: list[Any]) -> None:
    effects.store(floats)


def _is_active_value(x: Any) -> bool:
    cls = type(x)
    could_be = issubclass(cls, float | complex | np.inexact | np.ndarray)
    return (could_be or hasattr(cls, "__plait_unwrap__")) and is_active(x)


@inspection
def _is_plain(x: Any) -> bool:
    """Tell a real number or array from an engine's wrapper, which a plain array cannot hold."""
    return not hasattr(type(x), "__plait_unwrap__")
