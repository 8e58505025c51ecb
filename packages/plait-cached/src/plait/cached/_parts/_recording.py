"""A part's run, as one step on the general tier's tape."""

import cmath
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from plait.compiler import Declined, PartLauncher, Paused
from plait.rules.engine import Slot, Totals

from .._general import IDLE, Tape, call, state, under, write
from ._layouts import Order, in_order

Target = Slot | list[Slot | None]  # A list of numbers has a slot for each that is active.
Backward = Callable[[Paused, Sequence[Any], Collection[int]], Sequence[Any]]

_LARGEST_FILE = 1 << 28  # In bytes. A copy of a larger one might not fit in memory.


def has_active(tape: Tape, sources: Sequence[Any], places: Sequence[int]) -> bool:
    for at in places:
        source = sources[at]
        if any(map(tape.holds, source)) if type(source) is list else tape.holds(source):
            return True
    return False


def are_finite(values: Sequence[Any]) -> bool:
    for value in values:
        if type(value) is ndarray or type(value) is list:
            if not np.isfinite(value).all():
                return False
        elif value is not None and not cmath.isfinite(value):
            return False
    return True


def listed(values: Sequence[Any]) -> int:
    """Count the items of those values that are lists."""
    return sum([len(value) for value in values if type(value) is list])


def target_of(tape: Tape, value: Any) -> Target | None:
    if type(value) is not list:
        return tape.slot_of(value)
    slots = [*map(tape.slots.get, map(id, value))]
    return slots if any(slots) else None


def targets_of(tape: Tape, launcher: PartLauncher, sources: Sequence[Any]) -> dict[int, Target]:
    """Where the cotangent of each input goes, for those that are active now."""
    return {at: x for at in launcher.trainable if (x := target_of(tape, sources[at])) is not None}


def lasting(
    tape: Tape, launcher: PartLauncher, values: list[Any], targets: Collection[int], is_last: bool
) -> list[Any]:
    """The inputs, in C's order, and safe until the backward pass.

    That pass undoes any write to an active array. A constant is copied, as it is for any rule,
    unless the part ``is_last``, and so nothing else can write to it.
    """
    for at in launcher.arrays:
        array = values[at]
        is_safe = not targets or at in targets or (is_last and at not in launcher.written)
        if not is_safe:
            if array.nbytes > _LARGEST_FILE and isinstance(array.base, np.memmap):
                raise Declined("it would have to copy a large mapped file")
            keep = tape.snapshots.of if at in launcher.written else tape.snapshots.of_operand
            array = keep(array)
        values[at] = array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    return values


def record(
    tape: Tape,
    launcher: PartLauncher,
    backward: Backward,
    run: Paused,
    sources: Sequence[Any],
    objects: Sequence[Any],
    targets: dict[int, Target],
    orders: Mapping[int, Order],
) -> Any:
    """Make a run's outputs active, and its changes, and give its result.

    Args:
        orders: For the outputs that NumPy would not give in C's order.
    """
    outputs, run.outputs = run.outputs, []  # The backward pass need not keep them alive.
    if targets:
        results: list[Any] = []
        for at, reaching in launcher.sources.items():
            output = outputs[at]
            if at in run.views or reaching.isdisjoint(targets) or type(output) is int:
                results.append(Unused(output))
            elif type(output) is list:
                results.append([*map(tape.activate, output)])
            else:
                results.append(tape.activate(output))
        tape.entries.append((_pull, results, backward, run, targets, launcher.sources))
    for at, final in launcher.written.items():
        write(sources[at], ..., outputs[final])
    if orders:  # One array may be several outputs.
        moved = {
            id(outputs[at]): in_order(outputs[at], order)
            for at, order in orders.items()
            if at not in run.views
        }
        outputs = [moved.get(id(output), output) for output in outputs]
    result, changes = launcher.result(outputs, objects)
    for changed, new in changes:
        if type(changed) is list:
            changed[:] = new
        else:
            (changed if type(changed) is dict else vars(changed)).update(new)
    if run.server:
        under(IDLE, run.finish)
    return result


def hold(tape: Tape, variables: Collection[Any]) -> None:
    """Put off what the end of a function would finalise, until what follows has been reversed."""
    tape.entries.append((_let_go, [x for x in variables if type(x) is not ndarray]))


def _let_go(totals: Totals, entry: tuple[Any, ...]) -> None:
    """The step of the backward pass for `hold`, which has only to be dropped."""


class Unused(Slot):
    """The slot of an output that has no cotangent of its own."""

    __slots__ = ()

    def __init__(self, value: Any) -> None:
        super().__init__(value if type(value) is ndarray else np.asarray(value))


def _pull(totals: Totals, entry: tuple[Any, ...]) -> None:
    _, results, backward, run, targets, sources = entry
    if state.tape is not IDLE:
        return _pull_differentiably(totals, results, backward, run, targets)
    seeds, unused = [], []
    for at, result in enumerate(results):
        seed = _gathered(totals, result) if type(result) is list else totals.pop(result)
        if seed is None:
            unused.append(at)
            seed = _zero(result)
        seeds.append(as_seed(seed))
    if unused:  # A cotangent of zero is not the same as none, once it meets a NaN.
        used = [reaching for at, reaching in enumerate(sources.values()) if at not in unused]
        targets = {at: x for at, x in targets.items() if any(at in reaching for reaching in used)}
    if targets:
        cotangents = backward(run, seeds, unused)
        for at, target in targets.items():
            for slot, part in spread(target, cotangents[at]):
                totals.add(slot, part)
    return None


def as_reals(value: Any) -> Any:
    """An array, with a last axis for the two parts of a complex one."""
    array = np.asarray(value)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def as_seed(seed: Any) -> Any:
    if type(seed) is np.float64:
        return seed
    if not (seed := as_reals(seed)).ndim:
        return float(seed)
    return seed if seed.flags.c_contiguous and seed.flags.aligned else seed.copy()


def spread(target: Target, cotangent: Any) -> list[tuple[Slot, Any]]:
    """Pair an input's slots with their parts of its cotangent."""
    if isinstance(target, list):
        return [pair for pair in zip(target, cotangent, strict=True) if pair[0] is not None]  # type: ignore[misc]
    return [(target, cotangent if target.shape else target.dtype.type(cotangent))]


def _gathered(totals: Totals, slots: list[Slot]) -> Any:
    parts = [*map(totals.pop, slots)]
    if all(part is None for part in parts):
        return None
    return np.array([0 if part is None else part for part in parts], slots[0].dtype)


def _zero(result: Slot | list[Slot]) -> Any:
    if isinstance(result, list):
        return np.zeros(len(result), result[0].dtype if result else float)
    return np.zeros(result.shape, result.dtype)


def _pull_differentiably(
    totals: Totals, results: list[Any], backward: Backward, run: Paused, targets: dict[int, Target]
) -> None:
    """Serve a pullback that is itself differentiated, in its cotangent.

    It is linear, so each element's cotangent scales one row of the Jacobian, which is a constant.
    """
    for at, result in enumerate(results):
        others = [other for other in range(len(results)) if other != at]
        for place, slot in enumerate(result if type(result) is list else [result]):
            if (seed := totals.pop(slot)) is None:
                continue
            halves = [(1, seed)]
            if slot.dtype.kind == "c":
                halves = [(1, call(np.real, seed)), (1j, call(np.imag, seed))]  # type: ignore[list-item]
            for (unit, half), element in itertools.product(halves, range(math.prod(slot.shape))):
                seeds = [*map(_zero, results)]
                seeds[at].flat[place + element] = unit
                row = under(IDLE, backward, run, [*map(as_seed, seeds)], others)
                weight = call(np.take, half, element)
                for given, target in targets.items():
                    for source, part in spread(target, row[given]):
                        totals.add(source, call(np.multiply, weight, part))
