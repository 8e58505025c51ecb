"""Training steps for which the host does not wait.

The device finds out for itself whether a step is bad. From then on no step changes anything, so
when the host comes to read them, the model is still as it was before the bad one.
"""

import functools
import operator
from typing import Any

import numpy as np

from plait import ad, devices, functors, optimisers
from plait.rules.engine import isolated

from ._batches import Weighted
from ._extras import real_leaves
from ._generators import set_states, states_of
from ._resuming.epoch import Epoch
from ._resuming.run import Run
from ._sources import common_device
from ._trainer import Trainer, diagnosis
from ._unread import UnreadStep, UnreadSteps


class QueuingTrainer(Trainer):
    """Queues the steps of a model that is all on a device, and takes any others one by one."""

    def __init__(self, run: Run, engine: ad.Backend, epoch: Epoch) -> None:
        self._unread = UnreadSteps()
        super().__init__(run, engine, epoch)

    def _look_at(self, flat: functors.Flattened) -> None:
        super()._look_at(flat)
        device = common_device(filter(functors.is_array, flat.leaves))
        # Several ranks must agree on each step, which they do on the host.
        self._queues = device != "cpu" and self._run.world.size == 1
        if self._queues:
            self._is_sound = devices.to(np.ones((), bool), device)
            self._seeds = devices.extend.Seeds(self._generators.values())

    def step(self, pair: Weighted | None) -> bool:
        if not self._queues:
            return super().step(pair)
        if pair is None or not pair[1]:
            self.catch_up()
            return super().step(pair)
        buffers = [buffer.copy() for buffer in self._buffers]
        draws, earlier = states_of(self._generators), len(self._unread)
        try:
            step, grads = self._worked_out(pair, draws)
            devices.extend.uninterrupted(self._queue, step, grads, buffers)
        except BaseException:
            if len(self._unread) == earlier:
                devices.extend.uninterrupted(self._undo, buffers, draws)
            raise
        if self._unread.is_full:
            self.catch_up()
        return True

    @isolated
    def _worked_out(self, pair: Weighted, draws: dict[str, Any]) -> tuple[UnreadStep, Any]:
        with devices.extend.deferred_checks(), self._seeds.supplying():
            value, aux, grads = self._differentiated(pair[0])
            checks = devices.extend.take_checks()
        extras = real_leaves(aux) if self._run.has_aux else {}
        self._check_names(extras)
        numbers = {name: _unless_on_host(x) for name, x in {"loss": value, **extras}.items()}
        spoilt = self._spoilt(grads)
        return UnreadStep(self._epoch.batches, pair[1], draws, checks, spoilt, numbers, aux), grads

    def _queue(self, step: UnreadStep, grads: Any, buffers: list[Any]) -> None:
        conditions = [condition for condition, _ in step.checks]
        conditions += [np.isfinite(step.numbers["loss"])]
        if step.spoilt:
            conditions += [~functools.reduce(operator.or_, step.spoilt.values())]
        is_sound = functools.reduce(operator.and_, conditions, self._is_sound)
        row = step.row(is_sound)  # Now, since an extra value may be a parameter.
        optimisers.queue_step(self._state, self._run.model, grads, is_sound)
        is_undone = ~is_sound
        for buffer, earlier in zip(self._buffers, buffers, strict=True):
            np.copyto(buffer, earlier, where=is_undone)
        self._is_sound[...] = is_sound
        self._unread.add(step, row)
        self._history._unread += 1

    def catch_up(self) -> None:
        if self._unread:
            devices.extend.uninterrupted(self._read)

    def _read(self) -> None:
        history = self._history
        history._unread = 0
        self._state.settle()
        for step, is_taken, values in self._unread.read():
            if not is_taken:
                set_states(self._generators, step.draws)
                raise self._error_of(step, values["loss"]) from None
            history._note_step(history.steps, values, step.aux)
            self._epoch.means.add(values, step.weight)

    def _error_of(self, step: UnreadStep, loss: float) -> Exception:
        for condition, error in step.checks:
            if not condition:
                return error()
        return self._located(diagnosis(loss, step.spoilt), step.batch)


def _unless_on_host(number: Any) -> Any:
    """Leave a number on its device, or else make it a float."""
    number = devices.unwrap(number)
    return float(number) if common_device([number]) == "cpu" else number
