"""The call that `check_rrule` tries, as a function of a flat list of leaves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import functors

from .._context import differentiating
from .._cotangents import Slot, Slots
from .._errors import name_of
from .._isolation import isolated
from .._registry import rule_for
from .._rule import Composite, Rule
from .._scalar import ScalarRule
from .._types import Function

Key = int | str
Target = Slot | Slots | None


class Call:
    """A function with its arguments. Calling this runs it on other values of the leaves.

    Attributes:
        leaves: The leaves whose gradients are checked.
        names: What to call each in a message.
    """

    def __init__(self, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.name = name_of(f)
        self._f, self._rule = f, rule_for(f)
        self._arguments: dict[Key, Any] = dict([*enumerate(args), *kwargs.items()])
        self._parameters = _parameter_names(self._rule)
        self._trees = {
            key: functors.flatten(value)
            for key, value in self._arguments.items()
            if self._is_checked(key, value)
        }
        self.leaves = [leaf for tree in self._trees.values() for leaf in tree.parameters]
        self.names = [
            f"{path} in {self.describe(key)}" if path else self.describe(key)
            for key, tree in self._trees.items()
            for path in tree.parameter_paths()
        ]

    @isolated
    def __call__(self, *leaves: Any) -> Any:
        with differentiating():  # A layer must be in the same mode as it is under an engine.
            return self.function()(*leaves)

    def function(self) -> Function:
        """The call as a plain function, which every engine can differentiate."""
        f, rebuild = self._f, self._rebuild

        def checked(*leaves: Any) -> Any:
            args, kwargs = rebuild(leaves)
            return f(*args, **kwargs)

        return checked

    def describe(self, key: Key) -> str:
        """Name an argument."""
        if isinstance(key, int) and key < len(self._parameters):
            return f"argument {key} ({self._parameters[key]})"
        return f"argument {key}"

    def has_pullback(self) -> bool:
        """Tell whether a rule can serve the call with no engine."""
        return self._rule is not None and not isinstance(self.bind(self.leaves)[0], Composite)

    def bind(
        self, leaves: Sequence[Any]
    ) -> tuple[Rule, tuple[Any, ...], dict[str, Any], list[Target], list[Slot]]:
        """Give the rule, its own copy of the arguments, their targets, and a slot for each leaf."""
        assert self._rule is not None
        own = [copy_of(leaf) if functors.is_array(leaf) else leaf * 1 for leaf in leaves]
        slots = {id(leaf): Slot(leaf) for leaf in own}  # Binding may move the arguments.
        rule, args, kwargs = self._rule.bind(*self._rebuild(own))
        return rule, args, kwargs, [_target(arg, slots) for arg in args], list(slots.values())

    def _is_checked(self, key: Key, value: Any) -> bool:
        if isinstance(key, str):
            return key != "out" and key in self._parameters and functors.is_array(value)
        partials = self._rule.partials if isinstance(self._rule, ScalarRule) else ()
        return key >= len(partials) or partials[key].formula is not None

    def _rebuild(self, leaves: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Constants are copied too, since the function may write to them."""
        remaining, args, kwargs = iter(leaves), [], {}
        for key, value in self._arguments.items():
            if (tree := self._trees.get(key)) is None:
                value = copy_of(value)
            else:
                own = {index: next(remaining) for index in tree.trainable}
                value = tree.rebuild(
                    [own[at] if at in own else copy_of(x) for at, x in enumerate(tree.leaves)]
                )
            if isinstance(key, int):
                args.append(value)
            else:
                kwargs[key] = value
        return tuple(args), kwargs


def _target(arg: Any, slots: dict[int, Slot]) -> Target:
    if id(arg) in slots:
        return slots[id(arg)]
    tree = functors.flatten(arg)
    found = [slots.get(id(leaf)) for leaf in tree.leaves]
    return Slots(tree, found) if any(found) else None


def _parameter_names(rule: Rule | None) -> list[str]:
    return [] if rule is None or rule.body is rule.function else rule._signature.names


def copy_of(tree: Any) -> Any:
    """Copy every array of a tree, in its own layout."""
    if isinstance(tree, np.ndarray):
        return tree.copy(order="K")
    if tree is None or isinstance(tree, int | float | str):
        return tree
    return functors.fmap(lambda x: x.copy(order="K") if isinstance(x, np.ndarray) else x, tree)


def is_same(tree: Any, other: Any) -> bool:
    """Tell whether two trees hold the same bits."""
    leaves, others = functors.fleaves(tree), functors.fleaves(other)
    return len(leaves) == len(others) and all(
        (x.shape, x.tobytes()) == (y.shape, y.tobytes()) if isinstance(x, np.ndarray) else x is y
        for x, y in zip(leaves, others, strict=True)
    )


def widened(leaf: Any) -> Any:
    """Give a leaf in at least double precision, which finite differences need."""
    if not hasattr(leaf, "dtype"):
        return leaf
    return leaf.astype(np.promote_types(leaf.dtype, np.float64))


def eps_of(leaves: Sequence[Any]) -> float:
    """The rounding error of the least precise leaf."""
    dtypes = {np.result_type(leaf) for leaf in leaves} | {np.dtype(np.float64)}
    return max(float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc")


def seeds_for(results: Sequence[Any], stream: int = 0) -> list[Any]:
    """Draw cotangents that are far from zero, and the same in every precision."""
    rng, seeds = np.random.default_rng(stream), []
    for result in results:
        shape, dtype = np.shape(result), np.result_type(result)
        parts = rng.integers(256, 768, (2, *shape)) / 512 * rng.choice([-1, 1], (2, *shape))
        seed = parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]
        seeds.append(np.where(np.isfinite(result), seed, 0).astype(dtype)[()])
    return seeds
