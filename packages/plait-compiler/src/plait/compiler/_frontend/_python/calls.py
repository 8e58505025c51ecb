"""Calls of functions that have source, which are inlined, and of classes."""

import ast
import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, WrapperDescriptorType
from typing import Any

from plait.rules.engine import name_of

from ..._ir.declined import Declined, NotConstant
from .._numpy import memory
from .._numpy.values import Numeric, describe
from . import builtins
from ._transforms import table  # noqa: F401 (It adds to the builtins.)
from .distributions import Distributions, Frozen
from .forms import INTRINSICS
from .generators import Generators, yields
from .heap import MISSING, made_here
from .instances import is_generated_init
from .library import checked
from .objects import RESULT, RETURNED, Bound, Container, Frame, Function, Outside, storable
from .reporting import is_report
from .source import definition_of, refuse_pandas
from .statements import new_frame

_NEVER_INLINED = ("numpy.", "scipy.", "plait.ad.", "plait.cached._backend")
_DEEPEST = 100
_DEEPEST_UNDECIDED = 4  # How many branches and loops may lie between the calls of a recursion.
_MOST_RECURSIONS = 1000
_Parameter = inspect.Parameter


class Interpreter(Distributions, Generators):
    """Runs a function on values whose contents are not known, and so writes its typed form."""

    _recursions = 0

    def run(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Make the outermost call."""
        with self.entering(Frame(None, "", frozenset(), Outside(None, ""))):
            return self.call(f, args, kwargs)

    def invoke(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(f, FunctionType) and f in INTRINSICS:
            return self.call(f, args, kwargs)
        return super().invoke(f, args, kwargs)

    def call(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if (frozen := self.freeze(f, args, kwargs)) is not None:
            return frozen
        match f:
            case Frozen():
                raise Declined("a frozen distribution is called")
            case Bound():
                return self.call(f.function, [*f.args, *args], {**f.kwargs, **kwargs})
            case Function():
                return self._inline(f, args, kwargs)
            case Outside(FunctionType()) if is_report(f.example):
                return self.report(f, args, kwargs)
            case Outside(FunctionType()) if is_generated_init(f.example, args):
                return self.set_fields(f, args, kwargs)
            case Outside(FunctionType()):
                return self._inline(self._function(f), args, kwargs)
            case Outside(example) if isinstance(type(example).__call__, WrapperDescriptorType):
                raise Declined(f"{name_of(example)} is outside the native subset")
            case Outside(example):
                with _by_public_name(type(example), f"calling {describe(f)}"):
                    return self.call(self.class_attribute(f, "__call__"), args, kwargs)
            case Container() | tuple():
                return self.call(self.class_attribute(f, "__call__"), args, kwargs)
        if isinstance(f, Numeric) or not (callable(f) or isinstance(f, str)):
            raise Declined(f"{describe(f)} is called")
        if isinstance(f, str) and f not in builtins.BUILTINS:
            raise Declined(f"the method `{f}` is outside the native subset")
        if f in INTRINSICS:
            return INTRINSICS[f](self, *args, **kwargs)
        if (result := self.call_on_object(f, args, kwargs)) is not MISSING:
            return result
        if (result := self.call_on_text(f, args, kwargs)) is not MISSING:
            return result
        if f in builtins.BUILTINS:
            return checked(f, builtins.BUILTINS[f], [self, *args], kwargs)
        if isinstance(f, type):
            refuse_pandas(f.__module__)
        if isinstance(f, type) and self.can_make(f):
            with _by_public_name(f, name_of(f)):
                return self.make(f, args, kwargs)
        return self.call_library(f, args, kwargs)

    def unwrapped(self, f: Any) -> Any:
        found = self.inputs.fixed(f)
        return self._function(found) if type(f) is FunctionType else self.inputs.load(found.name, f)

    def _function(self, found: Outside) -> Function:
        f, default = found.example, self.defaults_of(found)
        module = str(f.__globals__.get("__name__"))
        refuse_pandas(module)
        if module.startswith(_NEVER_INLINED) and module != "plait.ad._checkpoint":
            raise Declined(f"{name_of(f)} is outside the native subset")
        return Function(definition_of(f), f.__code__.co_filename, found, default)

    def defaults_of(self, found: Outside) -> Callable[[str], Any]:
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

    def _limit_recursion(self, f: Function) -> None:
        """Every call is written out, so a recursion must end by what is known when compiling."""
        definition = _place_of(f)
        callers = [frame for frame in self.frames if frame.node and _place_of(frame) == definition]
        self._recursions += len(callers) > 1
        if len({frame.variables.depth for frame in callers}) > _DEEPEST_UNDECIDED:
            raise NotConstant("the depth of a recursion depends on values that are computed")
        if len(self.frames) > _DEEPEST or self._recursions > _MOST_RECURSIONS:
            raise Declined("a recursion is too deep, or makes too many calls, to be written out")

    def _inline(self, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self._limit_recursion(f)
        arguments = _bound(f, [storable(arg) for arg in args], kwargs)
        if isinstance(f.node, ast.FunctionDef) and yields(f.node):
            return self.generator(f, arguments)
        frame = new_frame(f.node, f.filename, f.scope)
        frame.variables.assign(arguments)
        with self.entering(frame):
            if not self.is_in_plait:  # So that the caller's loops stay fused across a composite.
                memory.settle()
            if isinstance(f.node, ast.Lambda):
                return self.visit(f.node.body)
            self.execute(f.node.body)
        result = frame.variables.get(RESULT)
        if frame.variables[RETURNED] is True and isinstance(result, Numeric):
            return result  # It may be lazy still, and share the loop of whatever uses it.
        if RESULT not in frame.variables or getattr(result, "value", result) is None:
            return None
        return self.read(frame.variables, RESULT)


@contextmanager
def _by_public_name(cls: type, subject: str) -> Iterator[None]:
    """The method of SciPy's that is declined is often that of a private base class."""
    try:
        yield
    except Declined as declined:
        if str(cls.__module__).startswith("scipy."):
            declined.reason = f"{subject} is outside the native subset"
        raise


def _place_of(f: Any) -> tuple[str, int, int]:
    """Where the code of a function or a frame is. Each look-up of a source gives a new tree."""
    return f.filename, f.node.lineno, getattr(f.node, "col_offset", 0)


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
        variables[spec.kwarg.arg] = Container(dict, rest, made_here())
    for name in signature.parameters:
        if name not in variables and variables.setdefault(name, f.default(name)) is MISSING:
            raise Declined(f"the argument `{name}` is missing")
    return variables
