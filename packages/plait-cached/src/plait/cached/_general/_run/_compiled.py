"""Calls of code that is not derived: by its rule, or else only on constants."""

import cmath
import math
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from plait.functors import is_sparse
from plait.rules import rule_for
from plait.rules.engine import (
    Composite,
    Rule,
    Substitute,
    as_array,
    is_inspection,
    is_table,
    solver_error,
)

from .. import _substitutes
from .._derive._code import derived_function
from .._record import _calls
from .._record._reach import involves_active, reaches_active
from .._record._rules import apply_rule
from .._record._tape import state
from .._record._values import (
    INERT,
    NUMERIC,
    is_array,
    is_masked,
    is_number_class,
    is_numeric,
    is_python_class,
    is_wrapper,
)
from ._iteration import iterate
from ._masked import call_on_data, find_masked
from ._monitor import call_monitored, can_monitor, has_finaliser
from ._read_back import call_underived
from ._refusals import refusal
from ._sourceless import without_source
from ._special import python_method

_Dispatcher: Any = type(np.sum)
_METHODS = {"amax": "max", "amin": "min", "around": "round"}  # Those that these functions call.
_SPECIAL_METHODS: dict[Any, str] = {np.absolute: "__abs__", np.negative: "__neg__"}


def call_with_rule(f: Any, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that has a rule."""
    given = (*args, *kwargs.values()) if kwargs else args
    if args and is_sparse(args[0]) and isinstance(rule, Composite):
        # To search a matrix in LIL format at each step of its assembly would take quadratic time.
        is_needed = reaches_active(state.tape, given, may_give_up=True)
        return apply_rule(rule, args, kwargs) if is_needed else call_underived(f, args, kwargs)
    may_capture = not rule.is_builtin and reaches_active(state.tape, (f,), may_give_up=True)
    if not (may_capture or involves_active(given)):
        return call_underived(f, args, kwargs)
    if f is as_array and args and is_table(args[0]):
        return _calls.call(np.array, args[0])
    if type(f) is FunctionType and hasattr(f, "__plait_body__"):
        return apply_rule(rule, args, kwargs)
    return call_compiled(f, args, kwargs)


def call_solver(f: Any, rule: Rule | None, /, *args: Any, **kwargs: Any) -> Any:
    """Call one of SciPy's solvers, whose steps are never derived."""
    if not involves_active((*args, *kwargs.values())):
        return f(*args, **kwargs)
    if rule is None:
        raise solver_error(f)
    return apply_rule(rule, args, kwargs)


def call_function(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a compiled function."""
    is_simple = len(args) == 1 and (not kwargs or INERT.issuperset(map(type, kwargs.values())))
    is_simple = is_simple and id(args[0]) in state.tape.slots and not is_masked(args[0])
    if is_simple and (rule := rule_for(f)) is not None:
        return apply_rule(rule, args, kwargs)
    if involves_active((*args, *kwargs.values()) if kwargs else args):
        return call_compiled(f, args, kwargs)
    return f(*args, **kwargs) if state.tape.exports is None else call_underived(f, args, kwargs)


def call_object(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call something that may itself hold an active value."""
    if involves_active((f, *kwargs.values(), *args)):
        return call_compiled(f, args, kwargs)
    return call_underived(f, args, kwargs)


def call_compiled(f: Any, args: Sequence[Any], kwargs: dict[str, Any], operator: Any = None) -> Any:
    """Call a function that is not to be derived, with arguments that involve an active value."""
    if len(args) == 2 and (f is math.log or f is cmath.log):
        return _calls.call(_substitutes.logarithm, f, *args)
    are_numbers = NUMERIC.issuperset(map(type, args))
    if not are_numbers and any(map(has_finaliser, args)) and can_monitor():
        return call_monitored(call_compiled, f, args, kwargs, operator)
    rule = rule_for(f) or _rule_of_method(f)
    if type(rule) is Substitute:
        return _calls.call(rule.body, *args, **kwargs)
    if rule is None and is_inspection(f):
        return f(*args, **kwargs)
    has_mask = (kwargs or not are_numbers) and find_masked([*args, *kwargs.values()]) is not None
    if (has_mask or not are_numbers) and (rule is None or rule.is_builtin):
        if (result := _overridden(f, args, kwargs)) is not NotImplemented:
            return result
        if _is_written_in_python(f) and (has_mask or _treats_as_an_object(f, args)):
            rule = None
        elif rule is not None and has_mask:
            return call_on_data(f, args, kwargs)
        elif rule is not None:
            args = [_as_numpy_would(arg) for arg in args]
    if rule is not None:
        if kwargs and rule.is_builtin:
            kwargs = {
                name: x if name == "out" else _as_numpy_would(x) for name, x in kwargs.items()
            }
        return apply_rule(rule, tuple(args), kwargs, operator)
    if _is_written_in_python(f):
        body = f.__wrapped__
        if rule_for(body):
            return _calls.call(body, *args, **kwargs)
        return (derived_function(body) or without_source(body))(*args, **kwargs)
    raise refusal(f)


def _is_written_in_python(f: Any) -> bool:
    return type(f) is _Dispatcher and type(f.__wrapped__) is FunctionType


def _treats_as_an_object(f: Any, args: Sequence[Any]) -> bool:
    """Tell whether NumPy would not just make an array of an argument, as a rule supposes.

    ``np.mean(x)`` calls ``x.mean``, and ``np.polyder`` gives a ``poly1d`` for a ``poly1d``.
    """
    if f.__name__.startswith("poly"):
        return np.poly1d in map(type, args)
    cls = type(args[0])
    is_object = is_python_class(cls) and not (is_array(args[0]) or is_wrapper(args[0]))
    return is_object and hasattr(cls, _METHODS.get(f.__name__, f.__name__))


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
        is_alone = f is ufunc and len(args) == 1 and not kwargs and is_sparse(arg)
        if is_alone and (method := python_method(arg, _SPECIAL_METHODS.get(f, f.__name__))):
            return method()  # NumPy calls the method of an object that is not an array.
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
        return _calls.call(arg.base.flatten)
    is_sequence = hasattr(arg, "__len__") and hasattr(arg, "__getitem__") and not is_sparse(arg)
    return [*map(_as_numpy_would, iterate(arg))] if is_sequence and involves_active((arg,)) else arg


def _rule_of_method(f: Any) -> Rule | None:
    """Scalars, and the arrays of other devices, share the rules of NumPy's array methods."""
    owner = getattr(f, "__objclass__", None)
    if owner is None or not is_number_class(owner):
        return None
    return rule_for(getattr(np.ndarray, f.__name__, None))
