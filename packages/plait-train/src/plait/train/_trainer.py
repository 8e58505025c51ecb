"""One training step, which either happens whole or leaves the model as it was."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import ad, devices, functors, optimisers
from plait.rules.engine import isolated

from ._distributed.world import Solo
from ._generators import generators_in, set_states, states_of
from ._history import History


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
    """Takes the steps of one epoch. Between epochs, a callback may change the model."""

    def __init__(
        self,
        loss: Callable[..., Any],
        model: Any,
        history: History,
        engine: ad.Backend,
        keywords: dict[str, Any],
        world: Solo,
    ) -> None:
        state = history.state
        self._loss, self._model, self._state = loss, model, state
        self._losses = history.step_loss
        self._earlier_steps = earlier_steps(history)
        self._engine, self._keywords, self._world = engine, keywords, world
        self._whole = ad.value_and_grad(loss, backend=engine)
        self._is_harmful = _harm_test(state.rules)

        flat = functors.flatten(model)
        if list(map(str, flat.parameter_paths())) != [names[0] for names in state.paths]:
            raise ValueError("The optimiser's state is for another model. Call setup on this one.")
        if all(state.frozen):
            raise ValueError("Every parameter is frozen, so there is nothing to fit. Thaw some.")
        trainable = set(flat.trainable)
        others = [leaf for at, leaf in enumerate(flat.leaves) if at not in trainable]
        arrays = [devices.unwrap(leaf) for leaf in others if functors.is_array(leaf)]
        self._buffers = [array for array in arrays if getattr(array.flags, "writeable", True)]
        self._generators = generators_in((model, keywords))

    def step(self, arguments: tuple[Any, ...] | None, weight: float) -> tuple[float, float]:
        """Give the mean loss over all ranks, and their samples: none, once all have finished.

        The loss is added to the history. A rank that has run out of batches goes on with
        ``arguments=None``, and adds nothing to the gradient.
        """
        buffers = [buffer.copy() for buffer in self._buffers]
        draws = states_of(self._generators)
        taken, mean = len(self._losses), math.nan
        try:
            value, grads, vetted = self._checked_gradient(arguments)
            total, count = self._world.sum([vetted * weight, weight])
            if not math.isfinite(total):
                raise NonFiniteError(self._diagnose(value, grads))
            if not count:
                return 0.0, 0.0
            mean = total / count
            optimisers.step(self._state, self._model, self._world.average(grads, weight))
            self._losses.append(mean)
        except BaseException:
            devices.extend.uninterrupted(self._settle, taken, mean, buffers, draws)
            raise
        return mean, count

    def _settle(self, taken: int, mean: float, buffers: list[Any], draws: dict[str, Any]) -> None:
        """Finish a step that Ctrl-C stopped after the optimiser had taken it, or else undo it."""
        if _optimiser_steps(self._state) - self._earlier_steps > taken:
            self._losses[taken:] = [mean]
            return
        # The forward pass has already moved the running statistics and the generators.
        for buffer, earlier in zip(self._buffers, buffers, strict=True):
            buffer[...] = earlier
        set_states(self._generators, draws)

    @isolated
    def _checked_gradient(self, arguments: tuple[Any, ...] | None) -> tuple[Any, Any, float]:
        with devices.extend.deferred_checks():  # One wait serves the labels and the loss.
            value, grads = self._gradient(arguments)
            return value, grads, devices.extend.checked_float(self._vetted(value, grads))

    def _gradient(self, arguments: tuple[Any, ...] | None) -> tuple[Any, Any]:
        frozen = self._state.frozen
        if arguments is not None and True not in frozen:
            value, grads = self._whole(self._model, *arguments, **self._keywords)
            return value, grads

        # Frozen parameters are left out of the argument, so the engine takes them as constants.
        flat = functors.flatten(self._model)
        functors.check_rebuildable(flat)
        constants = [devices.unwrap(leaf) for leaf in flat.parameters]
        places = [at for at, is_frozen in enumerate(frozen) if not is_frozen]
        thawed = [constants[at] for at in places]
        if arguments is None:
            value, parts = 0.0, [np.zeros_like(leaf) for leaf in thawed]
        else:
            loss = self._loss

            def partial_loss(thawed: list[Any], /, *arguments: Any, **keywords: Any) -> Any:
                model = flat.with_parameters(_placed(constants, places, thawed))
                return _Whole(model).measure(loss, arguments, keywords)

            differentiate = ad.value_and_grad(partial_loss, backend=self._engine)
            value, parts = differentiate(thawed, *arguments, **self._keywords)
        return value, flat.gradient(_placed([None] * len(frozen), places, parts))

    def _vetted(self, value: Any, grads: Any) -> Any:
        """The loss, or NaN if the gradient would spoil the model, with no wait for the device."""
        if self._is_harmful is None:
            return value
        is_spoilt: Any = False
        for leaf in functors.flatten(grads).parameters:
            is_spoilt = self._is_harmful(leaf) | is_spoilt
        return np.where(is_spoilt, np.nan, value)

    def _diagnose(self, value: Any, grads: Any) -> str:
        if not math.isfinite(value):
            return f"The loss is {float(value)}"
        flat = functors.flatten(grads)
        for path, leaf in zip(flat.parameter_paths(), flat.parameters, strict=True):
            if self._is_harmful is not None and self._is_harmful(leaf):
                return f"The loss is finite, but the gradient for {path.describe()} is not,"
        return "The loss or gradient of another rank is not finite"


@dataclass
class _Whole:
    """Shows layers that a frozen part is in the model that trains, and so is no teacher.

    They look for it in the differentiated argument, and in the objects whose methods are running.
    """

    model: Any

    def measure(
        self, loss: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        return loss(self.model, *arguments, **keywords)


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


def _placed(items: list[Any], places: list[int], values: list[Any]) -> list[Any]:
    items = items.copy()
    for at, value in zip(places, values, strict=True):
        items[at] = value
    return items
