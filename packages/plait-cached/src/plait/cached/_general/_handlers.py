"""Choosing the handler that derived code calls in place of each callable.

Python code is derived. A function with a rule is recorded. Compiled code that is known only to
move values about is left to do so. Any other compiled code must not come near an active value.
"""

import functools
import re
import sys
from types import CodeType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from plait import devices
from plait.functors.origins import (
    home_of,
    is_large_library,
    is_library,
    is_plaits,
    is_users,
    package_of,
)
from plait.rules import rule_for
from plait.rules.engine import is_inspection, is_solver, level_of

from ._derive._code import derived_function, is_derived, with_code
from ._record import _elementwise
from ._record._calls import PERMANENT, Function, callee, choose, handlers
from ._record._reach import involves_active, reaches_active
from ._record._tape import state
from ._record._values import is_on_device, is_python_class, is_wrapper
from ._run import _classes
from ._run._compiled import call_function, call_object, call_solver, call_with_rule
from ._run._hand_over import hand_over_to_numpy
from ._run._modules import Treatment, treatment_of
from ._run._monitor import monitored
from ._run._read_back import call_underived, guarded
from ._run._refusals import refusal
from ._run._sourceless import without_source
from ._run._special import find, python_method
from ._stand_ins import _functions, _methods

_plaits_closures: dict[int, CodeType] = {}  # By identity. A backward pass may meet thousands.


def install() -> None:
    """Have `callee` choose its handlers with the functions of this module."""
    choose.for_function, choose.for_method = _function, _method
    choose.for_compiled_function, choose.for_compiled_method = _compiled_function, _compiled_method
    choose.for_class, choose.for_object = _class, _object
    choose.hand_over = hand_over_to_numpy


def _compiled_function(f: Any) -> Function:
    """For a compiled function or class that lives as long as its module, so is decided once."""
    if type(f) is np.ufunc and f.__name__.endswith("(vectorized)"):  # It wraps Python code.
        return functools.partial(call_object, f)
    handler = _functions.stand_in_for(f)
    if handler is None:
        handler = functools.partial(call_function, f)
        if _functions.arity(f) in (1, 2):
            handler = _with_short_way(f, handler)
    handler = handlers[f] = guarded(f, handler)
    return handler


def _with_short_way(f: Any, long_way: Function) -> Function:
    if _functions.arity(f) == 1:
        return _elementwise.unary(f, f, long_way)
    short_way = _elementwise.binary(f, f, long_way)

    def handler(*args: Any, **kwargs: Any) -> Any:
        return long_way(*args, **kwargs) if kwargs or len(args) != 2 else short_way(*args)

    return handler


def _method(f: MethodType) -> Any:
    if (rule := rule_for(f)) is not None:  # For one object, as with scipy.stats.norm.logpdf.
        return functools.partial(call_with_rule, f, rule)
    if is_on_device(f.__self__):
        return functools.partial(_device_method, f)
    owner, handler = f.__self__, callee(f.__func__)
    is_idle = type(handler) is not FunctionType and is_wrapper(owner) and not level_of(owner)
    if is_idle and hasattr(np.ndarray, f.__name__):  # A tracked parameter is then only its array.
        return callee(getattr(devices.unwrap(owner), f.__name__))
    return f if handler is f.__func__ else MethodType(handler, owner)


def _compiled_method(f: Any, owner: Any) -> Any:
    """For a method of a compiled class."""
    name = f.__name__
    if (type(owner), name) in _methods.COMMON_METHODS:
        return f
    if type(owner) is not np.ndarray and is_on_device(owner):
        return functools.partial(_device_method, f)
    if type(f) is MethodWrapperType:
        if name == "__call__" and type(owner) is f.__objclass__ and not isinstance(owner, type):
            return callee(owner)
        return MethodType(callee(vars(f.__objclass__)[name]), owner)
    if issubclass(type(owner), type):
        return _methods.stand_in_for_class_method(f, owner) or functools.partial(call_function, f)
    if type(owner) is not np.ufunc:
        for base in type(owner).__mro__:  # A subclass's own method may be what calls this one.
            if type(unbound := base.__dict__.get(name)) in PERMANENT:
                return MethodType(callee(unbound), owner)
    return functools.partial(call_object, f)


def _device_method(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A device's array has the rules of NumPy's methods. Its own code is never derived."""
    if not involves_active((f.__self__, *args, *kwargs.values())):
        return f(*args, **kwargs)
    if not hasattr(np.ndarray, f.__name__):
        raise refusal(f)
    return callee(getattr(np.ndarray, f.__name__))(f.__self__, *args, **kwargs)


def _function(f: FunctionType) -> Any:
    if id(f.__code__) in _plaits_closures and not f.__dict__:
        return derived_function(f)
    if is_users(f.__globals__.get("__name__", "")) and not f.__dict__ and rule_for(f) is None:
        if (parts := state.tape.parts) is not None and (code := parts.code_for(f)) is not None:
            return with_code(f, code)
        return derived_function(f) or without_source(f)  # Most of the user's code ends here.
    handler = guarded(f, _decide(f))
    if _is_plaits_own(f) or _is_pandas_own(f):
        handlers[f] = handler
    elif _is_plaits_closure(f, handler):
        _plaits_closures[id(f.__code__)] = f.__code__
    return handler


def _is_plaits_own(f: FunctionType) -> bool:
    """Tell a function at the top of one of plait's modules, which holds nothing of the user's."""
    if not is_plaits(f.__module__) or "<" in f.__qualname__:
        return False
    body = getattr(f, "__plait_body__", f)
    return type(body) is FunctionType and is_plaits(home_of(body))


def _is_pandas_own(f: FunctionType) -> bool:
    """Likewise for pandas, which calls hundreds of small functions for each operation."""
    is_lasting = "<" not in f.__code__.co_qualname and f.__qualname__ == f.__code__.co_qualname
    return is_lasting and package_of(home_of(f)) == "pandas"


def _is_plaits_closure(f: FunctionType, handler: Any) -> bool:
    """Tell a derived pullback, thunk or formula, whose code alone decides how it is treated."""
    is_derived_now = type(handler) is FunctionType and is_derived(handler.__code__)
    return is_derived_now and not f.__dict__ and is_plaits(home_of(f))


def _decide(f: FunctionType) -> Any:
    rule = rule_for(f)
    if is_solver(str(f.__module__), f.__qualname__):
        return functools.partial(call_solver, f, rule)
    if rule is not None:
        return functools.partial(call_with_rule, f, rule)
    treatment = treatment_of(f)
    if treatment is Treatment.DERIVE:
        if "__plait_body__" in f.__dict__ and f.__code__.co_qualname.startswith("primitive."):
            return functools.partial(call_object, f)  # A primitive that was given no rule.
        return derived_function(f) or without_source(f)
    if treatment is Treatment.LEAVE:
        return monitored(f) if is_library(home_of(f)) else f
    if (stand_in := _functions.PYTHON_FUNCTIONS.get(f)) is not None:
        return stand_in
    if f.__name__ in ("query", "eval") and package_of(home_of(f)) == "pandas":
        return functools.partial(_expression, f)
    return functools.partial(_library if treatment is Treatment.LIBRARY else call_object, f)


def _library(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A library's function is derived only when it has something to do with the gradient."""
    given = f, *kwargs.values(), *args[::-1]
    is_cheap = not is_large_library(f.__module__)  # To derive Matplotlib takes a minute.
    if reaches_active(state.tape, given, may_give_up=is_cheap, or_users_code=is_cheap):
        return (derived_function(f) or without_source(f))(*args, **kwargs)
    return call_underived(f, args, kwargs)


def _expression(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Give pandas the variables that a string names, which it would seek in a handler's frame."""
    frame = sys._getframe(1 + kwargs.get("level", 0))
    texts = [x for x in (*args, kwargs.get("expr")) if isinstance(x, str)]
    is_method = "." in f.__qualname__  # There, a name with no "@" is a column.
    names = re.findall(r"@(\w+)" if is_method else r"\w+", " ".join(texts))
    for key, variables in (("local_dict", frame.f_locals), ("global_dict", frame.f_globals)):
        if kwargs.get(key) is None:
            kwargs[key] = {name: variables[name] for name in names if name in variables}
    return _library(f, *args, **kwargs)


def _class(cls: Any) -> Any:
    if (handler := handlers.get(cls)) is not None:
        return handler
    if not is_python_class(cls) or cls in _functions.STAND_INS:
        return _compiled_function(cls)
    if (rule := rule_for(cls)) is not None:
        return functools.partial(call_with_rule, cls, rule)
    if (of_metaclass := python_method(cls, "__call__")) is not None:
        return of_metaclass
    return functools.partial(_classes.construct, cls)


def _object(f: Any) -> Any:
    if (rule := rule_for(f)) is not None:
        return functools.partial(call_with_rule, f, rule)
    if is_inspection(f):
        return f
    special = type(f).__call__
    if special is devices.extend.Kernel.__call__:
        return functools.partial(_kernel, f)
    if "cupy" in sys.modules and type(f) is getattr(sys.modules["cupy"], "ufunc", None):
        return functools.partial(_cupy_ufunc, f)
    if type(special) is FunctionType and find(type(f), "__call__") is special:
        return MethodType(handlers.get(special) or _function(special), f)
    handler = _functions.stand_in_for_object(f) or python_method(f, "__call__")
    if handler is None:
        return functools.partial(call_object, f) if callable(f) else f
    return handler


def _cupy_ufunc(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy's ufunc of the same name has the rule, and hands the work back to CuPy."""
    twin = getattr(np, f.name.removeprefix("cupy_"), None)
    if type(twin) is np.ufunc and involves_active((*args, *kwargs.values())):
        return callee(twin)(*args, **kwargs)
    return call_function(f, *args, **kwargs)


def _kernel(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_recorded = involves_active((*args, *kwargs.values()))
    return (callee(kernel.portable) if is_recorded else kernel)(*args, **kwargs)
