"""Checking a rule, or an engine's use of rules, against finite differences."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import functors

from .._context import differentiating
from .._errors import GradientError, NoRuleError, name_of
from .._isolation import isolated
from .._registry import rule_for
from .._totals import Totals
from .._types import Function, Pullback
from ._differences import Differences
from ._trial import Call, copy_of, eps_of, is_same, seeds_for, widened

Vjp = Callable[..., tuple[Any, Pullback]]

_NUMERIC = np.ndarray | np.generic | int | float | complex
_FIRST_ORDER_PROBES = 256
_SECOND_ORDER_PROBES = 2  # Each costs two gradients, and a fault here is seldom in one element.


def check_rrule(f: Function, /, *args: Any, vjp: Vjp | None = None, **kwargs: Any) -> None:
    """Check the derivative of ``f`` at these arguments, and raise AssertionError if it is wrong.

    With no engine this checks the rule registered for ``f``, to first order. Given an engine's
    ``vjp``, such as ``Tracker().vjp``, it checks any function, to second order.

    Every float or complex leaf of a positional argument is checked, as is an array that is passed
    by keyword for a positional parameter of the rule. Pass a float setting by keyword to leave it
    out. Choose a point away from kinks. The rule must also give the value that ``f`` gives, change
    neither its arguments nor its cotangent, and have a pullback that can be called twice.

    >>> from plait.rules import primitive, rrule
    >>> @primitive
    ... def cube(x):
    ...     return x**3
    >>> @rrule(cube)
    ... def cube_rule(x):
    ...     return cube(x), lambda dy: (dy * 3.01 * x**2,)
    >>> check_rrule(cube, np.array([1.0, 2.0]))
    Traceback (most recent call last):
    AssertionError: ...cube has the wrong gradient for argument 0 (x) at element [0]: ...
    """
    call = Call(f, args, kwargs)
    if vjp is None and rule_for(f) is None:
        raise NoRuleError(
            f"{name_of(f)} has no rule to check. Register one with @plait.rules.rrule, or pass an "
            "engine's vjp= to check a function that is made of others."
        )
    if not call.leaves:
        raise TypeError(
            f"check_rrule has nothing to differentiate in this call of {name_of(f)}. Pass floats "
            "or float arrays by position."
        )
    ways = []
    if vjp is None or call.has_pullback():
        ways.append(functools.partial(_by_rule, call))
    if vjp is not None:
        ways.append(functools.partial(_by_engine, call, vjp))

    precise = [widened(leaf) for leaf in call.leaves]
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The result of .* does not depend")
        seeds, gradients = ways[0](precise)
        _compare(call.name, "gradient", call, precise, call.names, seeds, gradients)
        for way in ways[1:]:
            _check_agreement(call, "through the engine", way(precise)[1], gradients, seeds)
        if eps_of(call.leaves) > eps_of(precise):
            for way in ways:
                _check_agreement(call, "in low precision", way(call.leaves)[1], gradients, seeds)
        if vjp is not None:
            _check_second_order(call, vjp, precise, seeds)


@isolated
def _by_rule(call: Call, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Give the seeds, and the gradient that the registered rule makes of them."""
    rule, args, kwargs, targets, slots = call.bind(leaves)
    before = copy_of((args, kwargs))
    with differentiating():
        value, pullback = rule(*args, **kwargs)
    _check_unchanged(call, "rule", (args, kwargs), before)
    _check_value(call, value, leaves)
    if rule.is_builtin and not rule.is_view:
        _check_owns_memory(call, value, args)
    highest_rank = max(np.ndim(leaf) for leaf in _arrays((args, value, 0.0)))

    def gradient(cotangent: Any) -> list[Any]:
        parts, totals = pullback(cotangent), Totals()
        try:
            totals.distribute(rule, parts, targets)
        except NoRuleError:
            raise
        except GradientError as error:
            raise AssertionError(str(error)) from None
        for at, (part, target) in enumerate(zip(parts, targets, strict=False)):
            if target is not None and getattr(part, "ndim", 0) > highest_rank:
                raise AssertionError(
                    f"The pullback of {call.name} gives shape {part.shape} for argument {at}, "
                    "which has more axes than broadcasting explains."
                )
        return [totals.pop(slot) for slot in slots]

    found = _pull_twice(call, value, gradient, leaves)
    _check_unchanged(call, "pullback", (args, kwargs), before)
    return found


def _by_engine(call: Call, vjp: Vjp, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Give the seeds, and the gradient that an engine makes of them."""
    given = copy_of(list(leaves))
    value, pullback = vjp(call.function(), *given)
    _check_value(call, value, leaves)
    found = _pull_twice(call, value, pullback, leaves)
    for name, leaf, after, gradient in zip(call.names, leaves, given, found[1], strict=True):
        if not is_same(leaf, after):
            raise AssertionError(f"Differentiating {call.name} changed {name}.")
        wanted = np.asarray(leaf)
        if (gradient.shape, gradient.dtype) != (wanted.shape, wanted.dtype):
            raise AssertionError(
                f"The gradient of {call.name} is {gradient.dtype}{list(gradient.shape)} for "
                f"{name}, which is {wanted.dtype}{list(wanted.shape)}."
            )
    return found


def _pull_twice(
    call: Call, value: Any, pullback: Function, leaves: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    result = functors.flatten(value)
    seeds, value_before = seeds_for(result.parameters), copy_of(value)
    answers: list[list[Any]] = []
    for _ in range(2):
        given = copy_of(seeds)
        try:
            parts = pullback(result.gradient(given)) if seeds else [None] * len(leaves)
        except Exception as error:
            if not answers:
                raise
            raise AssertionError(f"The pullback of {call.name} fails when called again.") from error
        pairs = zip(parts, leaves, strict=True)
        answers.append([np.zeros_like(x) if dx is None else np.array(dx) for dx, x in pairs])
        if not is_same(given, seeds):
            raise AssertionError(f"The pullback of {call.name} changed its cotangent.")
        if not is_same(value, value_before):
            raise AssertionError(f"The pullback of {call.name} changed the value.")
    _check_agreement(call, "when its pullback is called again", answers[1], answers[0], seeds)
    return seeds, answers[0]


def _check_second_order(call: Call, vjp: Vjp, leaves: list[Any], seeds: list[Any]) -> None:
    """Check the gradient as a function of its own, in the arguments and in the cotangent."""
    count, function = len(leaves), call.function()

    def gradient(*point: Any) -> tuple[Any, ...]:
        value, pullback = vjp(function, *point[:count])
        return tuple(pullback(functors.flatten(value).gradient(point[count:])))

    if seeds:
        point = [*leaves, *seeds]
        names = [*call.names, *["its cotangent"] * len(seeds)]
        value, pullback = vjp(gradient, *copy_of(point))
        result = functors.flatten(value)
        outer = seeds_for(result.parameters, stream=1)
        found = [np.asarray(part) for part in pullback(result.gradient(outer))]
        _compare(call.name, "second derivative", gradient, point, names, outer, found, seeds)


def _compare(
    name: str,
    what: str,
    f: Function,
    point: Sequence[Any],
    names: Sequence[str],
    seeds: Sequence[Any],
    gradients: Sequence[Any],
    inner_seeds: Sequence[Any] = (),
) -> None:
    """Compare the gradients of ``f`` with finite differences, one leaf at a time."""

    def varied(at: int, x: Any) -> Any:
        leaves = [copy_of(leaf) for leaf in point]
        leaves[at] = x.copy(order="K") if functors.is_array(point[at]) else type(point[at])(x[()])
        return _joined(functors.trainables(f(*leaves)))

    probes = _SECOND_ORDER_PROBES if inner_seeds else _FIRST_ORDER_PROBES
    seed, eps = _joined(seeds), eps_of([*seeds, *inner_seeds])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for at, leaf in enumerate(point):
            differences = Differences(functools.partial(varied, at), np.asarray(leaf), seed, eps)
            if (fault := differences.find_mismatch(gradients[at], probes)) is not None:
                raise AssertionError(
                    f"{name} has the wrong {what} for {names[at]} {fault.where}: it gives "
                    f"{fault.claimed:.8g}, and finite differences give {fault.measured:.8g}."
                )


def _check_agreement(
    call: Call, when: str, found: Sequence[Any], expected: Sequence[Any], seeds: Sequence[Any]
) -> None:
    for name, got, wanted in zip(call.names, found, expected, strict=True):
        eps = eps_of([*call.leaves, *seeds])
        if not _is_close(got, wanted, eps, floor=4 * eps):  # As in 1 - tanh(x) ** 2, far out.
            raise AssertionError(
                f"{call.name} has a different gradient for {name} {when}: it gives\n{got}\n"
                f"in place of\n{wanted}"
            )


def _check_value(call: Call, value: Any, leaves: Sequence[Any]) -> None:
    found, expected = _arrays(value), _arrays(call(*copy_of(list(leaves))))
    forms = [[f"{leaf.dtype}{list(leaf.shape)}" for leaf in side] for side in (found, expected)]
    if forms[0] != forms[1]:
        raise AssertionError(f"The rule's value is {forms[0]}, and {call.name} gives {forms[1]}.")
    for got, wanted in zip(found, expected, strict=True):
        if not _is_close(got, wanted, eps_of([got, *leaves])):
            raise AssertionError(f"The rule's value is\n{got}\nand {call.name} gives\n{wanted}")


def _check_unchanged(call: Call, culprit: str, now: Any, before: Any) -> None:
    for key in [*range(len(now[0])), *now[1]]:
        side = isinstance(key, str)
        if not is_same(now[side][key], before[side][key]):
            raise AssertionError(f"The {culprit} of {call.name} changed {call.describe(key)}.")


def _check_owns_memory(call: Call, value: Any, args: Sequence[Any]) -> None:
    for at, arg in enumerate(args):
        if any(np.may_share_memory(x, y) for x in _arrays(arg) for y in _arrays(value)):
            raise AssertionError(
                f"The value of {call.name} shares memory with {call.describe(at)}. Copy it, or "
                "register the rule with view=True."
            )


def _is_close(got: Any, wanted: Any, eps: float, floor: float = 0) -> bool:
    largest = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=0)
    rtol, atol = max(min(eps**0.5, 1e-3), 8 * eps), min(256 * eps, 1e-2) * largest
    return bool(np.allclose(got, wanted, rtol=rtol, atol=atol + floor, equal_nan=True))


def _arrays(tree: Any) -> list[Any]:
    """The numeric leaves of a tree, as arrays."""
    leaves = functors.fleaves(tree)
    arrays = [np.asarray(x) for x in leaves if isinstance(x, _NUMERIC)]
    return [array for array in arrays if array.dtype.kind in "biufc"]


def _joined(leaves: Sequence[Any]) -> Any:
    return np.concatenate([np.zeros(0), *[np.ravel(leaf) for leaf in leaves]])
