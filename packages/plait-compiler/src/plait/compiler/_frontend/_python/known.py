"""Work on values that are known when compiling, such as axes, ranks, dtypes and strings.

Python does that work now, so it needs no description here and leaves nothing in the program.
"""

import inspect
import itertools
import math
import operator
from collections.abc import Sequence
from enum import Enum
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from plait import rules
from plait.rules.context import in_machine_code

from ..._ir import FALSE
from ..._ir.declined import Declined, NotConstant
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Number, Numeric, ScalarType, constant
from .heap import MISSING, made_here
from .objects import LONGEST_UNROLLED, Bound, Container, Function, Outside, Rows, Steps, new_list

# Reading an attribute of one of these, or calling a method, changes nothing.
IMMUTABLE = (str, frozenset, np.dtype, np.finfo, np.iinfo)
# The class of NumPy's mark for an argument that was left out.
_UNSET = type(inspect.signature(np.sum).parameters["initial"].default)
_ATOMS = (*IMMUTABLE, int, float, np.generic, type, type(None), type(...), type(int | str), _UNSET)
_MOST_CASES = 64

_PURE = frozenset({normalize_axis_index, normalize_axis_tuple, np.dtype, np.iinfo, np.finfo})
_PURE |= {np.promote_types, np.issubdtype, np.isdtype, np.can_cast, issubclass}
_BY_CONTEXT = in_machine_code, rules.within_gradient, super
_ON_TYPES = frozenset({np.result_type, np.common_type, np.isrealobj, np.isscalar})
_ON_TYPES_IN_PLAIT = frozenset({isinstance, hasattr, callable, type})


class _Unknown(Exception):
    """A value has a part that is known only when the program runs."""


def result_of(f: Any, args: Sequence[Any], kwargs: dict[str, Any], *, is_plaits: bool) -> Any:
    """Make a call now, or give `MISSING` if it must be compiled.

    Args:
        is_plaits: The caller is one of plait's composites, which calls nothing that has effects.
    """
    if not callable(f) or any(f is other for other in _BY_CONTEXT):
        return MISSING
    try:
        if not kwargs and (f in _ON_TYPES or (is_plaits and f in _ON_TYPES_IN_PLAIT)):
            return _for_the_types(f, args, is_plaits)
        is_method = type(f) is BuiltinMethodType and isinstance(f.__self__, IMMUTABLE)
        pins = f in _PURE or (is_plaits and f is operator.index)
        if not (pins or is_method or (is_plaits and _computes_no_array(f))):
            return MISSING
        given = [_real(arg, pins) for arg in args]
        named = {name: _real(value, pins) for name, value in kwargs.items()}
        return lifted(f(*given, **named))
    except (_Unknown, ArithmeticError):
        return MISSING


def _computes_no_array(f: Any) -> bool:
    return rules.rule_for(f) is None or getattr(operator, f.__name__, None) is f


def _real(value: Any, pins: bool) -> Any:
    """The Python value itself. With ``pins``, the rule is tied to the value of an input."""
    match value:
        case Number(scalar_type=ScalarType.PYTHON) if pins and value.dtype.kind != "f":
            try:
                return constant(value)
            except NotConstant:
                raise _Unknown from None
        case Container(cls, items) if cls in (list, dict):
            parts = {key: _real(item, pins) for key, item in items.items()}
            return parts if cls is dict else [*parts.values()]
        case tuple() if type(value) is tuple:
            return tuple(_real(item, pins) for item in value)
        case slice():
            return slice(*_real((value.start, value.stop, value.step), pins))
    if not isinstance(value, _ATOMS):
        raise _Unknown
    return value


def lifted(value: Any) -> Any:
    """A constant as the interpreter holds it."""
    match value:
        case range() if len(value) <= LONGEST_UNROLLED:
            # A loop over a tuple can be unrolled, which lets shapes differ between its steps.
            return tuple(value)
        case tuple() if type(value) is tuple or hasattr(value, "_fields"):
            return tuple.__new__(type(value), map(lifted, value))
        case list():
            return new_list([*map(lifted, value)])
        case dict():
            return Container(dict, {key: lifted(item) for key, item in value.items()}, made_here())
    if not (isinstance(value, (*_ATOMS, slice)) or callable(value)):
        raise _Unknown
    return value


def are_identical(a: Any, b: Any) -> bool:
    """Do ``a is b``, where that does not depend on how the program holds its values."""
    flags = [type(x) is bool for x in (a, b)]
    is_array = any(isinstance(x, Numeric) and x.ndim for x in (a, b))
    if not (is_unique(a) or is_unique(b) or all(flags) or (any(flags) and is_array)):
        raise Declined("`is` is compiled only for a comparison with None or with a class")
    return a is b


def is_unique(value: Any) -> bool:
    """Tell a constant that no value of the program can turn out to be."""
    if type(value) is BuiltinMethodType:
        return isinstance(value.__self__, ModuleType)
    if isinstance(value, Enum):
        return True
    return isinstance(value, type(None) | type(...) | type | _UNSET | np.ufunc)


def fixed(value: Any) -> Any:
    """A global, a default or an attribute that one of plait's composites reads."""
    try:
        return lifted(value)
    except _Unknown:
        return value


def _for_the_types(f: Any, args: Sequence[Any], is_plaits: bool) -> Any:
    """Call a function that looks only at types, on a sample of each type that a value may have."""

    def answers(*, as_ints: bool) -> list[Any]:
        samples = [_samples(arg, as_ints) for arg in args]
        if math.prod(map(len, samples)) > _MOST_CASES:
            raise _Unknown
        return [f(*case) for case in itertools.product(*samples)]

    first, *others = found = answers(as_ints=False)
    # A composite asks only so as to treat a Python number as NumPy would.
    if not is_plaits and any(other != first for other in others):
        raise Declined("the type of this number depends on the path taken")
    if answers(as_ints=True) != found:
        for arg in args:
            if isinstance(arg, Numeric):
                require_floats(arg)
    return first


def _samples(value: Any, as_ints: bool) -> list[Any]:
    """With ``as_ints``, floats that may stand for integers are taken to do so."""
    match value:
        case Numeric():
            array = np.ones((1,) * value.ndim, value.dtype)
            array = array.astype(int) if as_ints and value.is_int is not FALSE else array
            return {
                ScalarType.PYTHON: [array.item()],
                ScalarType.NUMPY: [array[()]],
                ScalarType.EITHER: [array[()], array.item()],
                ScalarType.BOXED: [array],
                ScalarType.MAYBE_BOXED: [array, array[()], array.item()],
            }[value.scalar_type if isinstance(value, Number) else ScalarType.BOXED]
        case Function() | Bound() | Outside(FunctionType()):
            return [_samples]
        case Steps(is_iterator=False):
            return [range(1)]
        case Rows():
            return [[value.dtype.type(1)]]
        case Container(cls, items) if cls is list:
            return [[_samples(item, as_ints)[0] for item in items.values()]]
        case tuple():
            return [tuple(_samples(item, as_ints)[0] for item in value)]
    return [value if callable(value) else _real(value, pins=False)]
