"""Both ends of a gradient call: trees of arguments going in, and trees of results coming out."""

import numbers
import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy import ndarray

from plait import functors
from plait.rules.engine import conform, has_own_arithmetic, inspection, level_of, name_of

_OWNERSHIP = operator.attrgetter("flags.owndata", "flags.writeable")
_constants_expected = ContextVar("constants_expected", default=False)


@contextmanager
def expecting_constants() -> Iterator[None]:
    """A block in which a result may well be constant, as the gradient of a linear function is."""
    token = _constants_expected.set(True)
    try:
        yield
    finally:
        _constants_expected.reset(token)


class Arguments:
    """The differentiated arguments of a call, as one list of trainable leaves.

    Attributes:
        leaves: Those leaves. One that is tied within an argument is listed once.
    """

    __slots__ = ("_argnums", "_args", "_trees", "leaves")

    def __init__(self, args: Sequence[Any], argnums: Sequence[int]) -> None:
        self._args, self._argnums = args, argnums
        self._trees: list[functors.Flattened] = []
        self.leaves: list[Any] = []
        if (
            len(argnums) == 1
            and type(lone := args[argnums[0]]) is ndarray
            and lone.dtype.kind == "f"
        ):
            self.leaves.append(lone)  # The commonest call has no tree to take apart.
            return
        self._trees = [functors.flatten(args[at]) for at in argnums]
        for at, tree in zip(argnums, self._trees, strict=True):
            functors.check_rebuildable(tree)
            if not tree.parameters:
                raise TypeError(
                    f"Argument {at}, {_describe(args[at])}, has nothing to differentiate. Pass "
                    "floats, as in 3.0 or x.astype(float), or choose another argument."
                )
            for leaf in tree.parameters:
                if type(leaf) is not ndarray and has_own_arithmetic(type(leaf)):
                    raise TypeError(
                        f"Argument {at} holds a {type(leaf).__name__}, whose arithmetic is not "
                        "that of an array. Convert it with np.asarray."
                    )
            self.leaves += tree.parameters

    def rebuild(self, leaves: Sequence[Any]) -> list[Any]:
        """All the arguments, with the differentiated ones rebuilt around other leaves."""
        args, start = list(self._args), 0
        if not self._trees and leaves:
            args[self._argnums[0]] = leaves[0]
            return args
        for at, tree in zip(self._argnums, self._trees, strict=True):
            stop = start + len(tree.parameters)
            args[at], start = tree.with_parameters(leaves[start:stop]), stop
        return args

    def gradients(self, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        """Make a gradient tree for each differentiated argument, from a cotangent for each leaf.

        None becomes zeros. The cotangents must share no memory with the caller's arrays; those
        that share it with each other, or are read-only, are copied here.
        """
        if not self._trees and cotangents:
            return (_finish(cotangents[0], self.leaves[0], set()),)
        leaves = cotangents
        if not _are_finished(cotangents, self.leaves):
            owners: set[int] = set()
            leaves = [_finish(cotangents[at], leaf, owners) for at, leaf in enumerate(self.leaves)]
        trees, start = [], 0
        for tree in self._trees:
            stop = start + len(tree.parameters)
            trees.append(tree.gradient(leaves[start:stop]))
            start = stop
        return tuple(trees)


def warn_unused(f: Any) -> None:
    """Tell the user that the result of ``f`` depends on no leaf."""
    if _constants_expected.get():
        return
    depth, frame = 1, sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("plait."):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(
        f"The result of {name_of(f)} does not depend on the differentiated arguments, so the "
        "gradient is zero. Check that it uses them, and not copies from outside.",
        stacklevel=depth,
    )


@inspection
def _are_finished(cotangents: Sequence[Any], leaves: list[Any]) -> bool:
    """Tell, without a loop in Python, that each cotangent is an array with memory of its own."""
    return (
        {*map(type, cotangents), *map(type, leaves)} == {ndarray}
        and len({*map(id, cotangents)}) == len(cotangents) == len(leaves)
        and {*map(_OWNERSHIP, cotangents)} == {(True, True)}
    )


def _finish(cotangent: Any, leaf: Any, owners: set[int]) -> Any:
    if cotangent is None:
        return zeros_like(leaf)
    is_own_array = type(cotangent) is type(leaf) is ndarray and cotangent.base is None
    if is_own_array and id(cotangent) not in owners and cotangent.flags.writeable:
        owners.add(id(cotangent))
        return cotangent
    if not functors.is_array(leaf):
        if level_of(cotangent):
            return cotangent[()]
        return (
            cotangent.dtype.type(cotangent.item()) if hasattr(leaf, "dtype") else cotangent.item()
        )
    base = getattr(cotangent, "base", None)
    owner = cotangent if base is None else base
    if functors.is_array(cotangent) and not level_of(cotangent) and id(owner) not in owners:
        flags = cotangent.flags
        is_whole = getattr(owner, "nbytes", 0) == cotangent.nbytes
        if (
            is_whole
            and getattr(flags, "writeable", True)
            and (flags.c_contiguous or flags.f_contiguous)
        ):
            owners.add(id(owner))
            return cotangent
    return np.copy(cotangent)


def zeros_like(leaf: Any) -> Any:
    """A constant zero with the type, shape and dtype of a leaf."""
    while hasattr(leaf, "__plait_unwrap__"):
        leaf = leaf.__plait_unwrap__()
    if isinstance(leaf, ndarray):
        return np.zeros_like(leaf, subok=False)  # CuPy refuses that keyword.
    return np.zeros_like(leaf) if functors.is_array(leaf) else type(leaf)(0)


class Result:
    """What a differentiated function returned.

    Attributes:
        leaves: Every leaf of it, with a tied array once.
    """

    __slots__ = ("_tree", "leaves")

    def __init__(self, value: Any) -> None:
        self._tree = functors.flatten(value)
        self.leaves = self._tree.leaves

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        """The result, around other leaves."""
        return self._tree.rebuild(leaves)

    def seeds(self, cotangent: Any) -> list[tuple[int, Any]]:
        """Check a cotangent given to a pullback, and list ``(leaf index, private copy)`` pairs."""
        seeds = []
        for index, parts in enumerate(self._tree.gather(cotangent, repeats=True)):
            leaf = self.leaves[index]
            if not parts or not functors.trainables(leaf):
                continue
            shape = getattr(leaf, "shape", ())
            dtype = leaf.dtype if hasattr(leaf, "dtype") else np.dtype(type(leaf))
            for part in parts:
                part = np.array(part) if isinstance(part, list | tuple) else part
                if getattr(part, "shape", ()) != shape:
                    raise ValueError(
                        f"The cotangent for {self._tree.paths()[index].describe()} of the result "
                        f"has shape {np.shape(part)}. Give it the result's shape, {shape}."
                    )
                part = conform(part, shape, dtype)
                if functors.is_array(leaf) and isinstance(part, np.generic):
                    part = zeros_like(leaf) + part  # Which puts a number on the result's device.
                seeds.append((index, np.copy(part) if functors.is_array(part) else part))
        return seeds


def split_aux(f: Any, result: Any) -> tuple[Any, Any]:
    """Check that a function used with ``has_aux=True`` returned a pair."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"With has_aux=True, {name_of(f)} must return a pair (value, aux), and it returned "
            f"{_describe(result)}."
        )
    return result[0], result[1]


def check_scalar(f: Any, value: Any) -> None:
    """Check that a function has a gradient: its result must be one real number."""
    if isinstance(value, float):
        return
    if hasattr(value, "dtype"):
        if value.shape == () and value.dtype.kind in "fiub":
            return
    elif isinstance(value, numbers.Real):
        return
    if isinstance(value, tuple | list):
        fix = "Pass has_aux=True to return more than the loss."
    elif value is None:
        fix = "Return the loss."
    elif getattr(value, "shape", ()) == ():
        fix = "Return a real loss, such as abs(z) ** 2 for a complex z."
    else:
        fix = "Reduce it with np.sum or np.mean, or use ad.jacobian."
    raise TypeError(
        f"A gradient needs a real scalar result, and {name_of(f)} returned {_describe(value)}. "
        + fix
    )


def _describe(value: Any) -> str:
    if hasattr(value, "dtype"):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    return "None" if value is None else f"a value of type {type(value).__name__}"
