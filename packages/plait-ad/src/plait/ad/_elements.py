"""The floats of a tree as one vector, and back."""

from typing import Any

import numpy as np

from plait import devices, functors
from plait.rules.engine import SparseLeaves, TableLeaves, is_table


def elements_of(tree: Any) -> Any:
    """All the floats of a tree, as one vector on the host."""
    leaves = functors.trainables(functors.fmap(_opened, tree))
    return np.concatenate([[], *[np.ravel(devices.cpu(x)) for x in leaves]])


def with_elements(tree: Any, elements: Any) -> Any:
    if any(map(_holds_arrays, functors.fleaves(tree))):
        return functors.fmap(_closed, tree, with_elements(functors.fmap(_opened, tree), elements))
    flat, leaves, start = functors.flatten(tree), [], 0
    for leaf in flat.parameters:
        part = np.reshape(elements[start : start + np.size(leaf)], np.shape(leaf))
        part, start = part if np.iscomplexobj(leaf) else part.real, start + np.size(leaf)
        if functors.is_array(leaf):
            leaves.append(devices.to(part.astype(leaf.dtype), devices.device_of(leaf)))
        else:
            leaves.append(type(leaf)(part[()]))
    return flat.with_parameters(leaves)


def _opened(leaf: Any) -> Any:
    """Give the arrays of a table or a sparse matrix in place of it."""
    if is_table(leaf):
        return TableLeaves(leaf).parameters
    return SparseLeaves(leaf).parameters if functors.is_sparse(leaf) else leaf


def _closed(leaf: Any, opened: Any) -> Any:
    if not _holds_arrays(leaf):
        return opened
    if not opened:
        return leaf
    if is_table(leaf):
        return TableLeaves(leaf).with_parameters(opened)
    return SparseLeaves(leaf).gradient(opened)


def _holds_arrays(leaf: Any) -> bool:
    return is_table(leaf) or functors.is_sparse(leaf)
