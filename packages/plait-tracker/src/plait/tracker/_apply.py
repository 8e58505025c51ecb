"""Running one operation on tracked values, and recording it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from plait import functors, rules
from plait.rules import rule_for
from plait.rules.engine import (
    Composite,
    NonDifferentiable,
    Rule,
    ScalarRule,
    Slot,
    Slots,
    captured_value_error,
    detecting_nans,
    is_setting,
    level_of,
    watch_for_nans,
)

from ._memory import Step, view_of
from ._refusals import check_constant
from ._tape import Tape, layout_of, undo_directly, undo_rule
from ._values import Tracked, TrackedArray, current, plain, resolve, stale, tracked

Function = Callable[..., Any]

_RESULTS = frozenset({np.ndarray, np.float64, np.float32})
_SETTINGS = frozenset({float, int, bool, complex, np.int64, str, slice, type(None), type(...)})
_LEAVES = _RESULTS | _SETTINGS
_BUFFER_MAKERS = frozenset({np.zeros_like, np.ones_like, np.empty_like})


def apply(
    f: Function, args: tuple[Any, ...], kwargs: dict[str, Any], forward: Function | None = None
) -> Any:
    """Call ``f`` by its rule, on the tape of the innermost call that any argument belongs to.

    ``forward`` is the operator that was written, which differs from ``f`` on Python floats.
    """
    rule = rule_for(f)
    if rule is not None and not kwargs and len(args) in rule.direct_counts:
        result = _record_directly(rule, args)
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
            lower = plain if rule.is_builtin else _plain_copy
            result = rule.function(*_mapped(lower, args), **_mapped(lower, kwargs))
            return as_buffer(result, tape) if f in _BUFFER_MAKERS else result
    if kwargs and innermost_tape(kwargs.values()) is not None:
        raise captured_value_error(f)
    if rule.is_view and isinstance(source := resolve(args[0]), TrackedArray):
        return _apply_view(rule, source, args[1:], kwargs)
    return _record(rule, tape, args, kwargs, forward)


def innermost_tape(values: Iterable[Any]) -> Tape | None:
    """Find the highest tape among the tracked leaves of some trees."""
    best = None
    for value in values:
        cls = type(value)
        if cls in _LEAVES:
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


def _record_directly(rule: Rule, args: tuple[Any, ...]) -> Any:
    """The short way, for one of plait's own rules on arrays of one call and plain settings."""
    tape, values, targets, constants = None, [*args], [], []
    for at, arg in enumerate(args):
        cls = type(arg)
        if cls is TrackedArray and arg._view is None and (tape is None or arg._tape is tape):
            tape, values[at] = arg._tape, arg._value
            targets.append((at, arg._slot))
        elif cls is ndarray and not arg.dtype.hasobject:
            constants.append(at)
        elif cls not in _SETTINGS:
            return NotImplemented
    if tape is None or not tape.level or detecting_nans.get():
        return NotImplemented
    for at in constants:
        values[at] = tape.snapshots.of(args[at])
    result, pullback = rule.body(*values)
    if type(result) in _RESULTS and result.dtype.kind == "f":
        output: Any = tracked(result, tape)
        slots: Slot | Slots = output._slot
    else:
        output, slots = _track_tree(rule, tape, result)
    tape.entries.append((undo_directly, slots, pullback, targets))
    return output


def _record(
    rule: Rule,
    tape: Tape,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    forward: Function | None = None,
) -> Any:
    values: list[Any] = []
    targets: list[Slot | Slots | None] = []
    for arg in args:
        if type(arg) is TrackedArray and arg._tape is tape and arg._view is None:
            values.append(arg._value)
            targets.append(arg._slot)
        elif type(arg) in _SETTINGS:
            values.append(arg)
            targets.append(None)
        else:
            value, target = _lower(arg, tape)
            values.append(value)
            targets.append(target)
    if type(rule) is ScalarRule:
        for partial, target in zip(rule.partials, targets, strict=True):
            if target is not None:
                partial.check_known()
        result = (forward or rule.function)(*values)
        pullback = rule.pullback(values, result)
    elif kwargs:
        result, pullback = rule.body(*values, **tape.snapshots.of(kwargs))
    else:
        result, pullback = rule.body(*values)
    if detecting_nans.get():
        pullback = watch_for_nans(rule.name, values, result, pullback)
    if type(result) in _RESULTS and result.dtype.kind == "f":
        output: Any = tracked(result, tape)
        slots: Slot | Slots = output._slot
    else:
        output, slots = _track_tree(rule, tape, result)
    if not rule.is_builtin:
        for leaf in functors.fleaves(output):
            _lock_aliases(rule, leaf, args)
    tape.entries.append((undo_rule, slots, rule, pullback, targets))
    return output


def _track_tree(rule: Rule, tape: Tape, result: Any) -> tuple[Any, Slot | Slots]:
    flat = functors.flatten(result)
    trainable = set(flat.trainable)
    leaves = []
    for at, leaf in enumerate(flat.leaves):
        if level_of(leaf) >= tape.level:
            raise captured_value_error(rule.function)
        check_constant(leaf)
        leaves.append(tracked(leaf, tape) if at in trainable else _plain_copy(leaf))
    output = flat.rebuild(leaves)
    if isinstance(output, Tracked):
        return output, output._slot
    slots = [leaf._slot if at in trainable else None for at, leaf in enumerate(leaves)]
    return output, Slots(layout_of(flat), slots)


def _lower(arg: Any, tape: Tape) -> tuple[Any, Slot | Slots | None]:
    """Give the value that a rule is to see for an argument, and where its cotangent goes."""
    if type(arg) in _LEAVES:
        if type(arg) is np.ndarray and arg.dtype.kind == "O":
            check_constant(arg)
        return tape.snapshots.of(arg), None
    if isinstance(arg, Tracked):
        arg = current(arg)
        if isinstance(arg, Tracked) and arg._tape is tape:
            return arg._value, arg._slot
        return tape.snapshots.of(arg), None
    if is_setting(arg):
        return arg, None
    if type(arg) is tuple and _LEAVES.issuperset(map(type, arg)):
        return tape.snapshots.of(arg), None
    flat = functors.flatten(arg)
    if flat.leaves and flat.leaves[0] is arg:
        check_constant(arg)
        return tape.snapshots.of(arg), None
    lowered = [_lower(leaf, tape) for leaf in flat.leaves]
    slots: list[Any] = [slot for _, slot in lowered]
    target = Slots(layout_of(flat), slots) if any(slots) else None
    return flat.rebuild([value for value, _ in lowered]), target


def _apply_view(rule: Rule, source: Tracked, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Apply a function whose result may share the memory of its first argument."""
    if rule.function is operator.getitem:
        return source[rest[0]]  # type: ignore[index]
    tape, view = source._tape, source._view
    rest, kwargs = tape.snapshots.of(rest), tape.snapshots.of(kwargs) if kwargs else kwargs
    layout = stale(source)
    if view is None or not view.memory.version:
        output = _record(rule, tape, (source, *rest), kwargs)
    else:
        output = tracked(_replay(layout, rule, rest, kwargs), tape)
    if isinstance(output, TrackedArray) and np.may_share_memory(stale(output), layout):
        is_half = rule.function in (np.real, np.imag)
        step: Step = (rule.function, (), {}) if is_half else (_replay, (rule, rest, kwargs), {})
        output._view = view_of(source).child(step)
    elif view is not None and view.memory.version:
        output = _record(rule, tape, (source, *rest), kwargs)
    return output


def _replay(array: Any, rule: Rule, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return rule.call_function((array, *rest), kwargs)


def _lock_aliases(rule: Rule, output: Any, args: Sequence[Any]) -> None:
    """A rule may return its argument. A write to either would then have to reach the other."""
    for arg in map(resolve, args) if isinstance(output, TrackedArray) else ():
        if isinstance(arg, TrackedArray) and np.may_share_memory(
            stale(output), stale(current(arg))
        ):
            reason = f"whose memory the argument and the result of {rule.name} share"
            view_of(arg).memory.lock = view_of(output).memory.lock = reason


def _mapped(f: Function, tree: Any) -> Any:
    """Apply ``f`` to the tracked leaves of a tree, rebuilding only what holds some."""
    cls = type(tree)
    if cls in _LEAVES:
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


def _plain_copy(x: Any) -> Any:
    """Code outside plait gets copies: it might write to what a pullback keeps."""
    x = plain(x)
    return x.copy(order="K") if functors.is_array(x) else x
