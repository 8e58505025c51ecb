"""Recognising a model that a loss only consults, such as the teacher in distillation.

The models that are running are found on the call stack. That sees any method, and not only
``__call__``, and costs nothing to the layers that have no mode.
"""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

from plait import functors
from plait.rules.context import followed_call
from plait.rules.engine import is_active

from ._module import Module


def is_in_teacher() -> bool:
    """Tell whether the innermost running model that has parameters is a teacher.

    A teacher is no part of what is being differentiated, and was called on constant input.
    """
    if (call := followed_call()) is None:
        return False
    args, frames = call
    methods = [frame for frame in frames if frame.f_code.co_varnames[:1] == ("self",)]
    for frame in methods:
        model, *inputs = _arguments(frame)
        if _holds_active(inputs):
            return False
        if parameters := _parameters(model):
            return not any(map(is_active, parameters)) and _is_apart(model, methods, args)
    return False


def _is_apart(model: Any, methods: list[FrameType], args: Sequence[Any]) -> bool:
    """Tell that no call of a model has active input, and that it is in no differentiated tree."""
    trees = {id(arg): arg for arg in args}
    for owner, *inputs in map(_arguments, methods):
        if owner is not model:
            trees[id(owner)] = owner
        elif _holds_active(inputs):
            return False
    for tree in trees.values():
        leaves = _leaves(tree, stop_at=model)
        if any(leaf is model for leaf in leaves) and any(map(is_active, leaves)):
            return False
    return True


def _arguments(frame: FrameType) -> Iterator[Any]:
    code, values = frame.f_code, frame.f_locals
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    count = code.co_argcount + code.co_kwonlyargcount + starred.bit_count()
    return map(values.get, code.co_varnames[: max(count, 1)])


def _holds_active(values: Iterable[Any]) -> bool:
    return any(is_active(value) or any(map(is_active, _leaves(value))) for value in values)


def _parameters(model: Any) -> list[Any]:
    """List the arrays that would train, if an object is a model at all."""
    if not (isinstance(model, Module) or callable(model)):
        return []
    try:
        return [leaf for leaf in functors.flatten(model).parameters if hasattr(leaf, "dtype")]
    except ValueError:  # With a cycle it is no tree.
        return []


def _leaves(tree: Any, stop_at: Any = None) -> list[Any]:
    try:
        return functors.fleaves(tree, is_leaf=lambda node: node is stop_at)
    except ValueError:  # A cycle.
        return []
