"""One training step, which either happens whole or leaves the model as it was."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from plait import ad, devices, functors, optimisers
from plait.rules.engine import isolated

from ._batches import Caller, Weighted
from ._evaluate import VALIDATION
from ._extras import Extras, Means, numbers_in
from ._generators import generators_in, set_states, states_of
from ._gradients import buffers_in, check_fits, value_and_grad, zero_gradient
from ._history import History
from ._resuming.epoch import Epoch
from ._resuming.run import Run


class NonFiniteError(FloatingPointError):
    """A loss or gradient was infinite or NaN. The model is as it was before that step.

    Attributes:
        step: The number of the step, counted from 1 over the whole run.
        history: The run up to then.

    >>> from plait.train import fit
    >>> fit(lambda m, x: m["w"] * x, {"w": 1.0}, [math.inf], optimisers.Adam(), progress=False)
    Traceback (most recent call last):
    plait.train._trainer.NonFiniteError: The loss is inf at step 1...
    """

    step: int
    history: History


class Trainer:
    """Takes the steps of an epoch, and reads the loss of each before it changes the model."""

    def __init__(self, run: Run, engine: ad.Backend, epoch: Epoch) -> None:
        self._epoch = epoch
        self._run, self._history, self._state = run, run.history, run.history.state
        self._gradient = value_and_grad(run.loss, self._state, has_aux=run.has_aux, backend=engine)
        self._caller = Caller(run.loss, run.keywords)
        self._is_harmful = _harm_test(self._state.rules)
        self.look_again()

    def look_again(self) -> None:
        """Find what a failed step must put back. A callback may have changed the model."""
        self._look_at(functors.flatten(self._run.model))

    def _look_at(self, flat: functors.Flattened) -> None:
        self._earlier_steps = earlier_steps(self._history)
        check_fits(self._state, flat)
        self._buffers = buffers_in(flat)
        self._generators = generators_in((self._run.model, self._run.keywords))

    def step(self, pair: Weighted | None) -> bool:
        """Take a step, and record the means of the loss and its extra values over all ranks.

        A rank that has run out of batches goes on with None, and adds nothing to the gradient.
        Tell whether there were any samples, as there are not once all have finished.
        """
        world, history = self._run.world, self._history
        weight = 0.0 if pair is None else pair[1]
        buffers = [buffer.copy() for buffer in self._buffers]
        draws = states_of(self._generators)
        taken, aux, values = history.steps, None, {}
        try:
            value, aux, grads, vetted = self._checked_gradient(pair)
            total, count = world.sum([vetted * weight, weight])
            if not math.isfinite(total):
                raise self._located(diagnosis(value, self._spoilt(grads)), self._epoch.batches)
            if not count:
                return False
            values = {"loss": total / count, **self._extras(aux, weight)}
            optimisers.step(self._state, self._run.model, world.average(grads, weight))
            history._note_step(taken, values, aux)
        except BaseException:
            devices.extend.uninterrupted(self._settle, taken, values, aux, buffers, draws)
            raise
        self._epoch.means.add(values, count)
        return True

    def catch_up(self) -> None:
        """Bring the history and the optimiser's state up to date, or raise a step's error."""

    def _extras(self, aux: Any, weight: float) -> Extras:
        run = self._run
        if not run.has_aux:
            return {}
        extras = numbers_in(aux)
        if run.world.size > 1:
            ours = Means()
            ours.add(extras, weight)
            extras = Means.joined(run.world.gather(ours)).values()
        self._check_names(extras)
        return extras

    def _check_names(self, extras: Iterable[str]) -> None:
        run = self._run
        for name in extras:
            is_taken = name in run.metrics or VALIDATION + name in run.metrics
            if is_taken or name == "loss" or name.startswith(VALIDATION):
                raise ValueError(
                    f"The loss returns an extra value {name!r}, whose curves would be confused "
                    "with those of the loss, a metric or validation. Rename it."
                )

    def _settle(
        self, taken: int, values: Extras, aux: Any, buffers: list[Any], draws: dict[str, Any]
    ) -> None:
        """Finish a step that Ctrl-C stopped after the optimiser had taken it, or else undo it."""
        if _optimiser_steps(self._state) - self._earlier_steps > taken:
            self._history._note_step(taken, values, aux)
        else:
            self._undo(buffers, draws)

    def _undo(self, buffers: list[Any], draws: dict[str, Any]) -> None:
        """The forward pass has already moved the running statistics and the generators."""
        for buffer, earlier in zip(self._buffers, buffers, strict=True):
            buffer[...] = earlier
        set_states(self._generators, draws)

    @isolated
    def _checked_gradient(self, pair: Weighted | None) -> tuple[Any, Any, Any, float]:
        if pair is None:
            return 0.0, None, zero_gradient(self._state, self._run.model), 0.0
        with devices.extend.deferred_checks():  # One wait serves the labels and the loss.
            value, aux, grads = self._differentiated(pair[0])
            return value, aux, grads, devices.extend.checked_float(self._vetted(value, grads))

    def _differentiated(self, batch: Any) -> tuple[Any, Any, Any]:
        run = self._run
        result, grads = self._gradient(run.model, *self._caller.arguments(batch), **run.keywords)
        value, aux = result if run.has_aux else (result, None)
        return value, aux, grads

    def _vetted(self, value: Any, grads: Any) -> Any:
        """The loss, or NaN if the gradient would spoil the model, with no wait for the device."""
        if self._is_harmful is None:
            return value
        is_spoilt: Any = False
        for leaf in functors.flatten(grads).parameters:
            is_spoilt = self._is_harmful(_values_of(leaf)) | is_spoilt
        return np.where(is_spoilt, np.nan, value)

    def _spoilt(self, grads: Any) -> dict[functors.KeyPath, Any]:
        """Whether each leaf of the gradient would spoil the model, by path."""
        if self._is_harmful is None:
            return {}
        flat = functors.flatten(grads)
        pairs = zip(flat.parameter_paths(), flat.parameters, strict=True)
        return {path: self._is_harmful(_values_of(leaf)) for path, leaf in pairs}

    def _located(self, cause: str, batch: int) -> NonFiniteError:
        history = self._history
        step = history.steps + 1
        error = NonFiniteError(
            f"{cause} at step {step} (batch {batch} of epoch {history.epochs + 1}). The model is "
            "as it was before that step. Check the batch for non-finite values, lower the "
            "learning rate, or find the operation with ad.detect_nans()."
        )
        error.step, error.history = step, history
        return error


def diagnosis(loss: Any, spoilt: dict[functors.KeyPath, Any]) -> str:
    if not math.isfinite(loss):
        return f"The loss is {float(loss)}"
    for path, is_spoilt in spoilt.items():
        if is_spoilt:
            return f"The loss is finite, but the gradient for {path.describe()} is not,"
    return "The loss or gradient of another rank is not finite"


def earlier_steps(history: History) -> int:
    """How many steps the optimiser had taken before this history began."""
    return _optimiser_steps(history.state) - len(history.step_loss)


def _optimiser_steps(state: optimisers.State) -> int:
    """Only the first rule is sure to see every step."""
    return int(sum(state.record()["steps"][:1]))


def _harm_test(rules: list[optimisers.Rule]) -> Callable[[Any], Any] | None:
    """What tells that a leaf of the gradient would spoil the model, or None if none can."""
    if any(isinstance(rule, optimisers.SkipNonFinite) for rule in rules):
        return None
    if rules and isinstance(rules[0], optimisers.ClipValue):  # It clips infinities, but not NaN.
        return lambda leaf: np.isnan(leaf).any()
    return lambda leaf: ~np.isfinite(leaf).all()


def _values_of(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, optimisers.Rows) else gradient
