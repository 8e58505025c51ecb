"""Numbers and arrays as they are while compiling: their types known, their contents atoms."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from plait.rules import primitive
from plait.rules.engine import name_of

from ..._ir import (
    BOOL,
    F32,
    F64,
    FALSE,
    INT,
    ONE,
    ZERO,
    Atom,
    DType,
    builder,
    const,
    is_product,
    read,
)
from ..._ir.declined import Declined, NotConstant
from ..._ir.statements import View

F = TypeVar("F", bound=Callable[..., Any])
Shape = tuple[Atom, ...]

LOWERINGS: dict[Any, Callable[..., Any]] = {}
DTYPES = frozenset({F64, F32, BOOL, *map(np.dtype, ("i1", "i2", "i4", "i8", "u1", "u2", "u4"))})


def lowers(*functions: Any) -> Callable[[F], F]:
    """Register how calls of these functions are written in the typed form.

    A string is the dotted name of a function of SciPy, which is not imported until it is used.
    """

    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def lowering_for(f: Any) -> Callable[..., Any] | None:
    found = LOWERINGS.get(f)
    if found is None and isinstance(f, np.ufunc) and f.nout == 1:
        return functools.partial(LOWERINGS[np.ufunc], f)
    return found or LOWERINGS.get(name_of(f))


class Numeric(np.lib.mixins.NDArrayOperatorsMixin):
    """A number or an array. NumPy's functions accept it, so formulas are traced by calling them.

    Attributes:
        is_int: For floats, whether the path taken has integers in their place: see `int_flags`.
    """

    dtype: DType
    shape: Shape
    is_int: Atom = FALSE

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        f = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(f, (), args, kwargs)

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (lowering := lowering_for(f)) is None:
            raise Declined(f"{name_of(f)} is outside the native subset")
        return lowering(*args, **kwargs)

    def __plait_primitive__(self, f: Any, args: Any, kwargs: Any) -> Any:
        lowering = lowering_for(f) or functools.partial(LOWERINGS[primitive], f)
        return lowering(*args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise Declined("a formula converts its argument, and so is not elementwise NumPy")

    def __bool__(self) -> bool:
        raise Declined("a formula branches on its argument, where it should use np.where")


class Computed:
    """Any other value that only the run knows, and which so cannot be a key or a setting."""


class ScalarType(Enum):
    """Python's numbers yield to NumPy's dtypes, and raise where NumPy's give infinity."""

    PYTHON = "python"
    NUMPY = "numpy"
    EITHER = "either"  # Python's or NumPy's, by the path taken.
    BOXED = "boxed"  # An array of rank 0 that is no view, and so needs no memory.
    MAYBE_BOXED = "maybe boxed"  # An array of rank 0 or a number, by the path taken.

    @property
    def may_be_boxed(self) -> bool:
        return self in (ScalarType.BOXED, ScalarType.MAYBE_BOXED)


@dataclass(eq=False)
class Number(Numeric):
    """A scalar. For an input, ``pin`` gives its present value, and ties the rule to it."""

    atom: Atom
    scalar_type: ScalarType = ScalarType.NUMPY
    pin: Callable[[], Any] | None = None
    is_int: Atom = FALSE

    def __post_init__(self) -> None:
        self.dtype, self.shape = self.atom.dtype, ()


@dataclass(eq=False)
class Array(Numeric):
    """Strided memory, of rank 0 for a view such as ``x[..., 0]``.

    Attributes:
        has_c_order: NumPy is sure to lay it out row by row too.
    """

    pointer: Atom
    offset: Atom
    shape: Shape
    strides: Shape
    has_c_order: bool = False
    is_read_only: bool = False
    is_int: Atom = FALSE

    def __post_init__(self) -> None:
        self.dtype = self.pointer.dtype

    @property
    def is_contiguous(self) -> bool:
        axes = [axis for axis, size in enumerate(self.shape) if size is not ONE]
        return all(is_product(self.strides[axis], *self.shape[axis + 1 :]) for axis in axes)

    def viewed(self, shape: Sequence[Atom], strides: Sequence[Atom], shift: Atom = ZERO) -> Array:
        offset = self.offset + shift
        return replace(self, offset=offset, shape=(*shape,), strides=(*strides,), has_c_order=False)

    def permuted(self, axes: Sequence[int]) -> Array:
        return self.viewed([self.shape[at] for at in axes], [self.strides[at] for at in axes])

    def part(self, start: Atom, size: Atom, axis: int = 0) -> Array:
        """A stretch of one axis, unchecked."""
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self.viewed(shape, self.strides, start * self.strides[axis])

    def at(self, *indices: Atom) -> Array:
        """Index the leading axes, unchecked. The result may have rank 0."""
        shift = sum((i * stride for i, stride in zip(indices, self.strides, strict=False)), ZERO)
        result = self.viewed(self.shape[len(indices) :], self.strides[len(indices) :], shift)
        return replace(result, has_c_order=self.has_c_order)

    def element(self, *indices: Atom) -> View:
        return View(self.pointer, self.at(*indices).offset)


class Lazy(Numeric):
    """An elementwise result that is not stored yet, so that whatever uses it shares its loop.

    Attributes:
        compute: Gives one element, from an element of each operand.
        stored: The array that holds it, once there is one.
        key: Stands for it in a table, so that a loop computes it once however often it is used.
    """

    def __init__(
        self, compute: Callable[..., Atom], operands: Sequence[Numeric], shape: Shape, dtype: DType
    ) -> None:
        self.compute, self.operands, self.shape, self.dtype = compute, operands, shape, dtype
        self.stored: Array | None = None
        self.key = object()
        self.is_tracked = builder().is_tracking
        for operand in operands:
            builder().pending.pop(id(operand), None)
        builder().pending[id(self)] = self


class Compound(ABC):
    """A value that is made of several `Numeric` parts."""

    @abstractmethod
    def in_memory(self) -> Compound:
        """The same value, with no lazy part."""


def integer(atom: Atom) -> Any:
    """The Python integer that an atom stands for."""
    return atom.value if atom.value is not None else Number(atom, ScalarType.PYTHON)


def number(value: Any) -> Number:
    """Lift a constant, or read what a view of rank 0 holds now."""
    if isinstance(value, Number):
        return value
    if isinstance(value, Array) and not value.ndim:
        return Number(read(value.element()), is_int=value.is_int)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype in DTYPES:
        return Number(const(value, value.dtype))
    dtype = {bool: BOOL, int: INT, float: F64}.get(type(value))
    if dtype is None or (dtype == INT and abs(value) >= 2**62):
        raise Declined(
            f"{describe(value)} is used where the native tier needs a real number or array"
        )
    return Number(const(value, dtype), ScalarType.PYTHON)


def may_be_boxed(value: Any) -> bool:
    """Tell an array of rank 0 that is held as a number."""
    return isinstance(value, Number) and value.scalar_type.may_be_boxed


def constant(value: Any) -> Any:
    """The value of something that must be known when compiling, such as an axis."""
    if isinstance(value, tuple | list):
        return tuple(map(constant, value))
    if not isinstance(value, Numeric | Computed):
        return value
    if isinstance(value, Number) and value.atom.value is not None:
        return value.atom.value
    if isinstance(value, Number) and value.pin is not None:
        return value.pin()
    raise NotConstant("a computed value is used where the native tier needs a constant")


def dtype_from(given: Any, default: DType) -> DType:
    """Read a ``dtype=`` argument."""
    dtype = default if given is None else np.dtype(constant(given))
    if dtype not in DTYPES:
        raise Declined(f"the dtype {dtype} is outside the native subset")
    return dtype


def describe(value: Any) -> str:
    if isinstance(value, Numeric):
        return "a number" if isinstance(value, Number) else f"an array of rank {value.ndim}"
    if value is None or isinstance(value, int | float | complex):
        return repr(value)
    return getattr(value, "description", None) or f"a {type(value).__name__}"
