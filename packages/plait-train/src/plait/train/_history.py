"""The record of a run."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

from plait import devices, nn, optimisers

from ._paths import expanded


@dataclass(eq=False)
class History:
    """What `fit` has done, since the first start of a resumed run.

    ``history[name]`` is a curve, with one value for each epoch: ``"loss"``, the mean training
    loss, and with validation data ``"validation_loss"`` and each of the metrics. An extra value
    of the loss has two, such as ``"kl"`` and ``"validation_kl"``. With ``validate_every``, the
    curves of validation have one value for each time that it ran.

    Attributes:
        state: The optimiser's state, which is up to date.
        curves: The curves, by name.
        step_loss: The training loss at each step.
        stopped: Whether a callback has ended the run.
        best: The model's best arrays so far, as `plait.nn.state` gives them, if `EarlyStopping`
            keeps them.
        step_extras: Each extra value of the loss at each step, or NaN where it gave none.
        measured_at: For each curve, the number of steps that had been taken at each value.
        aux: All that the loss returned beside its value in the latest step, on this rank.

    >>> history = History(optimisers.setup(optimisers.Adam(), 1.0), {"loss": [0.5, 0.25]})
    >>> history.epochs, history["loss"]
    (2, [0.5, 0.25])
    """

    state: optimisers.State
    curves: dict[str, list[float]] = field(default_factory=lambda: {"loss": []})
    step_loss: list[float] = field(default_factory=list, repr=False)
    stopped: bool = False
    best: dict[str, Any] | None = field(default=None, repr=False)
    step_extras: dict[str, list[float]] = field(default_factory=dict, repr=False)
    measured_at: dict[str, list[int]] = field(default_factory=dict, repr=False)
    aux: Any = field(default=None, repr=False)
    # Whether the run is to end with the best arrays, and those of the last epoch once it has.
    _wants_best: bool = field(default=False, init=False, repr=False)
    _last: dict[str, Any] | None = field(default=None, init=False, repr=False)
    # The steps that a device has been given, and that are not yet in the record.
    _unread: int = field(default=0, init=False, repr=False)
    # What the engine must know to round in the same way once the run is resumed.
    _notes: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def loss(self) -> list[float]:
        """The mean training loss of each epoch."""
        return self.curves["loss"]

    @property
    def epochs(self) -> int:
        """The number of epochs that are complete."""
        return len(self.loss)

    @property
    def steps(self) -> int:
        """The number of steps that have been taken, or queued on a device."""
        return len(self.step_loss) + self._unread

    def __getitem__(self, name: str) -> list[float]:
        if name not in self.curves:
            raise KeyError(
                f"The history has no curve {name!r}, only {list(self.curves)}. Pass validation= "
                "and metrics= to fit for more."
            )
        return self.curves[name]

    def stop(self) -> None:
        """End the run once the callbacks that are now due have run. A callback calls this."""
        self.stopped = True

    def plot(self, path: Any = None) -> Any:
        """Draw the losses, with a panel for each metric, and give the Matplotlib figure.

        With a ``path``, the figure is also saved there. This needs the extra ``plot``.
        """
        from matplotlib import pyplot, ticker

        losses = [name for name in ("loss", "validation_loss") if name in self.curves]
        panels = [losses] + [[name] for name in self.curves if name not in losses]
        figure, axes = pyplot.subplots(
            1, len(panels), figsize=(5 * len(panels), 3.5), squeeze=False, layout="constrained"
        )
        ends = set(self.measured_at.get("loss", ()))
        by_steps = not all(map(ends.issuperset, self.measured_at.values()))
        for panel, names in zip(axes[0], panels, strict=True):
            for name in names:
                times = self.measured_at.get(name, []) if by_steps else range(1, self.epochs + 1)
                # They end together. A curve starts late if a resumed run added it.
                points = [*zip(times[::-1], self.curves[name][::-1], strict=False)][::-1]
                panel.plot([x for x, _ in points], [y for _, y in points], marker=".", label=name)
            panel.set_xlabel("step" if by_steps else "epoch")
            panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
            panel.legend()
        if path is not None:
            figure.savefig(expanded(path) if isinstance(path, str | os.PathLike) else path)
        return figure

    def _append(self, values: dict[str, float]) -> None:
        def append() -> None:
            for name, value in values.items():
                self.curves[name] = [*self.curves.get(name, ()), value]
                self.measured_at.setdefault(name, []).append(self.steps)

        devices.extend.uninterrupted(append)

    def _note_step(self, taken: int, values: dict[str, float], aux: Any) -> None:
        """Record the step after so many. If Ctrl-C splits this, it can be called again."""
        for name in {**self.step_extras, **values}:
            if name != "loss":
                curve = self.step_extras.setdefault(name, [])
                curve[taken:] = [*[math.nan] * (taken - len(curve)), values.get(name, math.nan)]
        self.step_loss[taken:], self.aux = [values["loss"]], aux

    def _is_over(self, epochs: int) -> bool:
        return self.stopped or self.epochs >= epochs

    def _restore_best(self, model: Any) -> None:
        if self.best is not None:
            if self._last is None:
                self._last = devices.cpu(nn.state(model))
            nn.load_state(model, self.best)

    def _restore_last(self, model: Any) -> None:
        """Undo `_restore_best`, so that a run goes on as if it had never ended."""
        if self._last is not None:
            nn.load_state(model, self._last)
            self._last = None
