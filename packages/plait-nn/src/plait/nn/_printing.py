"""Showing a model as a tree, with its counts of parameters."""

import functools
import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait import functors
from plait.functors.origins import is_plaits


def call_of(layer: Any) -> str | None:
    """Write a layer as the call that makes it, without defaults, or give None if unknown."""
    author = next(cls for cls in type(layer).__mro__ if "__init__" in vars(cls))
    if getattr(author, "_settings", None) is None or _has_own_constructor(author):
        return None
    try:
        settings = layer._settings()
    except (AttributeError, TypeError):  # A gradient, or a mapped tree, lacks some of the leaves.
        return None
    if settings is None:
        return None
    parameters = inspect.signature(author).parameters
    kept = {
        name: _kept(layer, name)
        for name, parameter in parameters.items()
        if name not in settings or parameter.kind is not parameter.KEYWORD_ONLY
    }
    words = []
    for name, value in (kept | settings).items():
        parameter = parameters[name]
        if value is not None and _word(value) != _word(parameter.default):
            is_named = parameter.kind is parameter.KEYWORD_ONLY
            words.append(f"{name}={_word(value)}" if is_named else _word(value))
    return f"{type(layer).__name__}({', '.join(words)})"


def _kept(layer: Any, name: str) -> Any:
    """Give an argument as the layer keeps it, or None for one that is not shown."""
    value = None if name == "rng" else vars(layer).get(name)
    return value is not None if name == "bias" else value


def _has_own_constructor(cls: type) -> bool:
    """Tell a user's subclass, whose arguments the inherited settings would misdescribe."""
    return "_settings" not in vars(cls) and not is_plaits(cls.__module__)


def tree_of(model: Any) -> str:
    """Write a model with one layer to a line."""
    return "\n".join(_lines(model, "", "", ""))


def count_parameters(tree: Any) -> int:
    """Count the numbers that train. A tied array counts once."""
    return sum(math.prod(getattr(leaf, "shape", ())) for leaf in functors.trainables(tree))


def _lines(node: Any, indent: str, label: str, end: str) -> Iterator[str]:
    is_layer = hasattr(type(node), "_settings")
    call = call_of(node) if is_layer else None
    children = [] if call else _children(node)
    count = count_parameters(node) if is_layer else 0
    remark = f"  # {count:,} parameter{'s' * (count != 1)}" if count else ""
    opening, closing = _brackets(node)
    if not children:
        text = call or (opening + closing if is_layer else _word(node))
        yield f"{indent}{label}{text}{end}{remark}"
        return
    yield f"{indent}{label}{opening}"
    for name, child in children:
        yield from _lines(child, indent + "  ", name, ",")
    yield f"{indent}{closing}{end}{remark}"


def _children(node: Any) -> list[tuple[str, Any]]:
    """List what to show under a node, with labels. A collection of settings stays on one line."""
    if hasattr(type(node), "_settings"):
        shown = {name: value for name, value in vars(node).items() if name != "_mode"}
        if list(shown) == ["layers"] and isinstance(shown["layers"], list | tuple):
            return [("", layer) for layer in shown["layers"]]
        if list(shown) == ["layers"] and isinstance(shown["layers"], dict):
            shown = shown["layers"]
        return [(f"{name}=", value) for name, value in shown.items()]
    if not any(callable(part) or functors.is_array(part) for part in functors.fcollect(node)):
        return []
    if isinstance(node, dict):
        return [(f"{key!r}: ", value) for key, value in node.items()]
    return [("", item) for item in node] if isinstance(node, list | tuple) else []


def _brackets(node: Any) -> tuple[str, str]:
    known: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")"), dict: ("{", "}")}
    return known.get(type(node), (f"{type(node).__name__}(", ")"))


def _word(value: Any) -> str:
    if functors.is_array(value):
        return f"{value.dtype}{list(value.shape)}"
    if functors.is_sparse(value):
        return f"sparse {value.dtype}{list(value.shape)}"
    if isinstance(value, np.random.Generator):
        return "Generator"
    if isinstance(value, functools.partial) and not hasattr(value, "__name__"):
        named = [f"{name}={_word(setting)}" for name, setting in value.keywords.items()]
        return f"partial({', '.join([_word(value.func), *map(_word, value.args), *named])})"
    if inspect.isroutine(value) or isinstance(value, np.ufunc):
        return str(value.__name__)
    if hasattr(type(value), "_settings"):
        return call_of(value) or f"{type(value).__name__}(...)"
    return repr(value)
