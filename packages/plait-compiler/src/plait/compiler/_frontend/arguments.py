"""The differentiated arguments: which leaves train, and the Python that builds their gradients."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from plait import functors

from .._ir.declined import Declined
from ._python.inputs import Inputs
from ._python.objects import LONGEST_UNROLLED, Path
from ._python.plain_data import is_collection, is_record
from .results import node_text

_INERT = (np.ndarray, np.generic, float, int, str, type(None))


class Differentiated:
    """The trees of one call that need gradients.

    Attributes:
        leaves: For each path to a trainable leaf, its place among all of them.
    """

    def __init__(self, args: Sequence[Any], argnums: Sequence[int]) -> None:
        self._args, self._argnums = args, argnums
        self.leaves: dict[Path, Hashable] = {}
        self._is_plain = True
        start = 0
        for at in argnums:
            flat = functors.flatten(args[at])
            if any(functors.is_bfloat16(getattr(x, "dtype", None)) for x in flat.parameters):
                raise Declined("parameters in bfloat16 are not compiled")
            paths = flat.all_paths()
            for number, index in enumerate(flat.trainable, start):
                self.leaves |= {(at, *path): number for path in paths[index]}
            start += len(flat.trainable)
            self._is_plain &= all(len(places) == 1 for places in paths) and _is_plain(args[at])
        self._count = start

    def guard(self, inputs: Inputs) -> None:
        """Add the checks that the trees have this structure and these ties."""
        if not self._is_plain:
            outline = inputs.constant(_outline(self._args, self._argnums))
            call = f"{inputs.constant(_outline)}(args, {inputs.constant(self._argnums)})"
            inputs.refuse_if(f"{call} != {outline}")
            return
        for at in self._argnums:
            # Fetching these trees has checked everything except which of their leaves are one
            # object.
            shareable = [inputs.names[path] for path in _shareable(self._args[at], (at,))]
            if len(shareable) > 2:
                identities = ", ".join(f"id({name})" for name in shareable)
                inputs.refuse_if(f"len({{{identities}}}) != {len(shareable)}")

    def gradients(self, inputs: Inputs, leaves: dict[Hashable, str]) -> str:
        """Python for a tuple of gradient trees, given that for the leaves which were fetched."""

        def tree(node: Any, path: tuple[Hashable, ...]) -> str:
            if isinstance(node, _INERT):
                return leaves[self.leaves[path]] if path in self.leaves else "None"
            keys, children = zip(*items, strict=True) if (items := _children(node)) else ((), ())
            texts = [tree(child, (*path, key)) for key, child in zip(keys, children, strict=True)]
            return node_text(inputs.constant, type(node), keys, texts)

        if self._is_plain and len(leaves) == self._count:
            return f"({''.join(tree(self._args[at], (at,)) + ', ' for at in self._argnums)})"
        found = ", ".join(leaves.get(number, "None") for number in range(self._count))
        return f"gradient_trees(args, [{found}])"


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, tuple | list):
        return list(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    return list((node if isinstance(node, dict) else vars(node)).items())


def _is_plain(node: Any) -> bool:
    """Tell a tree that is fetched whole, and has no class with a say in what trains."""
    if isinstance(node, _INERT):
        return True
    cls = type(node)
    has_a_say = hasattr(cls, "trainable") or hasattr(cls, "__plait_functor__")
    if has_a_say or not (
        is_record(node) or (is_collection(node) and len(node) <= LONGEST_UNROLLED)
    ):
        return False
    return all(_is_plain(child) for _, child in _children(node))


def _shareable(node: Any, path: tuple[Hashable, ...]) -> list[Path]:
    if isinstance(node, _INERT):
        return [path] if isinstance(node, np.ndarray) else []
    below = [found for key, child in _children(node) for found in _shareable(child, (*path, key))]
    return [path, *below] if below or not isinstance(node, tuple) else below


def _outline(args: Sequence[Any], argnums: Sequence[int]) -> Any:
    trees = [functors.flatten(args[at]) for at in argnums]
    for tree in trees:
        functors.check_rebuildable(tree)
    return [(tree.structure(), tree.trainable) for tree in trees]
