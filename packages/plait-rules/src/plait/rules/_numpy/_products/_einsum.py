"""`np.einsum`: diagonals and sums of each operand, then a tree of pairwise contractions."""

import functools
from typing import Any

import numpy as np

from ..._conversions import cast
from ..._cotangents import Scattered
from ..._define import non_differentiable, rrule
from ..._primitive import primitive
from ..._rule import CALL_WITH_ARRAYS, Bound, Rule
from ..._types import Array, Cotangents, Pullback, Shape
from .._arguments import beside, conj, is_complex, real
from .._detours import rrule_with_detour
from ._contraction import contract
from ._subscripts import Operand, Plan, parse, plan_for, split_call

non_differentiable(np.einsum_path)


@primitive
def einsum_view(a: Array, subscripts: str) -> Array:
    """The calls of `np.einsum` that sum nothing, and so give a view of their one operand."""
    return np.einsum(subscripts, a)


@rrule(einsum_view, view=True)
def einsum_view_rule(a: Array, subscripts: str) -> tuple[Array, Pullback]:
    y, shape = einsum_view(a, subscripts), np.shape(a)
    (given,), result = parse(subscripts, (len(shape),))
    return y, lambda dy: (_onto_diagonals(dy, result, given, shape), None)


_VIEW = Rule(einsum_view, einsum_view_rule, is_view=True)


def _views_and_lists(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound | None:
    subscripts, positions = split_call(args)
    if lists := [at for at in positions if type(args[at]) in (list, tuple)]:
        return CALL_WITH_ARRAYS, (rule, lists, args, kwargs), {}
    if len(positions) == 1:
        (given,), result = parse(subscripts, (np.ndim(args[positions[0]]),))
        if given and set(given) == set(result):
            return _VIEW, (args[positions[0]], subscripts), {}
    return None


@rrule_with_detour(np.einsum, _views_and_lists)
def einsum_rule(
    *args: Any,
    out: None = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> tuple[Array, Pullback]:
    """``optimize`` bears only on speed, and a good order is taken whatever it says."""
    subscripts, positions = split_call(args)
    operands = _in_one_dtype([args[at] for at in positions], dtype, casting)
    shapes = tuple([x.shape for x in operands])
    plan = plan_for(subscripts, shapes)
    tensors = [_reduced(x, labels) for x, labels in zip(operands, plan.operands, strict=True)]
    for left, right, labels in plan.steps:
        tensors.append(contract(tensors[left], tensors[right], *labels))
    y = tensors.pop()
    if not plan.steps:
        y = np.copy(_permuted(y, plan.operands[0].kept, plan.result))[()]
    if order in ("C", "F") and y.ndim > 1:
        y = np.copy(y, order=order)
    count, are_real = len(args), [not is_complex(args[at]) for at in positions]

    def pullback(dy: Array) -> Cotangents:
        if not plan.steps:
            dy = _permuted(dy, plan.result, plan.operands[0].kept)
        known = {len(tensors): dy}

        def of_operand(at: int) -> Any:
            part = _cotangent(at, plan, tensors, known)
            return _unreduced(real(part) if are_real[at] else part, plan.operands[at], shapes[at])

        parts: list[Any] = [None] * count
        for at, position in enumerate(positions):
            parts[position] = _thunk(of_operand, at)
        return tuple(parts)

    return y, pullback


def _thunk(f: Any, at: int) -> Any:
    return lambda: f(at)


def _in_one_dtype(operands: list[Any], dtype: Any, casting: Any) -> list[Array]:
    arrays = [x if hasattr(x, "dtype") else cast(x, type(x)) for x in operands]
    dtypes = {x.dtype for x in arrays}
    if dtype is None and len(dtypes) == 1:
        return arrays
    dtype = functools.reduce(np.promote_types, dtypes) if dtype is None else np.dtype(dtype)
    for given in dtypes:
        if not np.can_cast(given, dtype, casting):
            raise TypeError(f"einsum cannot cast from {given} to {dtype} by the rule {casting!r}.")
    return [x if x.dtype == dtype else cast(x, dtype) for x in arrays]


def _reduced(x: Array, labels: Operand) -> Array:
    given, distinct, kept = labels
    if distinct != given:
        x = np.einsum(x, list(map(distinct.index, given)), list(range(len(distinct))))
    if kept != distinct:
        summed = tuple([axis for axis, label in enumerate(distinct) if label not in kept])
        x = np.sum(x, axis=summed, dtype=x.dtype)
    return x


def _unreduced(dx: Array, labels: Operand, shape: Shape) -> Any:
    given, distinct, kept = labels
    if kept != distinct:
        dx = dx[tuple([slice(None) if label in kept else None for label in distinct])]
        dx = np.broadcast_to(dx, [shape[given.index(label)] for label in distinct])
    return _onto_diagonals(dx, distinct, given, shape)


def _cotangent(tensor: int, plan: Plan, tensors: list[Array], known: dict[int, Array]) -> Array:
    """Walk down from the result, making only the cotangents that are on the way."""
    way, reached = [], tensor
    for made, step in enumerate(plan.steps, len(plan.operands)):
        if reached not in known and reached in (step.left, step.right):
            way.append((reached, step, made))
            reached = made
    for reached, (left, right, (of_left, of_right, of_made)), made in reversed(way):
        if reached == left:
            known[left] = contract(known[made], conj(tensors[right]), of_made, of_right, of_left)
        else:
            known[right] = contract(conj(tensors[left]), known[made], of_left, of_made, of_right)
    return known[tensor]


def _permuted(x: Array, labels: str, wanted: str) -> Array:
    return x if labels == wanted else np.transpose(x, tuple(map(labels.index, wanted)))


def _onto_diagonals(dy: Array, labels: str, given: str, shape: Shape) -> Any:
    """Pull back through a view, which reads only a diagonal where ``given`` repeats a label."""
    if len(given) == len(labels):
        return _permuted(dy, labels, given)
    grid = np.indices([shape[given.index(label)] for label in labels], sparse=True)
    return Scattered(tuple([beside(dy, grid[labels.index(label)]) for label in given]), dy)
