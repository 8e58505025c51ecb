"""Elementwise functions: NumPy's promotion and broadcasting, and slopes from the rules."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait import rules
from plait.rules.engine import NonDifferentiable, ScalarRule, name_of

from ... import _ir as code
from ..._ir import BOOL, ONE, Atom, DType, builder
from ..._ir.declined import Declined
from ..._ir.statements import Formula, Link
from . import maps, memory
from .ints_as_floats import require_floats
from .primitives import primitive_for
from .values import LOWERINGS, Array, Lazy, Number, Numeric, ScalarType, dtype_from, lowers, number

_BOOLEAN_FORMS = {
    np.add: np.bitwise_or,
    np.maximum: np.bitwise_or,
    np.multiply: np.bitwise_and,
    np.minimum: np.bitwise_and,
    np.absolute: np.positive,
}
# The slopes of these on real numbers. Only complex numbers need their full rules.
_ON_REALS = {np.sign: 0, np.conjugate: 1}


def mapped(compute: Callable[..., Atom], operands: Sequence[Numeric], dtype: DType) -> Numeric:
    """Apply a function of elements: at once to numbers, and lazily to arrays."""
    shape = maps.broadcast_shape(*[operand.shape for operand in operands])
    if not shape:
        return Number(compute(*[maps.element(operand, ()) for operand in operands]))
    extent = sum(size is not ONE for size in shape)
    # What is broadcast is stored first, or it would be computed again for each copy.
    operands = [
        memory.stored(operand) if sum(s is not ONE for s in operand.shape) < extent else operand
        for operand in operands
    ]
    return Lazy(compute, operands, shape, dtype)


def converted(value: Numeric, dtype: DType) -> Numeric:
    if value.dtype == dtype:
        return value
    return mapped(lambda x: code.cast(x, dtype), [value], dtype)


def _promoted(operands: Sequence[Numeric], dtypes: Sequence[DType]) -> list[Numeric]:
    return [
        converted(memory.fitted(x, (), dtype) if _is_weak(x) else x, dtype_from(dtype, dtype))
        for x, dtype in zip(operands, dtypes, strict=True)
    ]


def _is_weak(value: Numeric) -> bool:
    return (
        isinstance(value, Number) and value.scalar_type is ScalarType.PYTHON and value.dtype != BOOL
    )


def common_dtype(*operands: Numeric) -> DType:
    return np.result_type(*[x.dtype.type(0).item() if _is_weak(x) else x.dtype for x in operands])


@lowers(np.ufunc)
def call(ufunc: Any, *args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Numeric:
    """Call a ufunc with its keywords."""
    if dtype is not None:
        args = _promoted_to(ufunc, args, dtype_from(dtype, BOOL))
    if where is True:
        return apply(ufunc, *args, out=out)
    target, mask = memory.stored(out), memory.numeric(where)
    result = apply(ufunc, *args)
    if not isinstance(target, Array) or (mask.dtype, result.dtype) != (BOOL, target.dtype):
        raise Declined("`where` is compiled for a mask, with an `out` of the result's own dtype")
    return into(target, LOWERINGS[np.where](mask, result, target))


def _promoted_to(ufunc: Any, args: Sequence[Any], dtype: DType) -> tuple[Numeric, ...]:
    if dtype.kind != "f" or f"{dtype.char * len(args)}->{dtype.char}" not in ufunc.types:
        raise Declined(f"{name_of(ufunc)} is not compiled with dtype={dtype}")
    return tuple(converted(memory.numeric(arg), dtype) for arg in args)


def apply(ufunc: Any, *args: Any, out: Any = None) -> Numeric:
    """Call a ufunc."""
    if len(args) > ufunc.nin:
        *given, out = args
        args = tuple(given)
    operands = [memory.numeric(arg) for arg in args]
    is_mixed = not all(map(_is_weak, operands))
    types = [
        type(x.dtype.type(0).item()) if is_mixed and _is_weak(x) else x.dtype for x in operands
    ]
    try:
        *dtypes, result_dtype = ufunc.resolve_dtypes((*types, None))
    except (TypeError, ValueError) as error:
        raise Declined(str(error).rstrip(".")) from None
    if dtypes[0].kind != "f" and ufunc is np.reciprocal:
        raise Declined("the reciprocal of integers is outside the native subset")
    if ufunc is np.reciprocal:
        require_floats(operands[0])
    form = _BOOLEAN_FORMS.get(ufunc, ufunc) if dtypes[0] == BOOL else ufunc
    primitive, line, caller = primitive_for(form), builder().line, builder().traced
    rule = builtin_rule(ufunc) if builder().is_tracking else None

    def compute(*atoms: Atom) -> Atom:
        return with_links(primitive(*atoms), ufunc, rule, atoms, line, caller)

    result = mapped(compute, _promoted(operands, dtypes), result_dtype)
    return result if out is None else into(out, result)


def builtin_rule(f: Any) -> Any:
    """The rule for a function that this tier lowers itself, unless a user has replaced it."""
    rule = rules.rule_for(f)
    if rule is not None and not rule.is_builtin:
        raise Declined(f"the rule for {name_of(f)} has been replaced")
    return rule


@lowers(rules.primitive)
def in_a_formula(f: Any, *args: Any) -> Numeric:
    """Call an elementwise primitive that one of plait's formulas uses."""
    if f is rules.stop_gradient:
        return mapped(lambda x: code.op("copy", x), args, args[0].dtype)
    with code.untracked():
        value = memory.numeric(f.__plait_body__(*args))
    rule, line, caller = builtin_rule(f), builder().line, builder().traced
    return mapped(
        lambda y, *atoms: with_links(y, f, rule, atoms, line, caller),
        [value, *map(memory.numeric, args)],
        value.dtype,
    )


def with_links(
    value: Atom, f: Any, rule: Any, atoms: Sequence[Atom], line: str, caller: Any = None
) -> Atom:
    """Give the value of a function the slopes of its rule.

    If one cannot be compiled, the function is called back, or else the ``caller`` that is given.
    """
    if not (value.is_float and builder().is_tracking) or isinstance(rule, NonDifferentiable):
        return value
    if all(atom.value is not None for atom in atoms):
        return value
    if any(value is atom for atom in atoms):  # The slopes below must be the only ones.
        value = code.op("copy", value)
    links = []
    for at, atom in enumerate(atoms):
        partial = rule.partials[at] if isinstance(rule, ScalarRule) else None
        formula = _ON_REALS.get(f) if partial is None else partial.formula
        if callable(formula) or formula is None:
            write = functools.partial(_slope, f, formula, at, (caller or f, line))
            slope: Any = Formula(write, tuple(atoms))
        else:
            slope = code.const(formula, value.dtype)
        links.append(Link(atom, slope, partial is not None and partial.is_gate))
    return code.linked(value, links)


def _slope(f: Any, formula: Any, at: int, call: tuple[Any, str], *atoms: Atom) -> Atom:
    """Trace a formula. This happens only for an argument that needs a gradient."""
    declined = Declined(f"{name_of(f)} has no formula for its derivative in argument {at}", call[1])
    if formula is not None:
        # A whole constant may be a setting, such as the order of a derivative.
        args = [Number(x) if x.is_float or x.value is None else x.value for x in atoms]
        try:
            return code.cast(number(formula(*args)).atom, atoms[-1].dtype)
        except (Declined, TypeError, AttributeError) as error:
            declined.reason = f"the derivative of {name_of(f)} cannot be compiled: {error.args[0]}"
    declined.call = call
    raise declined


def into(out: Any, result: Numeric) -> Array:
    """Store a result as ``out=`` does."""
    target = memory.stored(out[0] if isinstance(out, tuple) and len(out) == 1 else out)
    if not isinstance(target, Array) or result.ndim > target.ndim:
        raise Declined("the result does not have the rank of the array that it is written to")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise Declined(f"a result of type {result.dtype} is written to an array of {target.dtype}")
    memory.assign(target, result)
    return target


def exactly_into(out: Any, result: Numeric) -> Array:
    """Do ``out=`` for a function that is no ufunc, in the case that all of them allow."""
    target = memory.stored(out)
    is_alike = isinstance(target, Array) and (target.ndim, target.dtype) == (
        result.ndim,
        result.dtype,
    )
    if not (is_alike and target.is_contiguous and (target.has_c_order or target.ndim == 1)):
        raise Declined("`out` is compiled for a contiguous array of the result's shape and dtype")
    for size, other in zip(target.shape, result.shape, strict=True):
        code.check_equal(size, other)
    return into(target, result)


def with_slopes(value: Numeric, sources: Sequence[Numeric], slopes: Sequence[Any]) -> Numeric:
    """Give an untracked value these elementwise derivatives. A slope may be a `Declined`."""
    known = [slope for slope in slopes if not isinstance(slope, Declined)]

    def compute(result: Atom, *atoms: Atom) -> Atom:
        found = (code.cast(atom, result.dtype) for atom in atoms[len(sources) :])
        links = [
            Link(source, slope if isinstance(slope, Declined) else next(found))
            for source, slope in zip(atoms, slopes, strict=False)
        ]
        return code.linked(code.op("copy", result), links)

    result = mapped(compute, [value, *sources, *map(memory.numeric, known)], value.dtype)
    return memory.strong(result, value.scalar_type) if isinstance(value, Number) else result


def detached(value: Numeric) -> Numeric:
    """A copy through which no derivative flows."""
    if isinstance(value, Number):
        atom = value.atom
        return replace(value, atom=code.op("copy", atom) if atom.value is None else atom, pin=None)
    copy = memory.copied(mapped(lambda x: code.op("copy", x), [value], value.dtype))
    return replace(copy, is_int=value.is_int)


@lowers(np.where)
def where_or_nonzero(condition: Any, /, *choices: Any) -> Any:
    return where(condition, *choices) if choices else np.nonzero(memory.numeric(condition))


def where(condition: Any, x: Any, y: Any) -> Numeric:
    def compute(chosen: Atom, a: Atom, b: Atom) -> Atom:
        value = code.select(chosen, a, b)
        if chosen.value is not None:
            return value
        return code.linked(value, [Link(a, chosen, True), Link(b, ~chosen, True)])

    operands = [memory.numeric(value) for value in (condition, x, y)]
    dtype = common_dtype(*operands[1:])
    result = mapped(compute, _promoted(operands, [BOOL, dtype, dtype]), dtype)
    return memory.strong(result, ScalarType.BOXED)
