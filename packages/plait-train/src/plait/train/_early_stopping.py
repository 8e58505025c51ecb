"""Ending a run that has stopped improving."""

import math
from dataclasses import dataclass
from typing import Any

from plait import devices, nn

from ._history import History


@dataclass(frozen=True)
class EarlyStopping:
    """A callback that ends the run after ``patience`` epochs with no improvement.

    With ``validate_every``, it counts validations, and `fit` calls it after each of them.
    It reads only the history, so a resumed run stops where an unbroken one would.

    Args:
        monitor: The curve to watch.
        min_change: The least that counts as an improvement.
        maximise: Whether higher is better, as for an accuracy.
        restore_best: Keep the best epoch's arrays in ``history.best``, and load them into the
            model when the run ends, whether it stops early or the epochs run out.

    >>> from plait import optimisers
    >>> history = History(optimisers.setup(optimisers.Adam(), 1.0), {"loss": [1.0, 1.5, 1.2]})
    >>> EarlyStopping(patience=2, monitor="loss")(1.0, history)
    >>> history.stopped
    True
    """

    patience: int = 3
    monitor: str = "validation_loss"
    min_change: float = 0.0
    maximise: bool = False
    restore_best: bool = False

    def __call__(self, model: Any, history: History) -> None:
        waited = self._epochs_since_best(history[self.monitor])
        history._wants_best |= self.restore_best
        if waited == 0 and self.restore_best:
            if history.measured_at.get(self.monitor, [history.steps])[-1] != history.steps:
                raise ValueError(
                    f"The model has trained since {self.monitor!r} was measured, so it is not the "
                    "best one. Put EarlyStopping itself in callbacks, and fit will time it."
                )
            history.best = devices.cpu(nn.state(model))
        if waited >= max(self.patience, 1):
            history.stop()
            if self.restore_best:
                history._restore_best(model)

    def _epochs_since_best(self, curve: list[float]) -> int:
        best, waited = math.inf, 0
        for value in curve:
            cost = -value if self.maximise else value
            if cost < best - self.min_change:
                best, waited = cost, 0
            else:
                waited += 1
        return waited
