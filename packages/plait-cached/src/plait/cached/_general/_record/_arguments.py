"""A call's arguments, as its rule is to see them."""

from typing import Any

from numpy import ndarray

from plait import devices, functors
from plait.rules import GradientError
from plait.rules.engine import (
    Rule,
    ScalarRule,
    Slot,
    Slots,
    captured_value_error,
    level_of,
    user_line,
)

from ._memory import owner_of
from ._reach import reaches_active
from ._results import emptied, fresh
from ._tape import Tape
from ._values import (
    INERT,
    NUMERIC,
    SCALARS,
    duplicate,
    is_array,
    is_masked,
    is_numeric,
    is_wrapper,
    overridden_by,
)


class Call:
    """The arguments of a call as its rule gets them, and where their cotangents go.

    Attributes:
        args: Active values as they are, since writes to those are undone, and copies of the rest.
        is_suspect: Some argument is not a tree, and has an active value inside.
    """

    __slots__ = ("_rule", "_tape", "args", "is_suspect", "targets")

    def __init__(self, tape: Tape, rule: Rule, args: tuple[Any, ...]) -> None:
        self._tape, self._rule, self.is_suspect = tape, rule, False
        self.args: list[Any] = []
        self.targets: list[Slot | Slots | None] = []
        for arg in args:
            cls = type(arg)
            if cls in INERT:
                value, target = arg, None
            elif cls in NUMERIC or is_array(arg):
                value, target = self._leaf(arg)
            else:
                value, target = self._tree(arg)
            self.args.append(value)
            self.targets.append(target)
        if isinstance(rule, ScalarRule):
            for partial, target in zip(rule.partials, self.targets, strict=True):
                if target is not None:
                    partial.check_known()

    def setting(self, value: Any) -> Any:
        """Give a keyword argument, which has no place in the pullback's result."""
        if type(value) in INERT:
            return value
        value, target = self._tree(value)
        if target is not None:
            raise captured_value_error(self._rule.function)
        return value

    def _tree(self, tree: Any) -> tuple[Any, Any]:
        if type(tree) is tuple and INERT.issuperset(map(type, tree)):
            return tree, None
        layout = functors.flatten(tree)
        if len(layout.leaves) == 1 and layout.leaves[0] is tree:
            return self._leaf(tree)
        pairs = [self._leaf(leaf) for leaf in layout.leaves]
        slots = [slot for _, slot in pairs]
        rebuilt = layout.rebuild([value for value, _ in pairs])
        return rebuilt, Slots(emptied(layout), slots) if any(slots) else None

    def _leaf(self, leaf: Any) -> tuple[Any, Any]:
        tape = self._tape
        if not is_numeric(leaf):
            if is_wrapper(leaf):
                return self._leaf(unwrapped(leaf))
            if type(leaf) not in INERT and reaches_active(tape, (leaf,)):
                self.is_suspect = True
            return tape.snapshots.of(leaf) if functors.is_array(leaf) else leaf, None
        slot = tape.slot_of(leaf)
        if slot is None and is_array(leaf) and leaf.dtype.hasobject:
            self.is_suspect |= reaches_active(tape, (leaf,))
        if slot is not None and is_masked(leaf):
            raise subclass_error(leaf)  # The rule would know nothing of the mask.
        if type(leaf) not in NUMERIC and "__array_wrap__" in overridden_by(leaf):
            raise subclass_error(leaf)  # NumPy would let it change the result.
        return leaf if slot is not None or type(leaf) in SCALARS else _snapshot(tape, leaf), slot


def _snapshot(tape: Tape, array: Any) -> Any:
    """A copy of an array that is constant on this tape, which later writes do not reach."""
    if tape.is_outermost or not tape.outer.is_active(array):
        return tape.snapshots.of(array)
    return fresh(tape, array)


def kept(tape: Tape, x: Any) -> Any:
    """What one of plait's own pullbacks may keep of a value that is constant on this tape."""
    if type(x) is not ndarray:
        return x
    if tape.is_outermost:
        return tape.snapshots.of_operand(x)
    if tape.borrowed is None or not tape.outer.is_active(x):
        return _snapshot(tape, x)
    owner = owner_of(x)
    tape.borrowed[id(owner)] = owner
    return x


def subclass_error(array: Any) -> GradientError:
    """The error for an array whose class has operations of its own, where a gradient is needed."""
    return GradientError(
        f"{user_line()} needs a gradient through an array of class {type(array).__name__}, which "
        "changes NumPy's operations in ways that Cached cannot follow. Use a plain array: "
        "np.asarray gives one."
    )


def unwrapped(wrapper: Any) -> Any:
    """The array in another engine's wrapper, which must not be recording."""
    if level_of(wrapper):
        raise GradientError(
            f"{user_line()} gives Cached a value that another engine is differentiating. Engines "
            "do not nest in each other: pass the same backend to both gradient calls."
        )
    return devices.unwrap(wrapper)


def as_constants(tape: Tape, tree: Any, *, keep_outer: bool = False) -> Any:
    """A tree with copies in place of its active leaves, which enclosing tapes may still follow."""
    if type(tree) in INERT or (type(tree) is tuple and INERT.issuperset(map(type, tree))):
        return tree

    def constant(leaf: Any) -> Any:
        if keep_outer:
            return fresh(tape, leaf) if tape.holds(leaf) else leaf
        return duplicate(leaf) if tape.is_active(leaf) else leaf

    if is_numeric(tree):
        return constant(tree)
    layout = functors.flatten(tree)
    if not any(map(tape.is_active, layout.leaves)):
        return tree
    return layout.rebuild([*map(constant, layout.leaves)])
