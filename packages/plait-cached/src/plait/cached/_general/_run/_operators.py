"""Operators: by their ufunc's rule for numbers and arrays, and by derived methods for objects."""

import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from .._record import _calls, _elementwise
from .._record._arguments import subclass_error
from .._record._arrays import write
from .._record._reach import involves_active
from .._record._tape import IDLE, state
from .._record._uploads import operands_together
from .._record._values import (
    INERT,
    NUMERIC,
    SCALARS,
    is_array,
    is_container,
    is_masked,
    is_numeric,
    is_on_device,
    is_wrapper,
    unmasked,
)
from ._compiled import call_compiled
from ._iteration import iterate
from ._monitor import call_monitored
from ._read_back import noted, passed_on
from ._refusals import check_constant
from ._special import MISSING, find, python_method

Function = Callable[..., Any]

_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "matmul": np.matmul,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_UNARY_UFUNCS = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_CONTAINERS = frozenset({list, tuple, dict, set, frozenset, deque})
_FLAT = NUMERIC | INERT | {type}
_SIMPLE = _FLAT | _CONTAINERS


def _is_number(x: Any) -> bool:
    return is_numeric(x) or isinstance(x, int | float | complex) or is_wrapper(x)


def _is_numpys(x: Any) -> bool:
    return is_array(x) or isinstance(x, np.generic)


class _Binary:
    """Everything that an operator does, other than between plain numbers and arrays."""

    def __init__(self, name: str, ufunc: Any, compute: Function) -> None:
        self._name, self._ufunc, self._compute = name, ufunc, compute
        self.operation = _elementwise.binary(ufunc, compute, self._dispatch)

    def _dispatch(self, a: Any, b: Any) -> Any:
        if state.tape is IDLE:
            return self._compute(a, b)
        if type(a) in NUMERIC and type(b) in NUMERIC:
            return self.compiled(a, b)
        methods = _methods(a, b, f"__{self._name}__", f"__r{self._name}__")
        for method, other in methods:
            if (result := method(other)) is not NotImplemented:
                return result
        if methods and not (_is_number(a) or _is_number(b) or _CONTAINERS & {type(a), type(b)}):
            names = f"{type(a).__name__!r} and {type(b).__name__!r}"
            if len(methods) == 2 or not hasattr(b, f"__r{self._name}__"):
                raise TypeError(f"unsupported operand type(s) for {self._name}: {names}")
        return self.compiled(a, b)

    def compiled(self, a: Any, b: Any) -> Any:
        """Do what the compiled methods of numbers, arrays and containers do."""
        moves = isinstance(a, str | bytes) or not (
            _is_numpys(a) or _is_numpys(b) or (_is_number(a) and _is_number(b))
        )
        repeats = self._name == "mul" and (_repeats(a, b) or _repeats(b, a))
        if isinstance(a, str | bytes) and self._name == "mod":
            return noted(
                call_monitored(self._compute, a, b), (a, *b) if type(b) is tuple else (a, b)
            )
        if isinstance(a, str | bytes):
            return passed_on(self._compute(a, b), a, b)
        if repeats or (moves and is_container(a)):
            return self._compute(a, b)
        if not involves_active((a, b)):
            return self._compute(*operands_together(a, b))
        if moves:
            self._compute(a, b)  # Python's own error is the better one, if there is one.
            check_constant(self._compute, (a, b))
        are_numbers = type(a) in NUMERIC and type(b) in NUMERIC
        return call_compiled(self._ufunc, (a, b), {}, self.operation if are_numbers else None)

    def in_place(self, a: Any, b: Any, /) -> Any:
        """Give what ``a += b`` assigns to ``a``."""
        cls = type(a)
        if cls in SCALARS:
            return self.operation(a, b)
        special = f"__i{self._name}__"
        if cls not in _SIMPLE and (method := python_method(a, special)) is not None:
            result = method(b)
            return self.operation(a, b) if result is NotImplemented else result
        if not hasattr(cls, special):
            return self.operation(a, b)
        return self.compiled_in_place(a, b)

    def compiled_in_place(self, a: Any, b: Any, /) -> Any:
        """Do what the in-place method of an array or container does."""
        compute = getattr(operator, f"i{self._name}")
        if isinstance(a, list | deque) and self._name == "add":
            if _is_numpys(b):  # NumPy's method comes before the sequence's.
                return self.operation(a, b)
            (list if isinstance(a, list) else deque).extend(a, iterate(b))  # type: ignore[arg-type]
            return a
        if isinstance(a, dict) and self._name == "or":
            _calls.call((OrderedDict if isinstance(a, OrderedDict) else dict).update, a, b)
            return a
        if is_on_device(a):
            _, b = operands_together(a, b)
        if is_container(a) or not involves_active((a, b)):
            return compute(a, b)
        if not is_array(a):
            check_constant(compute, (a, b))
        if is_masked(a):  # Its own methods serve the other operators, and see to the mask.
            raise subclass_error(a)
        result = self.operation(a, unmasked(b))
        if result.dtype != a.dtype and not np.can_cast(result.dtype, a.dtype, "same_kind"):
            compute(np.zeros(1, a.dtype), np.zeros(1, result.dtype))  # Raises NumPy's own error.
        if result.shape != a.shape:
            raise ValueError(
                f"non-broadcastable output operand with shape {a.shape} doesn't match the "
                f"broadcast shape {result.shape}"
            )
        write(a, ..., result)
        return a


def _repeats(sequence: Any, count: Any) -> bool:
    return isinstance(sequence, list | tuple | deque) and isinstance(count, int | np.integer)


def _methods(a: Any, b: Any, name: str, reflected: str) -> list[tuple[Function, Any]]:
    """The Python methods that an operator tries, in order, each with its other operand."""
    type_a, type_b = type(a), type(b)
    first = None if type_a in _SIMPLE or is_wrapper(a) else python_method(a, name)
    second = None if type_b in _SIMPLE or is_wrapper(b) else python_method(b, reflected)
    if type_a is type_b and name != reflected and reflected.startswith("__r"):
        second = None
    if second is not None and _is_numpys(a) and not _numpy_defers(a, b):
        second = None
    methods = [(method, other) for method, other in ((first, b), (second, a)) if method is not None]
    is_subclass = issubclass(type_b, type_a)
    overrides = is_subclass and find(type_a, reflected) is not find(type_b, reflected)
    return methods[::-1] if overrides else methods


def _numpy_defers(a: Any, b: Any) -> bool:
    """Tell whether NumPy leaves an operator to the reflected method of an object."""
    override = find(type(b), "__array_ufunc__")
    if override is not MISSING:
        return override is None or isinstance(b, type(a))
    if getattr(b, "__array_priority__", -np.inf) > 0:
        return True
    is_sequence = hasattr(b, "__len__") and hasattr(b, "__getitem__")
    return not (is_array(a) or is_sequence or hasattr(b, "__array__"))


def _unary(name: str, ufunc: Any) -> Function:
    compute = getattr(operator, name)

    def dispatch(x: Any) -> Any:
        if not is_wrapper(x) and (method := python_method(x, f"__{name}__")) is not None:
            return method()
        if not involves_active((x,)):
            return compute(x)
        if not is_numeric(x):
            compute(x)
            check_constant(compute, (x,))
        return call_compiled(ufunc, (x,), {}, operation)

    operation = _elementwise.unary(ufunc, compute, dispatch)
    return operation


def _comparison(name: str) -> Function:
    """A comparison has no gradient, but its method may compute something and keep it."""
    compare = getattr(operator, name)

    def operation(a: Any, b: Any, /) -> Any:
        if type(a) in _FLAT and type(b) in _FLAT:
            return compare(a, b)
        if type(a) is tuple is type(b) and _FLAT.issuperset(map(type, a)):  # Shapes, above all.
            return compare(a, b)
        methods = _methods(a, b, f"__{name}__", f"__{_MIRRORS[name]}__")
        if methods and (python_method(a, f"__{name}__") or type(a) in SCALARS):
            for method, other in methods:
                if (result := method(other)) is not NotImplemented:
                    return result
        if is_array(a) and is_array(b):
            a, b = operands_together(a, b)
        return call_monitored(compare, a, b)

    return operation


_BINARY = {
    name: _Binary(name, ufunc, getattr(operator, f"__{name}__")) for name, ufunc in _UFUNCS.items()
}
_BINARY["divmod"] = _Binary("divmod", np.divmod, divmod)

# By the name of the special method, without its underscores.
OPERATORS: dict[str, Function] = {
    **{name: binary.operation for name, binary in _BINARY.items()},
    **{f"i{name}": _BINARY[name].in_place for name in _UFUNCS},
    **{name: _unary(name, ufunc) for name, ufunc in _UNARY_UFUNCS.items()},
    **{name: _comparison(name) for name in _MIRRORS},
}


def _swapped(operation: Function) -> Function:
    return lambda a, b: operation(b, a)


def _declining(operation: Function) -> Function:
    """The method of a number leaves an object of another class to that object's own method."""
    return lambda a, b: operation(a, b) if is_array(a) or _is_number(b) else NotImplemented


# What stands in for those methods of numbers and arrays, when they are called by name.
NUMBER_METHODS: dict[str, Function] = {
    **{f"__{name}__": _declining(binary.compiled) for name, binary in _BINARY.items()},
    **{f"__r{name}__": _declining(_swapped(binary.compiled)) for name, binary in _BINARY.items()},
    **{f"__i{name}__": _BINARY[name].compiled_in_place for name in _UFUNCS},
    **{f"__{name}__": OPERATORS[name] for name in _UNARY_UFUNCS},
}


class _Comparable:
    """Compares as an object does, by its derived methods, where Python itself makes the call."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _comparing(name: str) -> Function:
    operation = OPERATORS[name]
    return lambda self, other: operation(
        self.value, other.value if type(other) is _Comparable else other
    )


for _name in _MIRRORS:
    setattr(_Comparable, f"__{_name}__", _comparing(_name))


def comparable(value: Any) -> Any:
    """Something that compares as the value does, in a chain of comparisons or a sort."""
    is_flat = type(value) in _FLAT or is_array(value)
    if is_flat or (type(value) is tuple and _FLAT.issuperset(map(type, value))):
        return value
    return _Comparable(value)
