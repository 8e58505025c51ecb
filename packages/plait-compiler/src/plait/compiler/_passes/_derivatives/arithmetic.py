"""The linear operations on tangents and cotangents. Each is linked, so that it has derivatives."""

from ... import _ir as code
from ..._ir import Atom, DType
from ..._ir.declined import Declined
from ..._ir.statements import Assign, Formula, Link


def scaled(derivative: Atom, link: Link, result: Atom, *, is_kept: bool = False) -> Atom | None:
    """Multiply by the slope of a result in one source. Give None where that is always zero.

    Args:
        is_kept: The product is a tangent that will be computed, and not transposed.
    """
    slope = link.slope
    if isinstance(slope, Declined):
        raise slope
    if isinstance(slope, Formula):
        slope = slope.write(*slope.operands, result)
    if slope.value in (0, 1):
        return derivative if slope.value else None
    # In `pull` a zero derivative beats an infinite slope, and in `gate` a zero slope wins.
    # In `push` both do, since a zero slope makes the zero cotangent that reverse mode would meet.
    # So they do if the slope is an earlier derivative, which has beaten an infinity itself.
    either_wins = is_kept or slope.is_derivative
    name = "multiply" if slope.value is not None else "push" if either_wins else "pull"
    name = "gate" if link.is_gate else name
    links = [Link(derivative, slope, link.is_gate)]
    links += [Link(slope, derivative)] if slope.is_float and slope.value is None else []
    return _written(name, (slope, derivative), derivative.dtype, links)


def added(a: Atom | None, b: Atom | None) -> Atom | None:
    if a is None or b is None:
        return b if a is None else a
    return _written("add", (a, b), a.dtype, [Link(x, code.const(1, a.dtype)) for x in (a, b)])


def converted(derivative: Atom, dtype: DType) -> Atom:
    if derivative.dtype == dtype:
        return derivative
    return _written("cast", (derivative,), dtype, [Link(derivative, code.const(1, dtype))])


def _written(name: str, args: tuple[Atom, ...], dtype: DType, links: list[Link]) -> Atom:
    target = Atom(dtype).derivative()
    code.emit(Assign(target, name, args, tuple(x for x in links if x.source.value is None)))
    return target
