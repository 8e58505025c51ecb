"""Trees of numbers and arrays, as `plait.functors` sees them, while compiling."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Number, Numeric, ScalarType, describe
from .bits import Bits
from .heap import made_here
from .objects import Bound, Container, Function, Outside, has_only_fields, new_tuple

_PASSIVE = (type(None), str, np.dtype, Function, Bound, Bits)


def _opened(node: Any) -> Any:
    return node.opened() if isinstance(node, Outside) and node.opened else node


def _is_passive(leaf: Any) -> bool:
    is_function = isinstance(leaf, Outside) and type(leaf.example) is FunctionType
    return is_function or isinstance(leaf, _PASSIVE) or callable(leaf)


def _is_setting(leaf: Any) -> bool:
    """Tell a Python number, which in a model neither trains nor is stacked."""
    if not isinstance(leaf, Number):
        return type(leaf) in (bool, int, float)
    if leaf.scalar_type in (ScalarType.EITHER, ScalarType.MAYBE_BOXED):
        raise Declined("whether a number in a model trains depends on the path taken")
    return leaf.scalar_type is ScalarType.PYTHON


def children_of(node: Any) -> dict[Any, Any] | None:
    """Give None for a leaf."""
    if isinstance(node, tuple):
        return dict(enumerate(node))
    if not isinstance(node := _opened(node), Container):
        return None
    has_a_say = hasattr(node.cls, "trainable")
    if node.cls not in (list, dict) and (has_a_say or not has_only_fields(node)):
        raise Declined(f"{describe(node)} is taken apart as a tree")
    return dict(node.items)


def mapped(
    f: Callable[..., Any],
    tree: Any,
    *others: Any,
    keeps_rest: bool = True,
    is_differentiated: bool = False,
    has_settings: bool = False,
) -> Any:
    """Rebuild a tree with a function of each number or array, and of what other trees have there.

    A leaf of another tree stands for all of the branch that it is in place of. Without
    ``keeps_rest``, the other leaves of the tree become None. Among those are the settings of a
    model that is the caller's, or that ``is_differentiated``.
    """
    is_callers, tree = isinstance(tree, Outside), _opened(tree)
    if isinstance(tree, Container) and (is_callers or is_differentiated):
        has_settings |= not getattr(tree.cls, "__plait_functor__", True)
    if (children := children_of(tree)) is None:
        if _is_passive(tree) or (has_settings and _is_setting(tree)):
            return tree if keeps_rest else None
        if not isinstance(tree, Numeric | int | float):
            raise Declined(f"{describe(tree)} is in a tree that is differentiated or stacked")
        require_floats(leaf := memory.stored(memory.numeric(tree)))
        return f(leaf, *others)
    branches = [children_of(other) for other in others]
    if any(branch is not None and branch.keys() != children.keys() for branch in branches):
        raise Declined("two trees that must have one structure do not")
    made, options = {}, {"is_differentiated": is_differentiated, "has_settings": has_settings}
    for key, child in children.items():
        below = [
            x if parts is None else parts[key] for x, parts in zip(others, branches, strict=True)
        ]
        made[key] = mapped(f, child, *below, keeps_rest=keeps_rest, **options)
    if isinstance(tree, tuple):
        return new_tuple(type(tree), made.values())
    return Container(tree.cls, made, made_here())


def floats_in(tree: Any) -> list[Numeric]:
    """The leaves that can have derivatives, in the order in which `with_floats` replaces them."""
    found: list[Numeric] = []
    mapped(found.append, tree, is_differentiated=True)
    return [leaf for leaf in found if leaf.dtype.kind == "f"]


def with_floats(tree: Any, values: Any, *, keeps_rest: bool = False) -> Any:
    """Put the next of some values in place of each float. The rest becomes None, or is kept."""
    remaining = iter(values)

    def replaced(leaf: Numeric) -> Any:
        return next(remaining) if leaf.dtype.kind == "f" else leaf if keeps_rest else None

    return mapped(replaced, tree, keeps_rest=keeps_rest, is_differentiated=True)
