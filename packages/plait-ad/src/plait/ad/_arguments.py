"""The arguments of a gradient call: their leaves going in, and their gradients coming out."""

import operator
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy import ndarray

from plait import functors
from plait.rules.engine import SparseLeaves, TableLeaves, inspection, is_active, is_table, level_of

from ._snapshots import has_own_arithmetic
from ._values import describe, zeros_like

Argnums = int | Sequence[int]
_Tree = functors.Flattened | SparseLeaves | TableLeaves

_CONTAINERS = frozenset({dict, list, tuple})
_OWNERSHIP = operator.attrgetter("flags.owndata", "flags.writeable")


def check_argnums(argnums: Argnums, args: Sequence[Any]) -> tuple[int, ...]:
    """Check ``argnums`` against a call, and give the positions, counted from the start.

    >>> check_argnums(-1, ("x", "y"))
    (1,)
    """
    count = len(args)
    if type(argnums) is int and 0 <= argnums < count:
        return (argnums,)
    wanted = (argnums,) if isinstance(argnums, int) else argnums
    found = tuple([at % count for at in wanted if -count <= at < count])
    if not found or len(set(found)) != len(wanted):
        raise TypeError(
            f"argnums={argnums} must name distinct positional arguments, and the call has {count}. "
            "Pass each differentiated argument by position."
        )
    return found


class Arguments:
    """The differentiated arguments of a call, as one list of trainable leaves.

    Attributes:
        leaves: Those leaves. One that is tied within an argument is listed once. One in bfloat16 is
            widened to float32, so that no engine meets that type, and its gradient is narrowed.

    >>> arguments = Arguments([{"a": 2.0, "b": 3.0}, "setting"], [0])
    >>> arguments.leaves, arguments.rebuild([4.0, 5.0])
    ([2.0, 3.0], [{'a': 4.0, 'b': 5.0}, 'setting'])
    >>> arguments.gradients([np.float64(1), None])
    ({'a': 1.0, 'b': 0.0},)
    """

    __slots__ = ("_argnums", "_args", "_narrow", "_trees", "leaves")

    def __init__(self, args: Sequence[Any], argnums: Sequence[int]) -> None:
        self._args, self._argnums = args, argnums
        self._trees: list[_Tree] = []
        self.leaves: list[Any] = []
        self._narrow: dict[int, Any] = {}
        if (
            len(argnums) == 1
            and type(lone := args[argnums[0]]) is ndarray
            and lone.dtype.kind == "f"
        ):
            self.leaves.append(lone)  # The commonest call has no tree to take apart.
            return
        self._trees = [_taken_apart(args[at]) for at in argnums]
        for at, tree in zip(argnums, self._trees, strict=True):
            if not tree.parameters:
                raise TypeError(
                    f"Argument {at}, {describe(args[at])}, has nothing to differentiate. Pass "
                    "floats, as in 3.0 or x.astype(float), or choose another argument."
                )
            for leaf in tree.parameters:
                if type(leaf) is not ndarray and has_own_arithmetic(type(leaf)):
                    raise TypeError(
                        f"Argument {at} holds a {type(leaf).__name__}, whose arithmetic is not "
                        "that of an array. Convert it with np.asarray."
                    )
            self.leaves += tree.parameters
        self._narrow = _in_bfloat16(self.leaves)
        for at in self._narrow:
            self.leaves[at] = self.leaves[at].astype(np.float32)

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
        return self.gradient_trees(leaves)

    def gradient_trees(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """Lay out one value for each leaf as the gradients are laid out."""
        if not self._trees:
            return tuple(leaves)
        if self._narrow:
            leaves = [_narrowed(leaf, self._narrow.get(at)) for at, leaf in enumerate(leaves)]
        trees, start = [], 0
        for tree in self._trees:
            stop = start + len(tree.parameters)
            trees.append(tree.gradient(leaves[start:stop]))
            start = stop
        return tuple(trees)


@inspection
def _in_bfloat16(leaves: list[Any]) -> dict[int, Any]:
    """Give the dtype of each such leaf, by its place."""
    dtypes = [*map(getattr, leaves, repeat("dtype"), repeat(None))]
    if not any(map(functors.is_bfloat16, {*dtypes})):
        return {}
    return {at: dtype for at, dtype in enumerate(dtypes) if functors.is_bfloat16(dtype)}


def _narrowed(gradient: Any, dtype: Any) -> Any:
    """A gradient that an enclosing call differentiates stays in float32."""
    return gradient if dtype is None or is_active(gradient) else gradient.astype(dtype)


def _taken_apart(argument: Any) -> _Tree:
    """A sparse matrix or a table has a gradient as a whole argument, and not inside a tree."""
    if is_table(argument):
        return TableLeaves(argument)
    if functors.is_sparse(argument):
        return SparseLeaves(argument)
    tree = functors.flatten(argument)
    functors.check_rebuildable(tree)
    functors.check_trainable(tree)
    if type(argument) in _CONTAINERS and len(tree.leaves) > len(tree.parameters):
        _check_for_frames(argument)
    return tree


@inspection
def _check_for_frames(argument: Any) -> None:
    """A DataFrame in a model is taken for its data. Among bare parameters it may well be one."""
    pending, seen = [argument], set()
    while pending:
        item = pending.pop()
        if type(item) in _CONTAINERS and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if type(item) is dict else item
        elif is_table(item) and item.ndim == 2 and TableLeaves(item).parameters:
            raise TypeError(
                "A DataFrame has a gradient only as a whole argument, and this one is inside a "
                f"{type(argument).__name__}. Pass it as an argument of its own, and list it in "
                "argnums if it needs a gradient."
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
    """Make a cotangent a gradient of its leaf's sort. ``owners`` has the memory already given."""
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
