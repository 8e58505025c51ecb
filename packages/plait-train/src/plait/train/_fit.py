"""The training loop."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence, Sized
from types import FunctionType
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from plait import optimisers
from plait.ad.engine import resolve_backend

from ._batches import check_batches, weighted
from ._checkpoints.run import resume_run, save_run
from ._distributed.world import Solo, World, world_of
from ._evaluate import Metrics, check_metrics, measure
from ._generators import Generators, diverge, generators_in
from ._history import History
from ._paths import PathLike, expanded
from ._trainer import NonFiniteError, Trainer

Callback = Callable[[Any, History], object]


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
        checkpoint: A file that is saved after every epoch. If it exists, the run goes on from it,
            to the same bits as if it had never stopped.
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
        engine = resolve_backend(backend).steady()
        if not isinstance(optimiser, optimisers.State):
            optimiser = optimisers.setup(optimiser, model)
        checkpoint = None if checkpoint is None else expanded(checkpoint)
        history = History(optimiser)
        keywords = {} if rng is None else {"rng": np.random.default_rng(rng)}
        generators = _generators(model, data, validation, keywords)
        if checkpoint is None or not resume_run(checkpoint, model, history, generators, world):
            world.broadcast(model)
            world.broadcast(history.state)
            diverge(generators, world.rank)

        while history.epochs < epochs and not history.stopped:
            trainer = Trainer(loss, model, history.state, engine, keywords, world)
            with tqdm(
                desc=f"Epoch {history.epochs + 1}/{epochs}",
                total=len(data) if isinstance(data, Sized) else None,
                disable=not progress or world.rank != 0,
            ) as bar:
                values = {"loss": _train_epoch(trainer, data, history, world, bar)}
                world.broadcast(model)  # Each rank has kept running statistics of its own.
                if validation is not None:
                    # A copy of the generator, so that validating does not change the training.
                    held_out_loss = functools.partial(loss, **copy.deepcopy(keywords))
                    measures: Metrics = {"validation_loss": held_out_loss, **(metrics or {})}
                    values |= measure(measures, model, validation, world)
                bar.set_postfix(values, refresh=False)
            history._append(values)
            for callback in callbacks:
                callback(model, history)
            history.stopped = any(world.gather(history.stopped))
            if checkpoint is not None:
                save_run(checkpoint, model, history, generators, world)
    return history


def _train_epoch(
    trainer: Trainer, data: Iterable[Any], history: History, world: Solo, bar: Any
) -> float:
    batches, earlier = weighted(data, world), len(history.step_loss)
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
            history.step_loss.append(value)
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


def _generators(model: Any, data: Any, validation: Any, keywords: dict[str, Any]) -> Generators:
    """All that draws random numbers in a run. Any source of batches may offer an ``rng``."""
    loaders = {"data": getattr(data, "rng", None), "validation": getattr(validation, "rng", None)}
    return generators_in({"model": model, **loaders, **keywords})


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
