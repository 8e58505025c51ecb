"""How each function is written when a complex value is involved. Any other is called back."""

import cmath
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.rules.engine import name_of

from ... import _ir as code
from ..._ir import ONE
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.elementwise import converted, mapped
from .._numpy.indexing import axes_from
from .._numpy.reductions import dropped
from .._numpy.shapes import with_axes
from .._numpy.values import LOWERINGS, Numeric, ScalarType, number
from . import arithmetic
from ._fourier.lowerings import transform_for
from .values import COMPLEX_DTYPES, Complex, fill, is_complex, lifted, paired

Lowering = Callable[..., Any]

_REARRANGING = """
    transpose swapaxes matrix_transpose moveaxis reshape ravel flatten squeeze expand_dims copy
    roll flip diagonal diag tril triu repeat tile take broadcast_to trace cumsum mean item
"""
_AXES_AND_SHAPES = {"axis", "axes", "keepdims", "order", "shift", "k", "offset", "shape"}
_OPERATORS: dict[Any, Lowering] = {
    operator.add: arithmetic.add,
    operator.sub: arithmetic.subtract,
    operator.mul: arithmetic.multiply,
    operator.truediv: arithmetic.divide,
    operator.pow: arithmetic.power,
    operator.neg: arithmetic.negative,
    operator.pos: arithmetic.positive,
    operator.abs: arithmetic.absolute,
    abs: arithmetic.absolute,
}
_UFUNCS = "add subtract multiply divide power negative positive conjugate absolute exp log sin cos"


def is_involved(f: Any, values: Sequence[Any]) -> bool:
    """Tell whether a call has a complex value, or asks for one."""
    if f is complex or transform_for(f):
        return True
    if name_of(f).startswith("scipy.fftpack."):  # Its composites only pass their values on.
        return False
    return any(is_complex(x) or _real_dtype(x) is not None for x in values)


def lowering_for(f: Any, on_reals: Lowering) -> Lowering | None:
    """``on_reals`` calls the same function with real arguments."""
    if f in _BY_REAL:
        return functools.partial(_BY_REAL[f], on_reals)
    return _OWN.get(f) or transform_for(f)


def _array(value: Any) -> Any:
    """Do as `memory.numeric` does, for complex values too."""

    def has_complex(item: Any) -> bool:
        return any(map(has_complex, item)) if isinstance(item, list | tuple) else is_complex(item)

    if isinstance(value, list | tuple) and has_complex(value):
        return _asarray(value)
    return lifted(value) if is_complex(value) else memory.numeric(value)


def _real_dtype(value: Any) -> code.DType | None:
    """The dtype of the parts, if a value names a complex dtype."""
    names = (complex, np.complex64, np.complex128, "complex", "complex64", "complex128")
    is_name = isinstance(value, type | str) and value in names
    if is_name or (isinstance(value, np.dtype) and value in COMPLEX_DTYPES):
        return np.finfo(value).dtype
    return None


def _has_dtype(args: Sequence[Any]) -> bool:
    return any(isinstance(arg, type | np.dtype) for arg in args)


def _by_operator(f: Lowering, *args: Any) -> Any:
    if any(isinstance(arg, list | tuple) for arg in args):
        raise Declined("a list meets a complex value in an operator: make it an array")
    return f(*args)


def _by_numpy(f: Lowering, *args: Any) -> Any:
    """A ufunc gives NumPy's numbers, even for Python's."""
    result = f(*[_array(arg) if isinstance(arg, list | tuple) else arg for arg in args])
    if isinstance(result, Complex):
        return result.each(lambda part: memory.strong(memory.numeric(part)))
    return memory.strong(result)


def _on_each_part(lowering: Lowering, z: Any, /, *args: Any, **kwargs: Any) -> Complex:
    if _has_dtype(args) or not (is_complex(z) and _AXES_AND_SHAPES.issuperset(kwargs)):
        raise Declined("this argument is not compiled for complex values")
    return lifted(z).in_memory().each(lambda part: lowering(part, *args, **kwargs))


def _part(value: Any, at: int) -> Any:
    """The real or the imaginary part of nested lists."""
    if isinstance(value, list | tuple):
        return [_part(item, at) for item in value]
    if is_complex(value):
        return lifted(value).parts[at]
    real = memory.stored(memory.numeric(value))
    return _zeros_like(real) if at else real


def _zeros_like(value: Numeric) -> Numeric:
    zeros = mapped(lambda x: code.const(0, x.dtype), [value], value.dtype)
    return memory.strong(zeros, getattr(value, "scalar_type", ScalarType.NUMPY))


def _with_real_dtypes(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
    def real(arg: Any) -> Any:
        if (dtype := _real_dtype(arg)) is None and _has_dtype([arg]):
            raise Declined("a complex value is converted to a real dtype")
        return arg if dtype is None else dtype

    return [*map(real, args)], {name: real(arg) for name, arg in kwargs.items()}


def _from_parts(lowering: Lowering, source: Any, /, *args: Any, **kwargs: Any) -> Complex:
    """For a function that copies numbers from its first argument, which may be nested lists."""
    rest, named = _with_real_dtypes(args, kwargs)
    return Complex(*[lowering(_part(source, at), *rest, **named) for at in (0, 1)])


def _asarray(a: Any, dtype: Any = None) -> Complex:
    wanted = a.real.dtype if isinstance(a, Complex) and dtype is None else _real_dtype(dtype)
    if isinstance(a, Complex) and wanted is not None and wanted == a.real.dtype:
        return a.each(LOWERINGS[np.asarray])
    return _from_parts(LOWERINGS[np.array], a, dtype)


def _astype(a: Any, /, dtype: Any) -> Complex:
    return _from_parts(LOWERINGS[np.astype], a, dtype)


def _made(lowering: Lowering, first: Any, /, *args: Any, **kwargs: Any) -> Complex:
    """For a function that makes real numbers, in a complex dtype."""
    rest, named = _with_real_dtypes(args, kwargs)
    real = lowering(first.real if isinstance(first, Complex) else first, *rest, **named)
    return Complex(real, LOWERINGS[np.zeros_like](real))


def _where(condition: Any, x: Any, y: Any, /) -> Complex:
    mask, pairs = (
        memory.stored(memory.numeric(condition)),
        zip(*[lifted(v).parts for v in (x, y)], strict=True),
    )
    return paired(*[LOWERINGS[np.where](mask, a, b) for a, b in pairs])


def _sum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Complex:
    z: Complex = _array(a)
    if not z.ndim:
        return z.each(memory.strong)
    axes = axes_from(axis, z.ndim)
    shape = [ONE if at in axes else size for at, size in enumerate(z.shape)]
    result = z.each(lambda part: memory.allocate(shape, part.dtype))
    fill(result, lifted(0j))
    fill(result, z, "add", z.shape)
    return result.each(lambda part: dropped(part, axes, keepdims))


def _product(f: Any, a: Any, b: Any, /) -> Complex:
    """A product with a vector is one loop over both parts. Any other is four real products."""
    a, b = _array(a), _array(b)
    if f in (np.matmul, np.dot) and a.ndim and b.ndim == 1:
        code.check_equal(a.shape[-1], b.shape[0])
        return _sum(arithmetic.multiply(a, b), -1)
    return arithmetic.bilinear(LOWERINGS[f], *map(memory.stored, (a, b)))


def _vdot(a: Any, b: Any, /) -> Complex:
    if a.ndim != 1 or b.ndim != 1:
        raise Declined("np.vdot is compiled for complex vectors only")
    return _product(np.dot, arithmetic.conjugate(a) if is_complex(a) else a, b)


def _outer(a: Any, b: Any) -> Complex:
    if a.ndim != 1 or b.ndim != 1:
        raise Declined("np.outer is compiled for complex vectors only")

    def column(vector: Numeric) -> Numeric:
        return with_axes(memory.in_memory(vector), [1])

    return arithmetic.multiply(memory.stored(a).each(column) if is_complex(a) else column(a), b)


def _complex(real: Any = 0.0, imag: Any = None, /) -> Complex:
    parts = lifted(real).parts if imag is None else (real, imag)
    wide = [converted(number(part), code.F64) for part in parts]
    return Complex(*[memory.strong(part, ScalarType.PYTHON) for part in wide])


def _cmath_exp(z: Any, /) -> Complex:
    result = arithmetic.exp(_complex(z))
    code.check(number(np.isfinite(result.real) & np.isfinite(result.imag)).atom)
    return _complex(result)


def _of_real_part(lowering: Lowering, z: Any, /, *args: Any) -> Any:
    return lowering(lifted(z).real if is_complex(z) else _part(z, 0), *args)


def _named(names: str, lowering: Lowering) -> dict[Any, Lowering]:
    """For the functions of NumPy, and the methods of its arrays, that have these names."""
    owners = [(owner, name) for name in names.split() for owner in (np, np.ndarray)]
    return {getattr(*pair): lowering for pair in owners if hasattr(*pair)}


# Each of these is given the function's lowering for reals first.
_BY_REAL: dict[Any, Lowering] = {
    **_named(_REARRANGING, _on_each_part),
    **_named("array concatenate stack hstack vstack", _from_parts),
    **_named("zeros ones empty eye identity zeros_like ones_like empty_like", _made),
    **dict.fromkeys((np.shape, np.ndim, np.size, len), _of_real_part),
}
_OWN: dict[Any, Lowering] = {
    **{f: functools.partial(_by_operator, lowering) for f, lowering in _OPERATORS.items()},
    **{
        getattr(np, name): functools.partial(_by_numpy, getattr(arithmetic, name))
        for name in _UFUNCS.split()
    },
    **dict.fromkeys((np.ndarray.conj, np.ndarray.conjugate), arithmetic.conjugate),
    **_named("asarray asanyarray", _asarray),
    **_named("astype", _astype),
    **_named("sum", _sum),
    **_named("dot", functools.partial(_product, np.dot)),
    **dict.fromkeys((np.matmul, operator.matmul), functools.partial(_product, np.matmul)),
    np.vdot: _vdot,
    np.outer: _outer,
    np.where: _where,
    np.angle: lambda z: arithmetic.angle(_array(z)),
    np.real: lambda val: _array(val).real,
    np.imag: lambda val: _array(val).imag,
    np.iscomplexobj: lambda x: True,
    complex: _complex,
    cmath.exp: _cmath_exp,
}
