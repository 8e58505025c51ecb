"""Calls of functions that have source, which are inlined, and of classes."""

import ast
import dataclasses
import inspect
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

from plait.rules.engine import name_of

from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.values import Numeric, describe
from . import builtins
from .library import Library, checked
from .objects import (
    MISSING,
    RESULT,
    RETURNED,
    Bound,
    Container,
    Frame,
    Function,
    Outside,
    made_here,
    new_tuple,
    storable,
)
from .source import definition_of
from .statements import new_frame

_DEEPEST = 24
_Parameter = inspect.Parameter


class Interpreter(Library):
    """Runs a function on values whose contents are not known, and so writes its typed form."""

    def run(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Make the outermost call."""
        with self.entering(Frame(None, "", frozenset(), Outside(None, ""))):
            return self.call(f, args, kwargs)

    def call(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        match f:
            case Bound():
                return self.call(f.function, [*f.args, *args], {**f.kwargs, **kwargs})
            case Function():
                return self._inline(f, args, kwargs)
            case Outside(FunctionType()):
                return self._inline(self._function(f), args, kwargs)
            case Outside() | Container() | tuple():
                return self.call(self.class_attribute(f, "__call__"), args, kwargs)
        if isinstance(f, Numeric) or not (callable(f) or isinstance(f, str)):
            raise Declined(f"{describe(f)} is called")
        if isinstance(f, str) and f not in builtins.BUILTINS:
            raise Declined(f"the method `{f}` is outside the native subset")
        if f in builtins.BUILTINS:
            return checked(f, builtins.BUILTINS[f], [self, *args], kwargs)
        if isinstance(f, type) and (hasattr(f, "_fields") or dataclasses.is_dataclass(f)):
            return self._construct(f, args, kwargs)
        return self.call_library(f, args, kwargs)

    def unwrapped(self, f: Any) -> Any:
        found = self.inputs.fixed(f)
        return self._function(found) if type(f) is FunctionType else self.inputs.load(found.name, f)

    def _function(self, found: Outside) -> Function:
        f, default = found.example, self._defaults_of(found)
        if str(f.__globals__.get("__name__")).startswith(
            ("numpy.", "scipy.", "plait.ad.", "plait.cached._backend")
        ):
            raise Declined(f"{name_of(f)} is outside the native subset")
        return Function(definition_of(f), f.__code__.co_filename, found, default)

    def _defaults_of(self, found: Outside) -> Callable[[str], Any]:
        """Tie the rule to a function's code, and give a way to fetch the default of an argument."""
        f, inputs = found.example, self.inputs
        # A rule lasts as long as its function's code, so it must not keep that alive.
        compiled = inputs.constant(weakref.ref(f.__code__))
        inputs.refuse_if(f"{found.name}.__code__ is not {compiled}()")

        def default(name: str) -> Any:
            positional = f.__code__.co_varnames[: f.__code__.co_argcount]
            if name in positional:
                back = positional.index(name) - len(positional)
                if len(f.__defaults__ or ()) >= -back:
                    return inputs.load(f"{found.name}.__defaults__[{back}]", f.__defaults__[back])
            elif name in (f.__kwdefaults__ or ()):
                text = f"{found.name}.__kwdefaults__[{inputs.constant(name)}]"
                return inputs.load(text, f.__kwdefaults__[name])
            return MISSING

        return default

    def _inline(self, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if len(self.frames) > _DEEPEST or sum(frame.node is f.node for frame in self.frames) > 3:
            raise Declined("a recursive call is outside the native subset")
        frame = new_frame(f.node, f.filename, f.scope)
        frame.variables = _bound(f, [storable(arg) for arg in args], kwargs)
        memory.settle()
        with self.entering(frame):
            if isinstance(f.node, ast.Lambda):
                return self.visit(f.node.body)
            self.execute(f.node.body)
        result = frame.variables.get(RESULT)
        if frame.variables[RETURNED] is True and isinstance(result, Numeric):
            return result  # It may be lazy still, and share the loop of whatever uses it.
        if RESULT not in frame.variables or getattr(result, "value", result) is None:
            return None
        return self.read(frame, RESULT)

    def _construct(self, cls: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Make a named tuple or a dataclass whose constructor only stores its arguments."""
        is_tuple = issubclass(cls, tuple)
        names = cls._fields if is_tuple else [field.name for field in dataclasses.fields(cls)]
        self.inputs.watch(cls)
        self.inputs.watch(type(cls))
        signature = inspect.signature(cls)
        if not (_only_stores(cls, names) and list(signature.parameters) == list(names)):
            raise Declined(f"{cls.__name__} runs code of its own when it is made")
        maker = self.inherited(cls, "__new__" if is_tuple else "__init__")
        default = self._defaults_of(maker)
        given = checked(cls, signature.bind, args, kwargs).arguments
        items = {name: storable(given[name]) if name in given else default(name) for name in names}
        return new_tuple(cls, items.values()) if is_tuple else Container(cls, items, made_here())


def _only_stores(cls: Any, names: Sequence[str]) -> bool:
    """Tell a class whose constructor Python generated, and which has no hook that it would run."""
    is_tuple = issubclass(cls, tuple)
    maker = getattr(cls.__new__ if is_tuple else cls.__init__, "__code__", None)
    if maker is None or maker.co_filename != "<string>" or type(cls).__call__ is not type.__call__:
        return False
    if is_tuple:
        return cls.__init__ is object.__init__
    hooks = ["__new__", "__getattribute__"]
    hooks += [] if cls.__dataclass_params__.frozen else ["__setattr__"]
    found = [inspect.getattr_static(cls, name, None) for name in names]
    return (
        all(getattr(cls, hook) is getattr(object, hook) for hook in hooks)
        and not hasattr(cls, "__post_init__")
        and all(isinstance(x, MemberDescriptorType) or not hasattr(x, "__set__") for x in found)
    )


def _bound(f: Function, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The variables with which a call starts."""
    spec = f.node.args
    groups = (
        (spec.posonlyargs, _Parameter.POSITIONAL_ONLY),
        (spec.args, _Parameter.POSITIONAL_OR_KEYWORD),
        ([spec.vararg], _Parameter.VAR_POSITIONAL),
        (spec.kwonlyargs, _Parameter.KEYWORD_ONLY),
        ([spec.kwarg], _Parameter.VAR_KEYWORD),
    )
    signature = inspect.Signature([_Parameter(a.arg, kind) for g, kind in groups for a in g if a])
    named = {name: storable(value) for name, value in kwargs.items()}
    try:
        variables = dict(signature.bind_partial(*args, **named).arguments)
    except TypeError as error:
        raise Declined(f"the arguments do not fit the function: {error}") from None
    if spec.vararg:
        variables.setdefault(spec.vararg.arg, ())
    if spec.kwarg:
        rest = variables.get(spec.kwarg.arg, {})
        variables[spec.kwarg.arg] = Container(dict, rest, made_here(spec))
    for name in signature.parameters:
        if name not in variables and variables.setdefault(name, f.default(name)) is MISSING:
            raise Declined(f"the argument `{name}` is missing")
    return variables
