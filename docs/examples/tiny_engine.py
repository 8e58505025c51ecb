"""A whole AD engine, written against plait's public names. It has no writes and no nesting."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from plait import functors, rules
from plait.ad.engine import Result
from plait.rules.engine import Composite, NonDifferentiable, Slot, Slots, Totals


class Box(NDArrayOperatorsMixin):
    """A value that needs a gradient. NumPy hands it every call that it takes part in."""

    def __init__(self, value: Any, tape: list[Any]) -> None:
        self.value, self.tape, self.slot = value, tape, Slot(value)

    shape = property(lambda self: self.slot.shape)
    dtype = property(lambda self: self.slot.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: np.size(self.value))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return apply(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(f, *args, **kwargs)

    def __plait_primitive__(self, f: Any, args: Any, kwargs: Any) -> Any:
        return apply(f, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return apply(operator.getitem, self, index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(np.ndarray, name)
        return functools.partial(apply, member, self) if callable(member) else apply(member, self)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise rules.GradientError("A plain array would lose the gradient.")


def unbox(tree: Any) -> Any:
    return functors.fmap(lambda leaf: leaf.value if isinstance(leaf, Box) else leaf, tree)


def slots_of(tree: Any) -> Slots:
    flat = functors.flatten(tree)
    return Slots(flat, [leaf.slot if isinstance(leaf, Box) else None for leaf in flat.leaves])


def apply(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (rule := rules.rule_for(f)) is None:
        raise rules.NoRuleError.for_function(f)
    rule, args, kwargs = rule.bind(args, kwargs)
    if isinstance(rule, Composite):
        return rule.body(*args, **kwargs)
    if isinstance(rule, NonDifferentiable):
        return f(*unbox(args), **unbox(kwargs))
    tape = next(leaf.tape for leaf in functors.fleaves(args) if isinstance(leaf, Box))
    value, pullback = rule(*unbox(args), **kwargs)
    flat = functors.flatten(value)
    result = flat.with_parameters([Box(leaf, tape) for leaf in flat.parameters])
    tape.append((rule, pullback, slots_of(result), [slots_of(arg) for arg in args]))
    return result


class TinyEngine:
    def vjp(self, f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], Any]]:
        tape: list[Any] = []
        inputs = [Box(arg, tape) for arg in args]
        result = Result(f(*inputs))

        def pullback(cotangent: Any) -> tuple[Any, ...]:
            totals = Totals()
            for at, seed in result.seeds(cotangent):
                if isinstance(result.leaves[at], Box):
                    totals.add(result.leaves[at].slot, seed)
            for rule, step_back, outputs, targets in reversed(tape):
                if (dy := totals.pop_tree(outputs)) is not None:
                    totals.distribute(rule, step_back(dy), targets)
            return tuple(totals.pop(box.slot) for box in inputs)

        return result.rebuild(unbox(result.leaves)), pullback
