"""A complex number or array while compiling, and how it is stored and passed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import ONE, ZERO, DType
from .._numpy import indexing, maps, memory
from .._numpy.elementwise import common_dtype, mapped
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Array, Compound, Lazy, Number, Numeric, ScalarType, Shape, number

COMPLEX_DTYPES = frozenset(map(np.dtype, ("complex64", "complex128")))


@dataclass(eq=False)
class Complex(Compound):
    """Two parts of one shape and dtype. It is no `Numeric`, so code for reals declines it."""

    real: Numeric
    imag: Numeric
    description = "a complex value"

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def ndim(self) -> int:
        return self.real.ndim

    @property
    def dtype(self) -> DType:
        return np.promote_types(self.real.dtype, np.complex64)

    def each(self, f: Callable[[Any], Any]) -> Complex:
        return Complex(f(self.real), f(self.imag))

    def in_memory(self) -> Complex:
        """Store lazy parts in one loop, since they have most of their work in common."""
        lazy = [x for x in (self.real, self.imag) if isinstance(x, Lazy) and x.stored is None]
        if len(lazy) == 2 and all(part.is_tracked == code.builder().is_tracking for part in lazy):
            arrays = [memory.allocate(self.shape, part.dtype) for part in lazy]
            fill(Complex(*arrays), self)
            lazy[0].stored, lazy[1].stored = arrays
        return self.each(memory.stored) if Lazy in map(type, self.parts) else self

    @property
    def parts(self) -> tuple[Numeric, Numeric]:
        return self.real, self.imag


def fill(target: Complex, value: Complex, combine: str | None = None, over: Shape = ()) -> None:
    """Store both parts in new arrays, in one loop over the target's shape or a larger one."""
    shape = over or target.shape
    with maps.each(shape):
        items = [maps.element(part, shape) for part in value.parts]
        for array, item in zip(target.parts, items, strict=True):
            code.write(maps.spread(memory.in_memory(array), shape), item, combine)


def is_complex(value: Any) -> bool:
    return isinstance(value, Complex | complex | np.complexfloating)


def lifted(value: Any) -> Complex:
    """Any number or array as a complex one. The imaginary part of a real is one weak zero."""
    if isinstance(value, Complex):
        return value
    if is_complex(value):
        return Complex(number(value.real), number(value.imag))
    return Complex(memory.numeric(value), number(0.0))


def paired(real: Any, imag: Any) -> Complex:
    """Bring two parts to one shape and dtype. A number is Python's only if both its parts are."""
    given = [memory.numeric(real), memory.numeric(imag)]
    dtype = np.promote_types(common_dtype(*given), np.float32)
    z = Complex(*given)
    if z.real.shape != z.imag.shape or {part.dtype for part in given} != {dtype}:
        z = Complex(
            mapped(lambda a, _: code.cast(a, dtype), given, dtype),
            mapped(lambda _, b: code.cast(b, dtype), given, dtype),
        )
    if z.ndim:
        return z
    types = {getattr(part, "scalar_type", ScalarType.NUMPY) for part in given}
    types = types - {ScalarType.PYTHON} or types
    scalar_type = types.pop() if len(types) == 1 else ScalarType.NUMPY
    return z.each(lambda part: Number(number(part).atom, scalar_type))


def put(target: Complex, index: Any, value: Any) -> None:
    """Do ``target[index] = value``."""
    source = lifted(value).in_memory()
    for array, part in zip(target.parts, source.parts, strict=True):
        indexing.put(memory.in_memory(array), index, part)


def interleaved(value: Complex) -> Array:
    """A copy that is laid out as NumPy's is: with a last axis that holds the two parts."""
    require_floats(value.real)
    result = memory.allocate([*value.shape, code.const(2)], value.real.dtype)
    fill(_parts_of(result), value)
    return result


def separated(pairs: Array, scalar_type: ScalarType = ScalarType.NUMPY) -> Complex:
    """The reverse of `interleaved`. Parts that lie apart run on vectors."""
    views = _parts_of(pairs)
    if not views.ndim:
        return views.each(lambda view: memory.strong(number(view), scalar_type))
    result = views.each(lambda view: memory.allocate(view.shape, view.dtype))
    fill(result, views)
    return result


def _parts_of(pairs: Array) -> Complex:
    parts = pairs.permuted([-1, *range(pairs.ndim - 1)])
    return Complex(parts.at(ZERO), parts.at(ONE))


def as_pairs(value: Any) -> Any:
    """When a program is called: a real view of a complex value, as `interleaved` lays it out."""
    array = np.asarray(value)
    return array[..., None].view(array.real.dtype)


def from_pairs(pairs: Any, scalar_type: ScalarType) -> Any:
    """The reverse of `as_pairs`."""
    array = pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0]
    if array.ndim or scalar_type is ScalarType.BOXED:
        return array
    return array.item() if scalar_type is ScalarType.PYTHON else array[()]
