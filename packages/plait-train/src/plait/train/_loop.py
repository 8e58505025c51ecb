"""The epochs of a run: their steps, and the validation, callbacks and saves between those."""

import copy
import functools
from collections.abc import Callable, Sized
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from plait import ad

from ._callbacks import Callback, is_due_at_epoch, is_due_at_step
from ._evaluate import VALIDATION, LossMetric, measure
from ._generators import Generators, states_of
from ._queuing import QueuingTrainer
from ._resuming.checkpoint import Checkpoint
from ._resuming.epoch import Epoch
from ._resuming.run import Run
from ._trainer import Trainer


@dataclass
class Loop:
    """Trains a run until its epochs are complete, or a callback stops it."""

    run: Run
    file: Checkpoint | None
    engine: ad.Backend
    epochs: int
    save_every: int | None
    validate_every: int | None
    progress: bool

    def finish(self) -> None:
        run, history = self.run, self.run.history
        epoch = None if self.file is None else self.file.epoch
        while not history._is_over(self.epochs):
            history._restore_last(run.model)
            epoch = epoch or Epoch(states_of(self._generators))
            with self._bar(epoch) as bar:
                self._train(epoch, bar)
                if history.stopped:
                    return
                bar.set_postfix(self._complete(epoch), refresh=False)
            self._call_back(self._due(lambda each: is_due_at_epoch(each, self._grows_by_steps)))
            self._save(epoch := None)

    @property
    def _generators(self) -> Generators:
        """Only a checkpoint needs them, to find its place in an epoch again."""
        return {} if self.file is None else self.file.generators

    def _bar(self, epoch: Epoch) -> Any:
        run, total = self.run, None
        is_shown = self.progress and run.world.rank == 0
        if is_shown and isinstance(run.data, Sized):
            with suppress(TypeError):  # PyTorch's loader of a stream has a __len__ that refuses.
                total = len(run.data)
        title = f"Epoch {run.history.epochs + 1}/{self.epochs}"
        return tqdm(desc=title, total=total, initial=epoch.batches, disable=not is_shown)

    def _train(self, epoch: Epoch, bar: Any) -> None:
        """Take the epoch's remaining steps, unless a callback stops the run first."""
        run, history = self.run, self.run.history
        trainer = QueuingTrainer(run, self.engine, epoch)
        with closing(epoch.rest(run.data, self._generators, run.world)) as batches:
            try:
                while not history.stopped:
                    pair = next(batches, None)
                    if pair is None and run.world.size == 1:
                        break
                    if trainer.step(pair):
                        self._show(epoch, bar)
                        self._after_step(epoch, trainer)
                    elif pair is None:
                        break
                trainer.catch_up()
            except BaseException:
                trainer.catch_up()  # The error of an unread step replaces any that came after it.
                raise

    def _show(self, epoch: Epoch, bar: Any) -> None:
        if means := epoch.means.values():
            bar.set_postfix_str(f"loss={means['loss']:.4g}", refresh=False)
        bar.update()

    def _after_step(self, epoch: Epoch, trainer: Trainer) -> None:
        run, step = self.run, self.run.history.steps
        measured = {}
        if self.validate_every and step % self.validate_every == 0:
            trainer.catch_up()
            run.world.broadcast(run.model)
            run.history._append(measured := self._validate())
        if due := self._due(lambda callback: is_due_at_step(callback, step, measured)):
            trainer.catch_up()
            self._call_back(due)
            trainer.look_again()
        if run.history.stopped or (self.save_every and step % self.save_every == 0):
            trainer.catch_up()
            run.world.broadcast(run.model)
            self._save(epoch)

    def _complete(self, epoch: Epoch) -> dict[str, float]:
        """Add the epoch to the history, and give its values."""
        run, values = self.run, epoch.means.values()
        if not values:
            raise ValueError(
                f"The data gave no samples in epoch {run.history.epochs + 1}. With drop_last=True, "
                "batch_size must not exceed the number of samples."
            )
        run.world.broadcast(run.model)  # Each rank has kept running statistics of its own.
        if not self.validate_every:
            values |= self._validate()
        run.history._append(values)
        return values

    def _validate(self) -> dict[str, float]:
        run = self.run
        if run.validation is None:
            return {}
        # A copy of the generator, so that validating does not change the training.
        loss = functools.partial(run.loss, **copy.deepcopy(run.keywords))
        metrics = {VALIDATION + "loss": LossMetric(loss) if run.has_aux else loss, **run.metrics}
        return measure(metrics, run.model, run.validation, run.world)

    def _grows_by_steps(self, curve: str) -> bool:
        if not self.validate_every:
            return False
        history = self.run.history
        extras = [VALIDATION + name for name in ("loss", *history.step_extras)]
        is_measured = curve in history.curves and curve not in ("loss", *history.step_extras)
        return is_measured or curve in extras or curve in self.run.metrics

    def _due(self, is_due: Callable[[Callback], bool]) -> list[int]:
        return [at for at, callback in enumerate(self.run.callbacks) if is_due(callback)]

    def _call_back(self, due: list[int]) -> None:
        run, history = self.run, self.run.history
        for at in due:
            was_stopped = history.stopped
            run.callbacks[at](run.model, history)
            if self.file is not None and history.stopped and not was_stopped:
                self.file.note_stop(at)
        if due:
            history.stopped = any(run.world.gather(history.stopped))

    def _save(self, epoch: Epoch | None) -> None:
        history = self.run.history
        if history._wants_best and history._is_over(self.epochs):
            history._restore_best(self.run.model)
        if self.file is not None:
            self.file.save(epoch)
