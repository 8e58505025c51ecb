"""The training loop."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence, Sized
from types import FunctionType
from typing import Any, get_args

import numpy as np
from tqdm.auto import tqdm

from plait import ad, optimisers
from plait.ad.engine import resolve_backend

from ._batches import check_batches, weighted
from ._checkpoints.visits import note_visit
from ._distributed.world import World, world_of
from ._early_stopping import EarlyStopping
from ._evaluate import Metrics, check_metrics, measure
from ._generators import diverge
from ._history import History
from ._paths import PathLike, expanded
from ._resuming.checkpoint import Checkpoint, Resume
from ._resuming.run import Callback, Run
from ._trainer import NonFiniteError, Trainer, earlier_steps


def fit(
    loss: Callable[..., Any],
    model: Any,
    data: Iterable[Any],
    optimiser: optimisers.Optimiser | optimisers.State,
    *,
    epochs: int = 1,
    backend: Any = None,
    rng: np.random.Generator | int | None = None,
    checkpoint: PathLike | None = None,
    resume: Resume = "same",
    progress: bool = True,
    validation: Iterable[Any] | None = None,
    metrics: Metrics | None = None,
    callbacks: Sequence[Callback] = (),
    distributed: bool | World = False,
) -> History:
    """Train a model in place. At a loss that is not finite, raise a `NonFiniteError`.

    Args:
        loss: Called as ``loss(model, *batch)`` for a tuple, and ``loss(model, batch)`` otherwise.
            It gives the mean over the batch.
        data: A `DataLoader`, or anything else that gives batches each time it is iterated.
        optimiser: A rule, or a state to go on with. Frozen parameters cost no backward work.
        epochs: The passes over ``data``, with those that a checkpoint has already made.
        backend: The AD engine, or its name.
        rng: A generator or a seed. The loss is then given the generator as ``rng=``.
        checkpoint: A file that is saved after every epoch. If it holds this run, the run goes on
            from it, to the same bits as if it had never stopped.
        resume: With ``"same"``, a checkpoint of other data, another loss or other settings is a
            `CheckpointError`, and so is one that is older than the model in memory. To go on
            regardless, ``"file"`` takes the saved model, and ``"memory"`` keeps the given one.
        validation: Batches on which the loss and the metrics are measured after each epoch.
        metrics: Functions by name, which are called as the loss is, but without ``rng``.
        callbacks: Each is called as ``callback(model, history)`` after every epoch.
        distributed: True, or a `World`, to share each batch between the ranks of an MPI job.

    >>> from plait.train import DataLoader
    >>> x = np.linspace(-1, 1, 32)
    >>> line, batches = {"slope": 0.0}, DataLoader((x, 3 * x), 8)
    >>> def loss(line, x, y):
    ...     return np.mean((line["slope"] * x - y) ** 2)
    >>> history = fit(loss, line, batches, optimisers.Descent(0.5), epochs=9, progress=False)
    >>> round(line["slope"], 3), history.epochs
    (3.0, 9)
    """
    world = world_of(distributed)
    with world._guard():
        if isinstance(model, FunctionType):
            raise TypeError("The model is a function. Call fit(loss, model, data, optimiser).")
        _check_arguments(data, epochs, validation, metrics)
        _check_callbacks(callbacks)
        if resume not in get_args(Resume):
            raise ValueError(f"resume must be one of {get_args(Resume)}, and got {resume!r}.")
        engine = resolve_backend(backend)
        if not isinstance(optimiser, optimisers.State):
            optimiser = optimisers.setup(optimiser, model)
        history = History(optimiser)
        history._wants_best = any(
            isinstance(callback, EarlyStopping) and callback.restore_best for callback in callbacks
        )
        keywords = {} if rng is None else {"rng": np.random.default_rng(rng)}
        run = Run(loss, model, data, validation, metrics or {}, keywords, callbacks, history, world)
        file = None if checkpoint is None else Checkpoint(expanded(checkpoint), run)
        is_loaded = file is not None and file.resume(resume, epochs)
        try:
            if not is_loaded:
                world.broadcast(model)
                diverge(run.generators(), world.rank)
            elif history._wants_best and history._is_over(epochs):
                history._restore_best(model)
            world.broadcast(history.state)
            earlier = earlier_steps(history)
            engine = engine.steady_for_run(lambda: earlier + len(history.step_loss))
            while not history._is_over(epochs):
                history._restore_last(model)
                _epoch(run, engine, epochs, progress)
                _call_back(run, file)
                if history._wants_best and history._is_over(epochs):
                    history._restore_best(model)
                if file is not None:
                    file.save()
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["history"] = history  # Or the optimiser's state would be lost.
            raise
        finally:
            if file is None:
                note_visit(model, None, is_fit=True)
            else:
                file.leave()
    return history


def _epoch(run: Run, engine: ad.Backend, epochs: int, progress: bool) -> None:
    """Train and validate, and add the epoch to the history."""
    model, history, world = run.model, run.history, run.world
    trainer = Trainer(run.loss, model, history, engine, run.keywords, world)
    with tqdm(
        desc=f"Epoch {history.epochs + 1}/{epochs}",
        total=len(run.data) if isinstance(run.data, Sized) else None,
        disable=not progress or world.rank != 0,
    ) as bar:
        values = {"loss": _train(trainer, run, bar)}
        world.broadcast(model)  # Each rank has kept running statistics of its own.
        if run.validation is not None:
            # A copy of the generator, so that validating does not change the training.
            held_out_loss = functools.partial(run.loss, **copy.deepcopy(run.keywords))
            measures: Metrics = {"validation_loss": held_out_loss, **run.metrics}
            values |= measure(measures, model, run.validation, world)
        bar.set_postfix(values, refresh=False)
    history._append(values)


def _call_back(run: Run, file: Checkpoint | None) -> None:
    history = run.history
    for at, callback in enumerate(run.callbacks):
        was_stopped = history.stopped
        callback(run.model, history)
        if file is not None and history.stopped and not was_stopped:
            file.note_stop(at)
    history.stopped = any(run.world.gather(history.stopped))


def _train(trainer: Trainer, run: Run, bar: Any) -> float:
    """Take the steps of one epoch, and give their mean loss."""
    history, world = run.history, run.world
    batches, earlier = weighted(run.data, world), len(history.step_loss)
    total = samples = 0.0
    while True:
        arguments, weight = next(batches, (None, 0.0))
        if arguments is None and world.size == 1:
            break
        try:
            value, count = trainer.step(arguments, weight)
        except NonFiniteError as error:
            raise _located(error, history, earlier) from None
        if count:
            total, samples = total + value * count, samples + count
            bar.set_postfix_str(f"loss={total / samples:.4g}", refresh=False)
            bar.update()
        elif arguments is None:
            break
    if not samples:
        raise ValueError(
            f"The data gave no samples in epoch {history.epochs + 1}. With drop_last=True, "
            "batch_size must not exceed the number of samples."
        )
    return total / samples


def _located(cause: NonFiniteError, history: History, earlier: int) -> NonFiniteError:
    step = len(history.step_loss) + 1
    error = NonFiniteError(
        f"{cause} at step {step} (batch {step - earlier} of epoch {history.epochs + 1}). The model "
        "is as it was before that step. Check the batch for non-finite values, lower the learning "
        "rate, or find the operation with ad.detect_nans()."
    )
    error.step, error.history = step, history
    return error


def _check_arguments(data: Any, epochs: int, validation: Any, metrics: Metrics | None) -> None:
    if not hasattr(epochs, "__index__") or epochs < 0:
        raise ValueError(f"epochs must be an integer that is not negative, and got {epochs!r}.")
    check_batches("data", data, epochs)
    if metrics is not None:
        check_metrics(metrics)
    if validation is not None:
        check_batches("validation", validation, epochs)
    elif metrics:
        raise ValueError("Metrics are measured on validation data. Pass validation= too.")
    if taken := {"loss", "validation_loss"}.intersection(metrics or ()):
        raise ValueError(f"The history has its own curve {taken.pop()!r}. Rename the metric.")


def _check_callbacks(callbacks: Any) -> None:
    """Raise now, rather than when the first epoch has been spent."""
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise TypeError(
            f"callbacks must be a list of functions of (model, history), and got {callbacks!r}."
        )
