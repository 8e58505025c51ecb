"""`fit`: checking its arguments, and starting or resuming its run."""

from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, get_args

import numpy as np

from plait import optimisers
from plait.ad.engine import resolve_backend

from ._batches import check_batches
from ._callbacks import Callback, check_callbacks, check_interval, wants_best
from ._checkpoints.visits import note_visit
from ._distributed.world import World, world_of
from ._evaluate import Metrics, check_metrics
from ._generators import diverge
from ._history import History
from ._loop import Loop
from ._paths import PathLike, expanded
from ._resuming.checkpoint import Checkpoint, Resume
from ._resuming.run import Run
from ._trainer import earlier_steps


def fit(
    loss: Callable[..., Any],
    model: Any,
    data: Iterable[Any],
    optimiser: optimisers.Optimiser | optimisers.State,
    *,
    epochs: int = 1,
    has_aux: bool = False,
    backend: Any = None,
    rng: np.random.Generator | int | None = None,
    checkpoint: PathLike | None = None,
    save_every: int | None = None,
    resume: Resume = "same",
    progress: bool = True,
    validation: Iterable[Any] | None = None,
    validate_every: int | None = None,
    metrics: Metrics | None = None,
    callbacks: Sequence[Callback] = (),
    distributed: bool | World = False,
) -> History:
    """Train a model in place. At a loss that is not finite, raise a `NonFiniteError`.

    Args:
        loss: Called as ``loss(model, *batch)`` for a tuple, and ``loss(model, batch)`` otherwise.
            It gives the mean over the batch.
        data: A `DataLoader`, or anything else that gives batches each time it is iterated.
        optimiser: An optimiser, or a state to continue. Frozen parameters are not differentiated.
        epochs: The total number of passes over ``data``, including any in the checkpoint.
        has_aux: Whether the loss returns ``(value, aux)``. Each number in ``aux`` gets a curve.
        backend: The AD engine, or its name.
        rng: A generator or a seed. The loss is then given the generator as ``rng=``.
        checkpoint: A file that is saved after every epoch. If it holds this run, the run goes on
            from it, with exactly the result of an uninterrupted run.
        save_every: Also save after every so many steps, in the middle of an epoch.
        resume: With ``"same"``, a checkpoint of other data, another loss or other settings is a
            `CheckpointError`, and so is one that is older than the model in memory. To go on
            regardless, ``"file"`` takes the saved model, and ``"memory"`` keeps the given one.
        validation: Batches on which the loss and the metrics are measured after each epoch.
        validate_every: Measure after every so many steps, and not after each epoch.
        metrics: By name, each a `WholeMetric`, or a function that gives the mean over a batch. It
            is called as the loss is, but without ``rng``.
        callbacks: Each is called as ``callback(model, history)`` after every epoch, or as
            `Every` says.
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
        _check_intervals(save_every, checkpoint, validate_every, validation)
        check_callbacks(callbacks)
        if resume not in get_args(Resume):
            raise ValueError(f"resume must be one of {get_args(Resume)}, and got {resume!r}.")
        engine = resolve_backend(backend)
        if not isinstance(optimiser, optimisers.State):
            optimiser = optimisers.setup(optimiser, model)
        history = History(optimiser)
        history._wants_best = any(map(wants_best, callbacks))
        keywords = {} if rng is None else {"rng": np.random.default_rng(rng)}
        metrics = metrics or {}
        run = Run(
            loss, has_aux, model, data, validation, metrics, keywords, callbacks, history, world
        )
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
            engine = engine.steady_for_run(lambda: earlier + history.steps, history._notes)
            Loop(run, file, engine, epochs, save_every, validate_every, progress).finish()
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["history"] = history  # Or the optimiser's state would be lost.
            raise
        finally:
            if file is None:
                note_visit(model, None, is_fit=True)
            else:
                file.leave()
    return history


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


def _check_intervals(
    save_every: int | None, checkpoint: Any, validate_every: int | None, validation: Any
) -> None:
    if save_every is not None:
        check_interval("save_every", save_every)
        if checkpoint is None:
            raise ValueError("save_every needs a file to save to. Pass checkpoint= too.")
    if validate_every is not None:
        check_interval("validate_every", validate_every)
        if validation is None:
            raise ValueError("validate_every needs data to measure on. Pass validation= too.")
        check_batches("validation", validation, passes=2)
