"""Measuring a model on data."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from plait import devices, nn

from ._batches import check_batches, weighted
from ._distributed.world import Solo, World, world_of

Metrics = Mapping[str, Callable[..., Any]]


def evaluate(
    metrics: Metrics, model: Any, data: Iterable[Any], *, distributed: bool | World = False
) -> dict[str, float]:
    """Give the mean of each metric over all samples, with automatic layers in test mode.

    A metric is called as `fit` calls the loss, and gives the mean over its batch.

    >>> import numpy as np
    >>> from plait.train import DataLoader
    >>> batches = DataLoader(np.array([1.0, 2.0, 6.0]), 2)
    >>> evaluate({"size": lambda scale, x: np.mean(scale * x)}, 2.0, batches)
    {'size': 6.0}
    """
    check_batches("data", data, passes=1)
    check_metrics(metrics)
    return measure(metrics, model, data, world_of(distributed))


def check_metrics(metrics: Any) -> None:
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError(
            f"metrics must be functions by name, as in {{'accuracy': accuracy}}, and got "
            f"{metrics!r}."
        )


def measure(metrics: Metrics, model: Any, data: Iterable[Any], world: Solo) -> dict[str, float]:
    totals = dict.fromkeys(metrics, 0.0)
    count = 0.0
    with nn.mode("test"):
        for arguments, weight in weighted(data, world):
            count += weight
            for name, metric in metrics.items():
                totals[name] += weight * _number(name, metric(model, *arguments))
    counts, ranks = zip(*world.gather((count, totals)), strict=True)
    if any(theirs.keys() != totals.keys() for theirs in ranks):
        names = [list(theirs) for theirs in ranks]
        raise ValueError(f"The ranks have the metrics {names}. Give every rank the same ones.")
    if not sum(counts):
        raise ValueError("The data to evaluate on has no samples.")
    return {name: sum(theirs[name] for theirs in ranks) / sum(counts) for name in metrics}


def _number(name: str, value: Any) -> float:
    if getattr(value, "shape", ()) != () or not hasattr(value, "__float__"):
        raise TypeError(
            f"The metric {name!r} must give one number, the mean over its batch, and gave a "
            f"{type(value).__name__} of shape {getattr(value, 'shape', ())}."
        )
    return float(devices.unwrap(value))
