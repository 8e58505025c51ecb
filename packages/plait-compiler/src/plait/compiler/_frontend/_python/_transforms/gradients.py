"""Gradients, and products with the Jacobian and the Hessian."""

from collections.abc import Sequence
from typing import Any

from .... import _ir as code
from ...._ir.declined import Declined
from ..._numpy import memory
from ..._numpy.elementwise import converted
from ..._numpy.values import Number, Numeric, constant, number
from .. import sequences, trees
from ..objects import Bound, storable
from ..statements import Statements
from .traced import Traced, check_untied, outside


def trace(run: Statements, f: Any, argnums: Any, args: Any, kwargs: Any) -> Traced:
    args = [*map(storable, args)]
    wanted = (
        [*map(constant, sequences.unpacked(argnums))] if _is_many(argnums) else [constant(argnums)]
    )
    places = [at % len(args) for at in wanted if -len(args) <= at < len(args)]
    if not wanted or len(set(places)) != len(wanted):
        raise Declined("argnums does not name distinct arguments")
    for at in places:
        check_untied(run.inputs, args[at])
    was_in_gradient, run.is_in_gradient = run.is_in_gradient, True
    try:
        return Traced(lambda given: run.call(f, given, kwargs), args, places)
    finally:
        run.is_in_gradient = was_in_gradient


def _is_many(argnums: Any) -> bool:
    return not isinstance(argnums, int | Number)


def like_arguments(traced: Traced, argnums: Any, leaves: Sequence[Numeric]) -> Any:
    found = trees.with_floats(traced.arguments, leaves)
    return found if _is_many(argnums) else found[0]


def without_aux(result: Any, has_aux: Any) -> Any:
    return sequences.unpacked(result, 2)[0] if constant(has_aux) else result


def check_default(backend: Any) -> None:
    if backend is not None:
        raise Declined("a derivative inside compiled code names its own backend")


def value_and_grad(
    run: Statements, f: Any, argnums: Any, has_aux: Any, backend: Any, /, *args: Any, **kwargs: Any
) -> tuple[Any, Any]:
    check_default(backend)
    traced = trace(run, f, argnums, args, kwargs)
    if not isinstance(loss := without_aux(traced.result, has_aux), Number):
        raise Declined("the result is not a real number")
    gradients = like_arguments(traced, argnums, traced.reverse(lambda: loss))
    return trees.mapped(outside, traced.result), gradients


def grad(run: Statements, f: Any, argnums: Any, has_aux: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, gradients = value_and_grad(run, f, argnums, has_aux, *args, **kwargs)
    return (gradients, sequences.unpacked(result)[1]) if constant(has_aux) else gradients


def jvp(run: Statements, f: Any, args: Any, tangents: Any, *, backend: Any = None) -> Any:
    check_default(backend)
    args, seeds = tuple(sequences.unpacked(args)), []

    def take(leaf: Numeric, tangent: Any) -> None:
        if leaf.dtype.kind == "f":
            seeds.append(own_tangent(leaf, tangent))

    trees.mapped(take, args, tuple(sequences.unpacked(tangents, len(args))))
    traced = trace(run, f, tuple(range(len(args))), args, {})
    if traced.has_only_pullbacks:
        raise Declined("forward mode is not compiled through a solver or a call back into Python")
    found = traced.forward(seeds, trees.floats_in(traced.result))
    return trees.mapped(outside, traced.result), trees.with_floats(traced.result, found)


def own_tangent(leaf: Numeric, tangent: Any) -> Numeric:
    given = number(0.0) if tangent is None else memory.numeric(tangent)
    if tangent is not None:
        if given.ndim != leaf.ndim:
            raise Declined("a tangent has another rank than its argument")
        for pair in zip(given.shape, leaf.shape, strict=True):
            code.check_equal(*pair)
    if leaf.ndim:
        return memory.filled(leaf.shape, leaf.dtype, given)
    return Number(code.copy(number(converted(given, leaf.dtype)).atom))


def hvp(run: Statements, f: Any, x: Any, v: Any, *, backend: Any = None) -> Any:
    return jvp(run, Bound("ad.grad", (f, 0, False, backend)), (x,), (v,))[1]
