"""Finding the parameters that a rebuilt tree would leave behind, and so get no gradient for."""

import functools
import gc
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ._branches import Branch, path_to
from ._flattened import Flattened
from ._keypath import KeyPath
from ._leaves import ARRAY, OPAQUE, SORTS, is_inexact, is_sparse
from ._nodes import KINDS, is_marked
from .origins import is_users, package_of
from .parts import global_names

_INERT = (type(None), str, bytes, int, type, ModuleType, range, CodeType)
_FUNCTIONS = (FunctionType, MethodType, BuiltinFunctionType, functools.partial)


def check_rebuildable(flat: Flattened) -> None:
    """Raise a ValueError, by path, if rebuilding the tree would leave a parameter behind.

    That happens to a parameter reached through a closure or bound method in the tree, through an
    object that is not a node, or through a dataclass attribute that is not a field.

    >>> import numpy as np
    >>> from plait.functors import flatten
    >>> weight = np.ones(2)
    >>> check_rebuildable(flatten({"weight": weight, "decode": weight.dot}))
    Traceback (most recent call last):
    ValueError: decode is a function that reaches the tree's own parameter weight...
    """
    opaque, irregular = flat._suspects()
    suspects = [index for index in opaque if not _is_inert(flat.leaves[index])]
    if suspects:
        owners = _owners(flat)
        for index in suspects:
            if fault := _fault(flat.leaves[index], flat, owners):
                raise ValueError(f"{flat.paths()[index].describe()} {fault}")
    for branch in irregular:
        if branch.kind.may_have_extras:
            _check_extras(branch, flat)
        else:
            _check_cached_properties(branch, flat)


def _check_cached_properties(branch: Branch, flat: Flattened) -> None:
    """What one has stored would train on its own, and no gradient would reach its sources."""
    for name in branch.kind.cached_properties if branch.kind.trainable is None else ():
        if Flattened(vars(branch.node).get(name)).parameters:
            path = KeyPath(*path_to(branch, flat._root), name)
            raise ValueError(
                f"{path} is a cached property that has stored floats, so no gradient would pass "
                "through it. Make it a plain property, or, if it is a constant, leave it out of "
                "the class's trainable."
            )


def _check_extras(branch: Branch, flat: Flattened) -> None:
    for name, value in branch.kind.extras(branch.node).items():
        fault = None if _is_inert(value) else _fault(value, flat, _owners(flat))
        if any(map(is_inexact, Flattened(value).leaves)):
            fault = (
                f"holds floats but is not a field of {branch.kind.cls.__name__}, so no gradient "
                "would pass through it. Make it a field, or a property if it follows from others."
            )
        if fault:
            path = KeyPath(*path_to(branch, flat._root), name)
            raise ValueError(f"{path} {fault}")


def _fault(leaf: Any, flat: Flattened, owners: dict[int, int]) -> str | None:
    """Say how an opaque leaf strands a parameter, if it does."""
    is_function = isinstance(leaf, _FUNCTIONS)
    for reached in _reachable(leaf):
        if id(reached) in owners:
            what = "a function" if is_function else f"a {type(leaf).__name__}"
            return (
                f"is {what} that reaches the tree's own parameter "
                f"{flat.paths()[owners[id(reached)]].describe()}, and would go on using the "
                "original when the tree is rebuilt. Hold the layer or array as an attribute of a "
                "Module or @functor class instead."
            )
        if not is_function and is_marked(type(reached)) and Flattened(reached).parameters:
            return (
                f"is a {type(leaf).__name__} that holds a {type(reached).__name__} but is not a "
                "node, so those parameters would get no gradient. Mark its class with @functor, "
                "or make it a Module."
            )
    return None


def _owners(flat: Flattened) -> dict[int, int]:
    """Map the identity of each trainable array, and of each number's parent, to that leaf."""
    numbers = {index for index in flat.trainable if SORTS[type(flat.leaves[index])] != ARRAY}
    owners = {id(flat.leaves[index]): index for index in flat.trainable if index not in numbers}
    for branch in flat._branches if numbers else ():
        if branch.kind.has_identity or branch.kind.cls is not tuple:
            owners.update((id(branch.node), c) for c in numbers.intersection(branch.children))
    return owners


def _is_inert(value: Any) -> bool:
    """Tell at a glance that a value leads to no parameter."""
    if type(value) is FunctionType:
        body = getattr(value, "__wrapped__", value)  # A library's decorator closes over its body.
        is_closed = getattr(body, "__closure__", True) is None
        # Not only __module__, which functools.wraps may have lent to a wrapper of the user's.
        is_theirs = is_users(value.__module__) or is_users(value.__globals__.get("__name__"))
        return is_closed and not is_theirs
    if isinstance(value, _INERT):
        return True
    package = package_of(type(value).__module__)
    return package in ("numpy", "cupy", "cupyx", "logging") and not hasattr(value, "shape")


def _reachable(start: Any) -> Iterator[Any]:
    seen = {id(start): start}
    stack = [start]
    while stack:
        value = stack.pop()
        yield value
        for referent in _referents(value):
            if id(referent) not in seen and not _is_inert(referent):
                seen[id(referent)] = referent
                stack.append(referent)


def _referents(value: Any) -> list[Any]:
    if is_sparse(value):
        return [getattr(value, "data", None)]
    if SORTS[type(value)] != OPAQUE:
        return [getattr(value, "base", None)]  # A view reaches the array that it looks into.
    if isinstance(value, FunctionType):
        found = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        if is_users(value.__globals__.get("__name__")):
            found += [value.__globals__.get(name) for name in global_names(value.__code__)]
        return found
    if (kind := KINDS[type(value)]) is not None:
        return list(kind.children(value)[1])
    return [] if hasattr(value, "gi_frame") or hasattr(value, "f_back") else gc.get_referents(value)
