"""A part's first run, which changes nothing, and is compared with the general tier's."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from plait.compiler import PartLauncher, Paused
from plait.rules.engine import Slot

from .._general import IDLE, Tape, owner_of, under, walk
from .._native._agreement import Answer, difference, nudge
from ._layouts import Order, order_of
from ._recording import as_reals, as_seed, lasting, listed, spread, target_of, targets_of

_ENTERING = 1e-5  # About the seconds that it takes to enter and leave a part.
_PER_ITEM = 1e-6  # And for each number in a list that crosses.
_BACKWARD_SHARE = 2.5  # The general tier's backward pass seldom outlasts this many forward ones.


class Trial:
    """Machine code's run, made just before the general tier's.

    Attributes:
        found: The run, or why it stopped.
        seconds: Once they are compared, what the general tier took for both passes.
        speed: How many times faster machine code was.
        orders: Those of the general tier's outputs that are not in C's order.
        has_idle_output: It gave a constant, where machine code would give an active value.
    """

    def __init__(
        self,
        tape: Tape,
        launcher: PartLauncher,
        values: Sequence[Any],
        sources: Sequence[Any],
        objects: Sequence[Any],
        is_last: bool,
    ) -> None:
        self._objects, self._is_last = objects, is_last
        self._tape, self._launcher, self._sources = tape, launcher, sources
        values = [x.copy() if at in launcher.written else x for at, x in enumerate(values)]
        self._values = lasting(tape, launcher, values, (), is_last)
        arrays = [sources[at] for at in launcher.trainable if type(sources[at]) is np.ndarray]
        for array in arrays:  # So that all which leads to their buffers is recorded from here on.
            tape.expire_views(owner_of(array))
        self._start = len(tape.entries)
        self._targets = targets_of(tape, launcher, sources)
        self._views = tape.entries[self._start :]
        self._roots = list(dict.fromkeys(self._slots_of_inputs()))
        self._others = list(set(tape.slots.values()).difference(self._roots))
        self.found, self.speed = under(IDLE, launcher.forward, self._values, sources), 1.0
        self.orders: dict[int, Order] = {}
        self.has_idle_output = False
        self.seconds, self._started = 0.0, time.perf_counter()

    def _slots_of_inputs(self) -> Iterator[Slot]:
        for at, target in self._targets.items():
            if isinstance(target, list):
                yield from filter(None, target)
            elif type(source := self._sources[at]) is np.ndarray:
                buffer = self._tape.buffer_of(source)
                yield target if buffer is None else buffer.slot
            else:
                yield target

    def difference(self, result: Any) -> str | None:
        """Say how the general tier's result, its gradient or what it wrote differ, if they do."""
        forward = time.perf_counter() - self._started
        launcher, run = self._launcher, self.found
        assert isinstance(run, Paused)
        places = [_Place(at) for at in range(len(run.outputs))]
        outputs = {final: self._sources[at] for at, final in launcher.written.items()}
        outline, changes = launcher.result(places, self._objects)
        made = [(changed, _as_changed(changed, new)) for changed, new in changes]
        if not _matches((outline, changes), (result, made), outputs) or any(
            _form(output) != _form(run.outputs[at]) for at, output in outputs.items()
        ):
            return "the two tiers give values of different types"
        for at in run.views:
            if any(_overlap(x, outputs[at]) != _overlap(x, run.outputs[at]) for x in self._sources):
                return "only one tier gives a view"
        own = {at: x for at, x in outputs.items() if at not in launcher.written.values()}
        self.orders = {at: order for at, x in own.items() if (order := order_of(x))}
        self.has_idle_output = any(
            np.size(outputs[at]) and target_of(self._tape, outputs[at]) is None
            for at, reaching in launcher.sources.items()
            if not reaching.isdisjoint(self._targets) and type(outputs[at]) is not int
        )
        self._random = np.random.default_rng(0)
        self._weights = {
            at: self._weight_for(array)
            for at, output in enumerate(run.outputs)
            if (array := np.asarray(output)).dtype.kind in "fc" and at not in run.views
        }
        seeds = [
            pair
            for at, weight in self._weights.items()
            if (target := target_of(self._tape, outputs[at])) is not None
            for pair in spread(target, weight)
        ]
        with np.errstate(all="ignore"):
            return under(IDLE, self._compare, outputs, seeds, forward)  # type: ignore[no-any-return]

    def _weight_for(self, array: Any) -> Any:
        real, imag = self._random.uniform(0.5, 1.5, (2, *array.shape))
        return np.asarray(real + 1j * imag if array.dtype.kind == "c" else real, array.dtype)

    def _compare(self, outputs: dict[int, Any], seeds: list[Any], forward: float) -> str | None:
        start = time.perf_counter()
        general = self._answer(outputs, self._tape.entries[self._start :], seeds)
        backward = min(time.perf_counter() - start, _BACKWARD_SHARE * forward)
        native = self._natively(self._values)
        if native is None:
            return "machine code could not run it again"
        seconds = min(self._timed() for _ in range(2))
        self.seconds, crossing = forward + backward, listed([*self._sources, *outputs.values()])
        self.speed = self.seconds / (seconds + _ENTERING + _PER_ITEM * crossing)
        return difference(
            general, native, self._nudged, self._launcher.precision, self._launcher.is_approximate
        )

    def _answer(self, outputs: dict[int, Any], entries: list[Any], seeds: list[Any]) -> Answer:
        totals = walk(entries, seeds, [*self._roots, *self._others])
        unread = [np.max(np.abs(x), initial=0) for x in totals[len(self._roots) :] if x is not None]
        gradients = [
            as_reals(np.zeros(slot.shape, slot.dtype) if total is None else total)
            for slot, total in zip(self._roots, totals, strict=False)
        ]
        # The elements of a list are one quantity, as those of an array are.
        numbers = np.array([gradient for gradient in gradients if not gradient.ndim])
        return {
            "a value": [as_reals(outputs[at]).copy() for at in sorted(outputs)],
            "the gradient": [numbers, *[gradient for gradient in gradients if gradient.ndim]],
            "the gradient of a value that machine code takes for a constant": max([0.0, *unread]),
        }

    def _both_passes(self, values: Sequence[Any]) -> tuple[Paused, Sequence[Any]] | None:
        launcher = self._launcher
        if not isinstance(run := launcher.forward(values, self._sources), Paused):
            return None
        seeds = []
        for at in launcher.sources:
            like, weight = np.asarray(run.outputs[at]), self._weights.get(at)
            if weight is not None and weight.shape != like.shape:
                return None
            seeds.append(as_seed(np.zeros_like(like) if weight is None else weight))
        return run, launcher.backward(run, seeds)

    def _timed(self) -> float:
        start = time.perf_counter()
        self._both_passes(
            lasting(Tape(None), self._launcher, [*self._values], self._targets, self._is_last)
        )
        return time.perf_counter() - start

    def _natively(self, values: Sequence[Any]) -> Answer | None:
        if (found := self._both_passes(values)) is None:
            return None
        run, cotangents = found
        seeds = [x for at, target in self._targets.items() for x in spread(target, cotangents[at])]
        return self._answer(dict(enumerate(run.outputs)), self._views.copy(), seeds)

    def _nudged(self, fraction: float) -> Answer | None:
        values, launcher = [*self._values], self._launcher
        constant_arrays = set(launcher.constant).intersection(launcher.arrays)
        for at in {*launcher.trainable, *constant_arrays}:
            values[at] = nudge(values[at], fraction, self._random)
        return self._natively(values)


class _Place(int):
    """Stands in a result for the output at this place."""


def _as_changed(changed: Any, like: Any) -> Any:
    """What an object now holds, in the places that machine code would assign."""
    if type(changed) is list:
        return changed.copy()
    held = changed if type(changed) is dict else vars(changed)
    return {key: held[key] for key in like if key in held}


def _matches(outline: Any, result: Any, outputs: dict[int, Any]) -> bool:
    """Tell whether a result has an outline's structure, and put its leaves in ``outputs``."""
    if type(outline) is _Place:
        first = outputs.setdefault(outline, result)
        return type(first) is not np.ndarray or not first.size or _overlap(first, result)
    if outline is result or type(outline) is not type(result):
        return outline is result
    if isinstance(outline, tuple | list):
        outline, result = dict(enumerate(outline)), dict(enumerate(result))
    elif not isinstance(outline, dict):
        if not hasattr(outline, "__dict__"):
            return bool(outline == result)
        outline, result = vars(outline), vars(result)
    return outline.keys() == result.keys() and all(
        _matches(part, result[key], outputs) for key, part in outline.items()
    )


def _overlap(a: Any, b: Any) -> bool:
    return type(a) is type(b) is np.ndarray and np.may_share_memory(a, b)


def _form(value: Any) -> Any:
    """All but the contents. Python's float and NumPy's are one, as they are in machine code."""
    array = np.asarray(value)
    container = type(value) if isinstance(value, list | np.ndarray) else None
    return container, array.shape, array.dtype if array.size else None
