"""Choosing how a call on tracked values is served, and on which tape."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from plait import functors, rules
from plait.rules import rule_for
from plait.rules.engine import (
    Composite,
    NonDifferentiable,
    Rule,
    captured_value_error,
)

from ._conversions import check_not_in_solver
from ._memory import Step, view_of
from ._record import LEAVES, Function, record, record_directly
from ._tape import Tape
from ._values import Tracked, TrackedArray, plain, plain_copy, resolve, stale, tracked

_BUFFER_MAKERS = frozenset({np.zeros_like, np.ones_like, np.empty_like})


def apply(
    f: Function, args: tuple[Any, ...], kwargs: dict[str, Any], forward: Function | None = None
) -> Any:
    """Call ``f`` by its rule, on the tape of the innermost call that any argument belongs to.

    ``forward`` is the operator that was written, which differs from ``f`` on Python floats.
    """
    rule = rule_for(f)
    if rule is not None and not kwargs and len(args) in rule.direct_counts:
        result = record_directly(rule, args)
        if result is not NotImplemented:
            return result
    tape = innermost_tape((*args, *kwargs.values()) if kwargs else args)
    if tape is None:
        return (forward or f)(*_mapped(resolve, args), **_mapped(resolve, kwargs))
    if rule is None:
        raise rules.NoRuleError.for_function(f)
    rule, args, kwargs = rule.bind(args, kwargs)
    if type(rule) is not Rule:
        if isinstance(rule, Composite):
            return rule.body(*args, **kwargs)
        if isinstance(rule, NonDifferentiable):
            check_not_in_solver()
            lower = plain if rule.is_builtin else plain_copy
            result = rule.function(*_mapped(lower, args), **_mapped(lower, kwargs))
            return as_buffer(result, tape) if f in _BUFFER_MAKERS else result
    if kwargs and innermost_tape(kwargs.values()) is not None:
        raise captured_value_error(f)
    if rule.is_view and isinstance(source := resolve(args[0]), TrackedArray):
        return _apply_view(rule, source, args[1:], kwargs)
    return record(rule, tape, args, kwargs, forward)


def innermost_tape(values: Iterable[Any]) -> Tape | None:
    """Find the highest tape among the tracked leaves of some trees."""
    best = None
    for value in values:
        cls = type(value)
        if cls in LEAVES:
            continue
        if isinstance(value, Tracked):
            tape: Tape | None = value._tape
            if not value._tape.level:
                value = resolve(value)
                tape = value._tape if isinstance(value, Tracked) else None
        elif cls is tuple or cls is list:
            tape = innermost_tape(value)
        else:
            tape = innermost_tape(x for x in functors.fleaves(value) if isinstance(x, Tracked))
        if tape is not None and (best is None or tape.level > best.level):
            best = tape
    return best


def as_buffer(result: Any, tape: Tape) -> Any:
    """Track a new constant array, so that values which need a gradient may be written into it."""
    return tracked(result, tape) if functors.trainables(result) else result


def _apply_view(rule: Rule, source: Tracked, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Apply a function whose result may share the memory of its first argument."""
    if rule.function is operator.getitem:
        return source[rest[0]]  # type: ignore[index]
    tape, view = source._tape, source._view
    rest, kwargs = tape.snapshots.of(rest), tape.snapshots.of(kwargs) if kwargs else kwargs
    layout = stale(source)
    if view is None or not view.memory.version:
        output = record(rule, tape, (source, *rest), kwargs)
    else:
        output = tracked(_replay(layout, rule, rest, kwargs), tape)
    if isinstance(output, TrackedArray) and np.may_share_memory(stale(output), layout):
        is_half = rule.function in (np.real, np.imag)
        step: Step = (rule.function, (), {}) if is_half else (_replay, (rule, rest, kwargs), {})
        output._view = view_of(source).child(step)
    elif view is not None and view.memory.version:
        output = record(rule, tape, (source, *rest), kwargs)
    return output


def _replay(array: Any, rule: Rule, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return rule.call_function((array, *rest), kwargs)


def _mapped(f: Function, tree: Any) -> Any:
    """Apply ``f`` to the tracked leaves of a tree, rebuilding only what holds some."""
    cls = type(tree)
    if cls in LEAVES:
        return tree
    if isinstance(tree, Tracked):
        return f(tree)
    if cls is tuple:
        return tuple([_mapped(f, item) for item in tree])
    if cls is dict and not tree:
        return tree
    flat = functors.flatten(tree)
    if not any(isinstance(leaf, Tracked) for leaf in flat.leaves):
        return tree
    return flat.rebuild([f(leaf) if isinstance(leaf, Tracked) else leaf for leaf in flat.leaves])
