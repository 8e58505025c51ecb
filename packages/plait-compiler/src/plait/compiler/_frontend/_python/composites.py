"""The source of composites, and of the helpers that plait's own composites call.

plait's code and globals never change, so they are read as constants, with no guard. What it does
is put down to the user's line that called it.
"""

import ast
import inspect
import re
from abc import abstractmethod
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from plait.functors.origins import is_plaits
from plait.rules.engine import Composite, is_setting

from ... import _ir as code
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.elementwise import builtin_rule, exactly_into
from .._numpy.tracing import traced
from .._numpy.values import Number, Numeric, constant
from . import builtins, known, sequences
from .gains import Gains
from .heap import MISSING
from .inputs import Inputs, is_of_the_layers
from .objects import Container, Function, Outside, Rows, Steps, new_list, plain
from .source import definition_of
from .statements import Statements

_AXES = re.compile(r"ax[ie]s\w?")


class PlaitScope(Outside):
    """The scope of one of plait's own functions."""


class Composites(Statements):
    """Inlines composites.

    Attributes:
        is_one_pass: The backward pass is in the same run, so it too may hand the call over.
        can_call_kernels: The arrays of the forward pass stay where they are until the backward one.
        gains: Those of what has been written so far.
    """

    is_one_pass = can_call_kernels = False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.gains = Gains()

    @abstractmethod
    def unwrapped(self, f: Any) -> Any:
        """A function that a rule holds. Its code is run even if it has that rule itself."""

    @property
    def is_in_plait(self) -> bool:
        return isinstance(self.scope_of(""), PlaitScope)

    def line_of(self, node: ast.expr | ast.stmt) -> str:
        return code.builder().line if self.is_in_plait else super().line_of(node)

    def visit_Name(self, node: ast.Name) -> Any:
        scope = self.scope_of(node.id)
        if not isinstance(scope, PlaitScope):
            return super().visit_Name(node)
        f = scope.example
        if node.id in f.__code__.co_freevars:
            return known.fixed(f.__closure__[f.__code__.co_freevars.index(node.id)].cell_contents)
        return known.fixed((f.__globals__ if node.id in f.__globals__ else f.__builtins__)[node.id])

    def visit_Set(self, node: ast.Set) -> Any:
        self._allow_a_set()
        return frozenset(map(constant, self.items(node.elts)))

    def visit_SetComp(self, node: ast.SetComp) -> Any:
        """A set of constants. One row of an array, or of a growing list, speaks for them all."""
        self._allow_a_set()
        first, *others = node.generators
        items = self.visit(first.iter)
        if isinstance(items, Numeric | Rows):
            items = (sequences.item_of(items, 0),)
        source = ast.copy_location(ast.Constant(items), node)
        clause = ast.comprehension(first.target, source, first.ifs, first.is_async)
        listed = self.visit(ast.ListComp(node.elt, [clause, *others], lineno=node.lineno))
        return frozenset(map(constant, sequences.unpacked(listed)))

    def _allow_a_set(self) -> None:
        """Sets are held as frozen ones, which is right only for code that never changes them."""
        if not self.is_in_plait:
            raise Declined("a set is outside the native subset")

    def attribute(self, value: Any, name: str) -> Any:
        is_library = isinstance(value, ModuleType | np.ufunc | type)
        if name == "__class__" and self.is_in_plait and isinstance(value, Numeric):
            return self.invoke(type, [value], {})
        if isinstance(value, known.IMMUTABLE) or (is_library and self.is_in_plait):
            return known.fixed(getattr(value, name))
        if self._is_a_layers_setting(value, name):
            with self.inputs.pinning():
                return super().attribute(value, name)
        return super().attribute(value, name)

    def _is_a_layers_setting(self, owner: Any, name: str) -> bool:
        """Tell a flag, a stride or the like, which decides what a built-in layer's code does."""
        scope = self.scope_of("")
        if not (isinstance(owner, Outside) and isinstance(scope, PlaitScope)):
            return False
        found = inspect.getattr_static(owner.example, name, None)
        return is_of_the_layers(scope.example) and is_setting((found,))

    def invoke(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        is_in_plait = self.is_in_plait
        if f is getattr and is_in_plait and len(args) == 3:
            return self.attribute(*args[:2]) if self.invoke(hasattr, args[:2], {}) else args[2]
        result = known.result_of(f, args, kwargs, is_plaits=is_in_plait)
        if result is not MISSING:
            return result
        result = self.call(f, args, kwargs)
        is_own = is_plaits(getattr(self.scope_of("").example, "__module__", None))  # type: ignore[union-attr]
        is_operation = callable(f) and not (is_own or is_of_the_layers(f))
        if is_operation and isinstance(result, Numeric) and result.ndim:
            self.gains.note_operation(result.shape)
        return result

    def call_plaits(self, f: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        parameters = inspect.signature(f, follow_wrapped=False).parameters

        def default(name: str) -> Any:
            value = parameters[name].default
            return MISSING if value is inspect.Parameter.empty else known.fixed(value)

        scope = PlaitScope(f, self.inputs.constant(f))
        return self.call(
            Function(definition_of(f), f.__code__.co_filename, scope, default), args, kwargs
        )

    def call_composite(self, rule: Composite, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Bind the arguments as `Rule.bind` does for an engine, and inline the body."""
        if rule.branchless is not None:
            return traced(rule, [*map(plain, args)], {k: plain(v) for k, v in kwargs.items()})
        signature = inspect.signature(rule.body)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Declined(f"the arguments do not fit {rule.name}: {error}") from None
        given, out = bound.arguments, None
        for name, value in given.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                continue
            if name in rule.array_parameters and _is_sequence(value):
                given[name] = self.call(np.array, [value], {})
            elif name == "out" and rule.serves_a_library:
                given[name], out = None, value
            elif rule.is_builtin and (parameter.annotation is bool or _AXES.fullmatch(name)):
                given[name] = _pinned(value)
        if rule.is_builtin and isinstance(rule.body, FunctionType):
            result = self.call_plaits(rule.body, bound.args, bound.kwargs)
        else:
            result = self.call(self.unwrapped(rule.body), bound.args, bound.kwargs)
        return result if out is None else exactly_into(out, memory.numeric(plain(result)))


def _from_iterable(run: Statements, iter: Any, dtype: Any, count: Any = -1) -> Any:
    """Only a builtin can be given a generator, which no variable may hold."""
    builtin_rule(np.fromiter)
    result = run.call(np.array, [run.call(list, [iter], {}), dtype], {})
    wanted = memory.size_from(count)
    code.check((wanted < 0) | wanted.equals(result.shape[0]))
    if result.ndim != 1:
        raise Declined("np.fromiter is compiled for numbers only")
    return result


builtins.BUILTINS[np.fromiter] = _from_iterable


def _is_sequence(value: Any) -> bool:
    is_list = isinstance(value, Container) and value.cls is list
    return is_list or type(value) is tuple or isinstance(value, Rows | Steps)


def _pinned(value: Any) -> Any:
    """An axis or a flag decides a type, so the rule is tied to the value that it has now."""
    if type(value) is tuple:
        return tuple(map(_pinned, value))
    if isinstance(value, Container) and value.cls is list:
        return new_list([*map(_pinned, value.items.values())])
    return constant(value) if isinstance(value, Number) and value.pin else value
