"""Making constants of values that need a gradient."""

from collections import deque
from types import ModuleType
from typing import Any

import numpy as np

from plait import functors

from ._context import is_active
from ._define import non_differentiable
from ._errors import GradientError, user_line
from ._inspection import inspection
from ._tables import TableLeaves, is_table


@non_differentiable
def stop_gradient(tree: Any) -> Any:
    """Copy a tree as a constant: no gradient flows through the result, at any depth of nesting.

    >>> import numpy as np
    >>> stop_gradient({"x": np.ones(2), "n": 3})
    {'x': array([1., 1.]), 'n': 3}
    """
    flat = functors.flatten(tree)
    leaves, trainable = flat.leaves.copy(), set(flat.trainable)
    for at, leaf in enumerate(leaves):
        if is_table(leaf):
            leaves[at] = _fresh_table(leaf)
        elif isinstance(leaf, np.ndarray) and leaf.dtype.kind == "O":
            leaves[at] = _fresh_objects(leaf)
        elif at in trainable or is_active(leaf):
            leaves[at] = _fresh(leaf)
        elif functors.is_sparse(leaf):
            leaves[at] = _fresh(leaf) if leaf.dtype.kind in "fc" else leaf
        elif holds_active(leaf):
            raise GradientError(
                f"stop_gradient, at {user_line()}, cannot rebuild the {type(leaf).__name__} at "
                f"{flat.paths()[at].describe()}, which holds a value that needs a gradient. Use a "
                "list, mark the class with @functor, or stop each value before you make it."
            )
    return flat.rebuild(leaves)


@inspection
def holds_active(leaf: Any) -> bool:
    """Tell whether a leaf needs a gradient, or has an attribute, at any depth, that does.

    >>> holds_active(deque([1.0]))
    False
    """
    pending, seen = [leaf], {}
    while pending:
        if is_active(item := pending.pop()):
            return True
        if id(item) not in seen:
            seen[id(item)] = item  # Kept, so that nothing else takes its id.
            pending += functors.fleaves(_contents(item))
    return False


def _contents(leaf: Any) -> list[Any]:
    """What a leaf holds, if it is a container or object that is not a node."""
    if isinstance(leaf, deque):
        return list(leaf)
    if is_table(leaf):
        return TableLeaves(leaf).parameters
    if isinstance(leaf, type | ModuleType) or functors.is_array(leaf):
        return []
    state = object.__getstate__(leaf)  # Its attributes, with those in slots as a second part.
    parts: Any = state if isinstance(state, tuple) else (state,)
    return [value for part in parts if part for value in part.values()]


def _fresh_objects(objects: Any) -> Any:
    copy = objects.copy()
    for at, item in np.ndenumerate(objects):
        if is_active(item):
            copy[at] = _fresh(item)
    return copy


def _fresh_table(table: Any) -> Any:
    copy = table.copy()
    for at, dtype in enumerate([table.dtype] if table.ndim == 1 else table.dtypes):
        if dtype == np.dtype(object):
            column = np.s_[:] if table.ndim == 1 else np.s_[:, at]
            copy.iloc[column] = _fresh_objects(table.iloc[column].to_numpy())
    return copy


def _fresh(leaf: Any) -> Any:
    """Numbers too are made anew, since an engine may know active values by their identity."""
    return leaf.copy(order="K") if functors.is_array(leaf) else leaf * 1
