"""Elementwise rules: one formula for each partial derivative."""

import cmath
import dis
import functools
from collections.abc import Sequence
from math import isfinite
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from plait import devices
from plait.functors.origins import is_plaits

from ._errors import NoRuleError, name_of, user_line
from ._inspection import inspection
from ._keywords import SEQUENCES
from ._rule import CALL_WITH_ARRAYS, Bound, Rule
from ._types import Array, Function, Pullback

Formula = Function | float | None

_REAL_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.bool_})
_PYTHON_REALS = (float, int)
_POWERS = (np.power, np.float_power)  # A negative base needs its complex logarithm.
_REAL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_SHORT = 4096  # Up to here a dot product is the quickest test for infinities, and wakes no threads.


class Partial:
    """The derivative of an elementwise function in one argument.

    Attributes:
        formula: A function of ``(*arguments, result)``, a constant, or None if it is not known.
        is_one: The cotangent passes through unchanged, as in a sum.
        is_gate: Where the formula is zero the cotangent is too, as on the unused side of np.where.
    """

    __slots__ = ("_function", "_position", "_widens", "formula", "is_gate", "is_one")

    def __init__(self, function: Function, position: int, formula: Formula, arity: int) -> None:
        self.formula = formula
        self.is_one = not callable(formula) and formula == 1
        self.is_gate = hasattr(formula, "__plait_gate__")
        self._function, self._position = function, position
        # A ufunc widens its operands to one type, and a formula that sees them apart must too.
        is_mixed = isinstance(function, np.ufunc) and arity > 1
        self._widens = is_mixed and function is not np.multiply and not self.is_gate

    def check_known(self) -> None:
        """Raise if the derivative is not known. Engines call this for an active argument."""
        if self.formula is None:
            raise NoRuleError(
                f"{name_of(self._function)} has no derivative rule for argument {self._position}, "
                f"and {user_line()} passes it a value that needs a gradient. Give it one with "
                "plait.rules.scalar_rule, or wrap the value in stop_gradient."
            )

    def pull(self, dy: Array, values: Sequence[Any]) -> Array:
        """The argument's cotangent, before broadcast axes are summed."""
        formula = self.formula
        if not callable(formula):
            if self.is_one:
                return dy
            self.check_known()
            return None if formula == 0 else dy * formula
        if self._widens and (dtype := getattr(dy, "dtype", None)) is not None:
            for value in values:
                if (
                    value is not None
                    and getattr(value, "dtype", None) is not dtype
                    and (type(value) not in _PYTHON_REALS or dtype.kind == "c")
                ):
                    values = [self._widened(value, dtype) for value in values]
                    break
        try:
            derivative = formula(*values)
        except ArithmeticError:  # Python floats raise where NumPy's give infinity.
            derivative = formula(*[np.float64(v) if type(v) in (float, int) else v for v in values])
        if self.is_gate:
            if not _is_known_finite(devices.unwrap(dy)):
                dy = np.where(derivative == 0, 0, dy)
            return dy * derivative
        cls = type(derivative)
        if cls in _REAL_NUMBERS:
            if isfinite(derivative):
                return dy * derivative
        elif cls is ndarray and _is_short_and_finite(derivative):
            return dy * derivative
        return masked_product(dy, derivative)

    def push(self, tangents: Sequence[Array], values: Sequence[Any], dtype: Any) -> list[Array]:
        """From tangents of the argument to their parts in those of a result that has this dtype.

        A zero beats infinity and NaN from either side, as it does somewhere in a backward pass.
        """
        if self.is_one:
            return [*tangents]
        slope = self.pull(dtype.type(1), values)
        if slope is None:
            return [None] * len(tangents)
        slope = np.conjugate(slope) if np.iscomplexobj(slope) else slope
        return [None if dx is None else _product_of_either(dx, slope) for dx in tangents]

    def _widened(self, operand: Any, dtype: np.dtype[Any]) -> Any:
        """Give an operand the result's range and precision: the log of a uint8 is a float16."""
        if dtype.kind == "c" and self._function not in _POWERS:  # An order must stay real.
            dtype = np.finfo(dtype).dtype
        if not hasattr(operand, "dtype"):
            return operand + 0j if operand is not None and dtype.kind == "c" else operand
        is_count = operand.dtype.kind in "biu" and dtype.kind != "c"
        wide = np.dtype(np.int64) if is_count else np.promote_types(operand.dtype, dtype)
        return operand if operand.dtype == wide else operand.astype(wide)


def gate(share: Function) -> Function:
    """Mark a formula as an argument's share in a choice: zero stops even an infinite cotangent."""
    share.__plait_gate__ = True  # type: ignore[attr-defined]
    return share


def masked_product(dy: Array, derivative: Array) -> Array:
    """Give ``dy * conj(derivative)``, in which a zero cotangent beats infinity and NaN."""
    plain = devices.unwrap(derivative)
    kind = plain.dtype.kind if hasattr(plain, "dtype") else np.result_type(plain).kind
    if kind == "c":
        derivative = np.conjugate(derivative)
    if kind in "fc" and not _is_known_finite(plain):
        derivative = np.where((dy == 0) & ~np.isfinite(derivative), 0, derivative)
    return dy * derivative


def _product_of_either(a: Array, b: Array) -> Array:
    product = a * b
    if _is_known_finite(devices.unwrap(product)):
        return product
    is_zero = ((a == 0) & ~np.isfinite(b)) | ((b == 0) & ~np.isfinite(a))
    return np.where(is_zero, 0, a) * np.where(is_zero, 0, b)


@inspection
def _is_short_and_finite(x: Array) -> bool:
    if x.size > _SHORT or x.dtype not in _REAL_DTYPES:
        return False
    flat = x if x.ndim == 1 else x.ravel()
    return isfinite(flat.dot(flat))


@inspection
def _is_known_finite(x: Array) -> bool:
    """Look only on the host: asking a device would wait for it, which costs more than masking."""
    if type(x) is not np.ndarray:
        return isinstance(x, float | complex | np.inexact) and cmath.isfinite(x)
    return bool(np.isfinite(x).all())


class ScalarRule(Rule):
    """The rule of an elementwise function.

    Attributes:
        partials: One `Partial` for each argument.
        is_total: It is a compiled function whose every partial derivative is known.
    """

    def __init__(self, function: Function, formulas: Sequence[Formula], module: str) -> None:
        super().__init__(function, function)
        self.is_builtin = is_plaits(module) and all(
            is_plaits(formula.__module__) for formula in formulas if type(formula) is FunctionType
        )
        self.partials = tuple(
            Partial(function, at, formula, len(formulas)) for at, formula in enumerate(formulas)
        )
        is_compiled = type(function) in (np.ufunc, BuiltinFunctionType)
        self.is_total = is_compiled and all(f is not None for f in formulas)

    @functools.cached_property
    def reads(self) -> list[tuple[bool, ...]]:
        """Which of ``(*arguments, result)`` must be kept, for each bit mask of active arguments."""
        count = len(self.partials)
        reads = [_reads_of(partial.formula, count) for partial in self.partials]
        return [
            tuple(
                any(mask >> at & 1 and kept in reads[at] for at in range(count))
                for kept in range(count + 1)
            )
            for mask in range(1 << count)
        ]

    def __call__(self, *args: Any) -> tuple[Array, Pullback]:
        value = self.function(*args)
        return value, self.pullback(args, value)

    def pullback(self, args: Sequence[Any], value: Array) -> Pullback:
        """The pullback of a call whose value is known already."""
        values = (*args, value)
        return lambda dy: tuple([_deferred(partial, dy, values) for partial in self.partials])

    def _cotangent_count(self, given: int) -> int:
        return len(self.partials)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        if kwargs and not isinstance(self.function, np.ufunc):
            try:
                args, kwargs = self._signature.bind(args, kwargs)
            except (TypeError, ValueError) as error:
                raise self._refusal(str(error)) from None
        if kwargs or len(args) != len(self.partials):
            raise self._refusal(f"it takes exactly {len(self.partials)} arguments")
        if lists := [at for at, arg in enumerate(args) if type(arg) in SEQUENCES]:
            return CALL_WITH_ARRAYS, (self, lists, args, kwargs), {}
        return self, args, kwargs

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.function(*args)


def _reads_of(formula: Formula, arity: int) -> tuple[int, ...]:
    """The positions in ``(*arguments, result)`` that a formula uses, and so must be kept."""
    if not callable(formula):
        return ()
    everything = tuple(range(arity + 1))
    if type(formula) is not FunctionType or formula.__code__.co_argcount != len(everything):
        return everything
    used: set[Any] = set(formula.__code__.co_cellvars)
    for op in dis.get_instructions(formula):
        if "FAST" in op.opname:
            used.update(op.argval if isinstance(op.argval, tuple) else [op.argval])
    return tuple(at for at in everything if formula.__code__.co_varnames[at] in used)


def _deferred(partial: Partial, dy: Array, values: tuple[Any, ...]) -> Function:
    return lambda: partial.pull(dy, values)
