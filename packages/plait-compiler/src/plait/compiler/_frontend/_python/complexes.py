"""Python's operations on complex values."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import rules

from ... import _ir as code
from ..._ir.declined import Declined
from .._complex import lowerings
from .._complex.values import Complex, is_complex, lifted, put
from .._numpy import indexing, memory
from .._numpy.elementwise import builtin_rule
from .._numpy.values import Array, may_be_boxed
from .library import checked
from .objects import Bound, new_list, plain
from .reporting import Reporting

_ATTRIBUTES = {"shape": np.shape, "ndim": np.ndim, "size": np.size, "T": np.transpose}
_ATTRIBUTES |= {"mT": np.matrix_transpose, "real": np.real, "imag": np.imag}


class Complexes(Reporting):
    """Takes each operation that has a complex value, and leaves the rest to its bases."""

    def attribute(self, value: Any, name: str) -> Any:
        if not is_complex(value):
            return super().attribute(value, name)
        if name in _ATTRIBUTES:
            return self.call(_ATTRIBUTES[name], [value], {})
        if name == "dtype":
            return lifted(value).dtype
        if not callable(method := getattr(np.ndarray, name, None)):
            raise Declined(f"the attribute `{name}` of a complex value is not compiled")
        return Bound(method, (value,))

    def subscript(self, value: Any, index: Any) -> Any:
        if not isinstance(value, Complex):
            return super().subscript(value, index)
        builtin_rule(operator.getitem)
        return value.in_memory().each(lambda part: indexing.get(part, plain(index)))

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if not (isinstance(owner, Complex) and isinstance(owner.real, Array)):
            return super().set_item(owner, index, value)
        is_nested = isinstance(given := plain(value), list | tuple)
        return put(owner, plain(index), self.call(np.array, [value], {}) if is_nested else given)

    def in_place(self, f: Callable[..., Any], old: Any, operand: Any) -> Any:
        if not isinstance(old, Complex):
            return super().in_place(f, old, operand)
        if may_be_boxed(old.real) or f is operator.matmul:
            raise Declined("this change to a complex array in place is outside the native subset")
        new = self.operate(f, old, operand)
        if not isinstance(old.real, Array):
            return new
        if new.ndim > old.ndim:
            raise Declined("the result does not have the rank of the array that it is written to")
        put(old, ..., new)
        return old

    def call_library(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if f is rules.stop_gradient or not lowerings.is_involved(
            f, _leaves([*args, *kwargs.values()])
        ):
            return super().call_library(f, args, kwargs)
        rule, call = rules.rule_for(f), (f, code.builder().line)
        if rule is not None and not rule.is_builtin and not hasattr(np, f.__name__):
            return super().call_library(f, args, kwargs)
        lowering = lowerings.lowering_for(f, functools.partial(self._on_reals, f))
        if lowering is None or call in self._callbacks.calls:
            return self.call_back(f, args, kwargs)
        try:
            builtin_rule(f)
            named = {name: plain(value) for name, value in kwargs.items()}
            return checked(f, lowering, plain(tuple(args)), named)
        except Declined as declined:
            declined.call = call
            raise

    def _on_reals(self, f: Any, /, *args: Any, **kwargs: Any) -> Any:
        return memory.stored(super().call_library(f, [*map(_as_python, args)], kwargs))


def _leaves(values: Sequence[Any]) -> list[Any]:
    """All that some arguments hold in tuples and lists."""
    found = []
    for value in values:
        is_list = getattr(value, "cls", None) is list
        parts = [*value.items.values()] if is_list else value
        found += _leaves(parts) if is_list or isinstance(value, tuple) else [value]
    return found


def _as_python(value: Any) -> Any:
    return new_list([*map(_as_python, value)]) if isinstance(value, list) else value
