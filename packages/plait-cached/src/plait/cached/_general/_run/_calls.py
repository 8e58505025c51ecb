"""What a call means in derived code.

Python code is derived. A function with a rule is recorded. Compiled code that is known only to
move values about is left to do so. Any other compiled code must not come near an active value.
"""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, MappingView, Sequence
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from plait import devices
from plait.rules import GradientError, NoRuleError, rule_for
from plait.rules.engine import Rule, level_of, name_of, user_line

from .._derive._code import derived_function, source_error
from .._derive._source import only_passes_values
from .._record import _elementwise
from .._record._reach import reaches_active
from .._record._rules import apply_rule
from .._record._tape import IDLE, state
from .._record._values import INERT, NUMERIC, is_numeric, is_python_class, is_wrapper
from . import _builtins, _classes, _methods, _substitutes
from ._iteration import iterate, unpack
from ._modules import Treatment, advice_for, treatment_of
from ._special import python_method

__all__ = [
    *("call", "call_compiled", "callee", "check_constant", "involves_active", "is_container"),
    *("iterate", "unpack"),
]

Function = Callable[..., Any]

_Dispatcher = type(np.sum)
_LASTING = frozenset({np.ufunc, _Dispatcher, MethodDescriptorType, WrapperDescriptorType})

# Only for compiled functions that last as long as their modules, so it keeps no user data alive.
_handlers: dict[Any, Function] = {}


def call(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call as derived code would."""
    return callee(f)(*args, **kwargs)


def callee(f: Any) -> Any:
    """What derived code calls in place of ``f``."""
    if state.tape is IDLE:
        return f
    cls = type(f)
    if cls is FunctionType:
        return _function(f)
    if cls in _LASTING:
        return _handlers.get(f) or _lasting(f)
    if cls is MethodType:
        if (rule := rule_for(f)) is not None:  # For one object, as with scipy.stats.norm.logpdf.
            return functools.partial(_with_rule, f, rule)
        return _method(f)
    if cls is BuiltinFunctionType or cls is MethodWrapperType:
        owner = f.__self__
        if owner is None or type(owner) is ModuleType:
            return _handlers.get(f) or _lasting(f)
        return _bound(f, owner)
    return _class(f) if issubclass(cls, type) else _object(f)


def _lasting(f: Any) -> Function:
    if type(f) is np.ufunc and f.__name__.endswith("(vectorized)"):  # It wraps Python code.
        return functools.partial(_compiled_object, f)
    handler = _builtins.stand_in_for(f)
    if handler is None:
        handler = functools.partial(_compiled, f)
        if _builtins.arity(f) in (1, 2):
            handler = _with_short_way(f, handler)
    _handlers[f] = handler
    return handler


def _with_short_way(f: Any, long_way: Function) -> Function:
    arity = _builtins.arity(f)
    short_way = (_elementwise.unary if arity == 1 else _elementwise.binary)(f, f, long_way)

    def handler(*args: Any, **kwargs: Any) -> Any:
        return long_way(*args, **kwargs) if kwargs or len(args) != arity else short_way(*args)

    return handler


def _method(f: MethodType) -> Any:
    if (rule := rule_for(f)) is not None:
        return functools.partial(_with_rule, f, rule)
    owner, handler = f.__self__, callee(f.__func__)
    if type(handler) is not FunctionType and is_wrapper(owner) and not level_of(owner):
        if hasattr(np.ndarray, f.__name__):  # A tracked parameter at rest is only its array.
            return callee(getattr(devices.unwrap(owner), f.__name__))
    return f if handler is f.__func__ else MethodType(handler, owner)


def _bound(f: Any, owner: Any) -> Any:
    """For a method of a compiled class."""
    name = f.__name__
    if (type(owner), name) in _methods.COMMON_METHODS:
        return f
    if type(f) is MethodWrapperType:
        if name == "__call__" and type(owner) is f.__objclass__ and not isinstance(owner, type):
            return callee(owner)
        return MethodType(callee(vars(f.__objclass__)[name]), owner)
    if issubclass(type(owner), type):
        return _methods.stand_in_for_class_method(f, owner) or functools.partial(_compiled, f)
    if type(owner) is not np.ufunc:
        for base in type(owner).__mro__:  # A subclass's own method may be what calls this one.
            if type(unbound := base.__dict__.get(name)) in _LASTING:
                return MethodType(callee(unbound), owner)
    return functools.partial(_compiled_object, f)


def _function(f: FunctionType) -> Any:
    rule = rule_for(f)
    if rule is not None:
        return functools.partial(_with_rule, f, rule)
    treatment = treatment_of(f)
    if treatment is Treatment.DERIVE:
        return _derived(f)
    if treatment is Treatment.LEAVE:
        return f
    if (stand_in := _builtins.PYTHON_FUNCTIONS.get(f)) is not None:
        return stand_in
    return functools.partial(_library if treatment is Treatment.LIBRARY else _compiled_object, f)


def _derived(f: FunctionType) -> Any:
    if "__plait_body__" in f.__dict__ and f.__code__.co_qualname.startswith("primitive."):
        return functools.partial(_compiled_object, f)  # A primitive that was given no rule.
    derived = derived_function(f) or _classes.generated_method(f)
    return derived or (f if only_passes_values(f.__code__) else functools.partial(_sourceless, f))


def _sourceless(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if involves_active((f, *args, *kwargs.values())):
        raise source_error(f)
    return f(*args, **kwargs)


def _library(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A library's function is derived only when it has something to do with the gradient."""
    given = f, *kwargs.values(), *args[::-1]
    matters = reaches_active(state.tape, given, or_users_code=True)
    return (_derived(f) if matters else f)(*args, **kwargs)


def _with_rule(f: Any, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    given = (*args, *kwargs.values()) if kwargs else args
    if not involves_active(given if rule.is_builtin else (f, *given)):
        return f(*args, **kwargs)
    if type(f) is FunctionType and hasattr(f, "__plait_body__"):
        return apply_rule(rule, args, kwargs)
    return call_compiled(f, args, kwargs)


def _compiled(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    if involves_active((*args, *kwargs.values()) if kwargs else args):
        return call_compiled(f, args, kwargs)
    return f(*args, **kwargs)


def _compiled_object(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a callable that may itself hold an active value."""
    if involves_active((f, *kwargs.values(), *args)):
        return call_compiled(f, args, kwargs)
    return f(*args, **kwargs)


def call_compiled(f: Any, args: Sequence[Any], kwargs: dict[str, Any], operator: Any = None) -> Any:
    """Call a function that is not to be derived, with arguments that involve an active value."""
    if f is math.log and len(args) == 2:
        return call(_substitutes.logarithm, *args)
    rule = rule_for(f) or _methods.rule_of_method(f)
    if not NUMERIC.issuperset(map(type, args)) and (rule is None or rule.is_builtin):
        if (result := _overridden(f, args, kwargs)) is not NotImplemented:
            return result
        args = [_as_numpy_would(arg) for arg in args] if rule is not None else args
    if rule is not None:
        return apply_rule(rule, tuple(args), kwargs, operator)
    if type(f) is _Dispatcher and type(f.__wrapped__) is FunctionType:
        return _derived(f.__wrapped__)(*args, **kwargs)
    raise _refusal(f)


def _overridden(f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Hand a NumPy call to an argument whose class takes such calls over."""
    ufunc = f if type(f) is np.ufunc else getattr(f, "__self__", None)
    for arg in args:
        if type(arg) in INERT or type(arg) in NUMERIC or is_wrapper(arg):
            continue
        if type(ufunc) is np.ufunc and (method := python_method(arg, "__array_ufunc__")):
            return method(ufunc, "__call__" if f is ufunc else f.__name__, *args, **kwargs)
        if type(f) is _Dispatcher and (method := python_method(arg, "__array_function__")):
            return method(f, (type(arg),), tuple(args), kwargs)
    return NotImplemented


def _as_numpy_would(arg: Any) -> Any:
    """Turn an object that passes for an array or a number into one, by its derived methods."""
    if type(arg) in INERT or is_numeric(arg) or is_wrapper(arg) or isinstance(arg, type | dict):
        return arg
    if type(arg) in (list, tuple):
        is_plain = NUMERIC.issuperset(map(type, arg))
        return arg if is_plain else type(arg)(map(_as_numpy_would, arg))
    if (method := python_method(arg, "__array__") or python_method(arg, "__float__")) is not None:
        return method()
    if type(arg) is np.flatiter:
        return call(arg.base.flatten)
    is_sequence = hasattr(arg, "__len__") and hasattr(arg, "__getitem__")
    return [*map(_as_numpy_would, iterate(arg))] if is_sequence and involves_active((arg,)) else arg


def _class(cls: Any) -> Any:
    if (handler := _handlers.get(cls)) is not None:
        return handler
    if not is_python_class(cls) or cls in _builtins.STAND_INS:
        return _lasting(cls)
    if (rule := rule_for(cls)) is not None:
        return functools.partial(_with_rule, cls, rule)
    if (method := python_method(cls, "__call__")) is not None:
        return method
    return functools.partial(_classes.construct, cls)


def _object(f: Any) -> Any:
    if (rule := rule_for(f)) is not None:
        return functools.partial(_with_rule, f, rule)
    if isinstance(f, devices.Kernel):
        return functools.partial(_kernel, f)
    handler = _builtins.stand_in_for_object(f) or python_method(f, "__call__")
    if handler is None:
        return functools.partial(_compiled_object, f) if callable(f) else f
    return handler


def _kernel(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_recorded = involves_active((*args, *kwargs.values()))
    return (callee(kernel.portable) if is_recorded else kernel)(*args, **kwargs)


def involves_active(values: Iterable[Any]) -> bool:
    """Tell whether any of these values is active, or leads to one that is."""
    tape, others = state.tape, []
    for value in values:
        if id(value) in tape.slots:
            return True
        if type(value) not in INERT:
            others.append(value)
    return bool(others) and tape is not IDLE and reaches_active(tape, others)


def is_container(obj: Any) -> bool:
    """Tell whether an object's compiled methods only hold values, and give back the same ones."""
    return isinstance(obj, list | tuple | dict | set | frozenset | deque | MappingView)


def check_constant(f: Any, values: Iterable[Any]) -> None:
    """Raise if compiled code with no rule is about to get an active value."""
    if involves_active(values):
        raise _refusal(f)


def _refusal(f: Any) -> GradientError:
    if type(f) is FunctionType and (advice := advice_for(f)):
        return NoRuleError(
            f"{name_of(f)} is given a value that needs a gradient, at {user_line()}. {advice}"
        )
    return NoRuleError.for_function(f)
