"""Python's operators, given to tracked values."""

import math
import operator
from typing import Any

import numpy as np

from plait.rules.engine import level_of

from ._apply import apply
from ._conversions import check_not_in_solver
from ._elementwise import apply_binary, apply_unary
from ._indexing import assign
from ._record import Function
from ._sparse import is_sparse, product
from ._values import Tracked, TrackedArray, TrackedNumber, plain, resolve

_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute}
_OPERANDS = frozenset(
    {TrackedArray, TrackedNumber, np.ndarray, np.float64, float, int, list, tuple}
)


def _binary(ufunc: np.ufunc, forward: Function) -> Function:
    def method(self: Tracked, other: Any) -> Any:
        if type(other) not in _OPERANDS and not _is_operand(other):
            return NotImplemented  # The other object's class may define the operation.
        return apply_binary(ufunc, forward, self, other)

    return method


def _is_operand(other: Any) -> bool:
    if getattr(other, "__array_ufunc__", True) is None:
        return False
    return isinstance(other, Tracked | int | float | complex | range) or hasattr(other, "shape")


def _reflected(ufunc: np.ufunc, forward: Function) -> Function:
    return lambda self, other: apply_binary(ufunc, forward, other, self)


def _unary(ufunc: np.ufunc, forward: Function) -> Function:
    return lambda self: apply_unary(ufunc, forward, self)


def _in_place(ufunc: np.ufunc, forward: Function) -> Function:
    def update(self: Tracked, other: Any) -> Any:
        array = resolve(self)
        if isinstance(array, Tracked):
            assign(array, apply_binary(ufunc, ufunc, array, other))
        else:
            forward(array, other)
        return self

    return update


def _on_plain_values(f: Function) -> Function:
    def method(*operands: Any) -> Any:
        if level_of(operands[0]):
            check_not_in_solver()
        return f(*map(plain, operands))

    return method


def _matmul(self: Tracked, other: Any) -> Any:
    if type(other) not in _OPERANDS:
        if is_sparse(other):
            return product(self, other)
        if not _is_operand(other):
            return NotImplemented
    return apply(np.matmul, (self, other), {})


def _reflected_matmul(self: Tracked, other: Any) -> Any:
    return product(other, self) if is_sparse(other) else apply(np.matmul, (other, self), {})


def _add_operators() -> None:
    for name, ufunc in _BINARY.items():
        setattr(Tracked, f"__{name}__", _binary(ufunc, getattr(operator, name)))
        setattr(Tracked, f"__r{name}__", _reflected(ufunc, getattr(operator, name)))
        setattr(TrackedArray, f"__i{name}__", _in_place(ufunc, getattr(operator, f"i{name}")))
    for name, unary in _UNARY.items():
        setattr(Tracked, f"__{name}__", _unary(unary, getattr(operator, name)))
    composed: dict[str, Function] = {
        "matmul": _matmul,
        "rmatmul": _reflected_matmul,
        "divmod": lambda self, other: (self // other, self % other),
        "rdivmod": lambda self, other: (other // self, other % self),
    }
    for name, method in composed.items():
        setattr(Tracked, f"__{name}__", method)
    TrackedArray.__imatmul__ = _in_place(np.matmul, operator.imatmul)  # type: ignore[attr-defined]
    constant = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
    constant |= {"bool": bool, "int": int, "str": str, "format": format}
    constant |= {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}
    for name, f in constant.items():
        setattr(Tracked, f"__{name}__", _on_plain_values(f))


_add_operators()
