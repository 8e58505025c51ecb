"""The functions of `numpy.fft` and `scipy.fft`: reading their arguments, and each axis in turn."""

import functools
import re
from collections.abc import Callable
from typing import Any

from plait.rules.engine import name_of

from .... import _ir as code
from ...._ir import F32, F64, ONE, ZERO, Atom
from ...._ir.declined import Declined
from ..._numpy import maps, memory
from ..._numpy.elementwise import converted
from ..._numpy.indexing import axes_from
from ..._numpy.ints_as_floats import require_floats
from ..._numpy.shapes import roll
from ..._numpy.values import Array, Number, Numeric, constant, number
from ..values import Complex
from .cosines import cosine_transform
from .operation import dft

_NAME = re.compile(r"(numpy|scipy)\.fft\.(i?)(fft|rfft|hfft|dct|dst)(|2|n|shift)")
_Value = Complex | Numeric


def transform_for(f: Any) -> Callable[..., Any] | None:
    """Give the lowering of a function, if it is one of these."""
    if not (found := _NAME.fullmatch(name_of(f))):
        return None
    library, prefix, kind, suffix = found.groups()
    if suffix == "shift":
        return functools.partial(_shifted, -1 if prefix else 1)
    if "fft" not in kind:
        return functools.partial(_cosines if suffix else _cosines_along, kind, bool(prefix))
    check = _check_numpys if library == "numpy" else _check_scipys
    lowering = {"": _fourier_along, "2": _fourier_of_a_plane, "n": _fourier}[suffix]
    return functools.partial(lowering, kind, bool(prefix), check)


def _check_numpys(out: None = None) -> None:
    if out is not None:
        raise Declined("a transform is not compiled with out=")


def _check_scipys(overwrite_x: Any = False, workers: Any = None) -> None:
    if workers is not None:
        count = memory.size_from(workers)
        code.check((count > 0) | count.equals(-1))


def _operand(x: Any) -> _Value:
    value = x if isinstance(x, Complex) else memory.numeric(x)
    if isinstance(value, Complex):
        return value
    if value.dtype == F32:
        require_floats(value)
    return value if value.dtype in (F32, F64) else converted(value, F64)


def _as_sizes(n: Any) -> tuple[Any] | None:
    if n is None:
        return None
    code.check(memory.size_from(n) > 0)
    return (n,)


def _lengths(x: _Value, s: Any, axes: Any) -> dict[int, Atom]:
    """The length that is asked for along each axis."""
    sizes = s if s is None or isinstance(s, tuple | list) else (s,)
    if axes is None and sizes is not None:
        axes = tuple(range(-len(sizes), 0))
    lengths = {axis: x.shape[axis] for axis in axes_from(axes, x.ndim)}
    if not lengths:
        raise Declined("no axis is transformed")
    if sizes is not None:
        for axis, size in zip(lengths, map(memory.size_from, sizes), strict=True):
            lengths[axis] = code.select(size < 0, lengths[axis], size)
            code.check(size >= -1)
    for axis, length in lengths.items():
        code.check((length > 0) & (x.shape[axis] > 0))
    return lengths


def _scale(norm: Any, is_inverse: bool, period: Atom) -> Atom:
    if constant(norm) not in (None, "backward", "ortho", "forward"):
        raise Declined(f"{norm!r} is not a normalisation")
    if norm == "ortho":
        return 1 / code.op("sqrt", code.cast(period, F64))
    return 1 / code.cast(period, F64) if is_inverse != (norm == "forward") else code.const(1, F64)


def _fourier_along(
    kind: str,
    is_inverse: bool,
    check: Any,
    x: Any,
    /,
    n: Any = None,
    axis: Any = -1,
    *others: Any,
    **options: Any,
) -> _Value:
    return _fourier(kind, is_inverse, check, x, _as_sizes(n), (axis,), *others, **options)


def _fourier_of_a_plane(
    kind: str,
    is_inverse: bool,
    check: Any,
    x: Any,
    /,
    s: Any = None,
    axes: Any = (-2, -1),
    *others: Any,
    **options: Any,
) -> _Value:
    return _fourier(kind, is_inverse, check, x, s, axes, *others, **options)


def _fourier(
    kind: str,
    is_inverse: bool,
    check: Any,
    x: Any,
    /,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    *others: Any,
    **options: Any,
) -> _Value:
    check(*others, **options)
    value = _operand(x)
    lengths = _lengths(value, s, axes)
    last = [*lengths][-1]
    is_from_half = kind != "fft" and is_inverse == (kind == "rfft")
    is_to_half = kind != "fft" and not is_from_half
    if is_to_half and isinstance(value, Complex):
        raise Declined("a transform of real values is given complex ones")
    if is_from_half and s is None:
        lengths[last] = 2 * (lengths[last] - 1)
        code.check(lengths[last] > 0)
    for axis, length in lengths.items() if is_from_half else reversed(lengths.items()):
        scale, parts = _scale(norm, is_inverse, length), _parts_of(value)
        if is_from_half and axis == last:
            return _from_half(parts, axis, length, scale, is_inverse)
        given = parts if is_to_half and axis == last else [*parts, None][:2]
        real, imag = dft(given, axis, length, scale, is_inverse=is_inverse)
        if len(parts) == 1:  # Rounding must not decide whether a phase is pi or -pi.
            _at_real_terms(imag, axis, length, lambda _: number(0))
        value = Complex(real, imag)
    return value


def _parts_of(x: _Value) -> list[Array]:
    return [*map(memory.in_memory, x.in_memory().parts if isinstance(x, Complex) else [x])]


def _from_half(x: list[Array], axis: int, length: Atom, scale: Atom, is_inverse: bool) -> Array:
    """A term and its missing conjugate add up to twice the real part of one."""
    count = code.op("minimum", x[0].shape[axis], length // 2 + 1)
    half = [memory.copied(part.part(ZERO, count, axis)) for part in x]
    for part, change in zip(half, (lambda term: term * 0.5, lambda _: number(0)), strict=False):
        _at_real_terms(part, axis, length, change)
    given = [*half, None][:2]
    return dft(given, axis, length, 2 * scale, is_inverse=is_inverse, is_to_real=True)[0]


def _at_real_terms(part: Array, axis: int, length: Atom, new: Callable[[Array], Numeric]) -> None:
    """Change the terms that are their own conjugates in the spectrum of real values."""
    middle = length // 2
    has_middle = (length & 1).equals(0) & (middle < part.shape[axis])
    with code.repeat(code.select(has_middle, 2, 1)) as at:
        term = part.part(at * middle, ONE, axis)
        maps.fill(term, new(term), overwrites=True)


def _cosines_along(
    kind: str,
    is_inverse: bool,
    x: Any,
    /,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    *others: Any,
    **options: Any,
) -> _Value:
    return _cosines(kind, is_inverse, x, type, _as_sizes(n), (axis,), *others, **options)


def _cosines(
    kind: str,
    is_inverse: bool,
    x: Any,
    /,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> _Value:
    _check_scipys(overwrite_x, workers)
    if (variant := constant(type)) not in (1, 2, 3, 4):
        raise Declined(f"there is no transform of type {variant}")
    variant = {2: 3, 3: 2}.get(variant, variant) if is_inverse else variant
    is_orthogonal = norm == "ortho" if orthogonalize is None else bool(constant(orthogonalize))
    scale = functools.partial(_scale, norm, is_inverse)
    value = _operand(x)
    if isinstance(value, Complex) and orthogonalize is not None:
        raise Declined("orthogonalize= is compiled for real values")
    parts = _parts_of(value)
    for axis, length in _lengths(value, s, axes).items():
        parts = [
            cosine_transform(kind, variant, part, axis, length, scale, is_orthogonal=is_orthogonal)
            for part in parts
        ]
    return Complex(*parts) if len(parts) == 2 else parts[0]


def _shifted(sign: int, x: Any, axes: Any = None) -> _Value:
    if isinstance(x, Complex):
        return x.in_memory().each(lambda part: _shifted(sign, part, axes))
    value = memory.numeric(x)
    if not (chosen := axes_from(axes, value.ndim)):
        raise Declined("no axis is shifted")
    for axis in chosen:
        value = roll(value, Number(sign * (value.shape[axis] // 2)), axis)
    return value
