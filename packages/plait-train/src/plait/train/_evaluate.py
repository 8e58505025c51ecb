"""Measuring a model on data."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import devices, functors, nn
from plait.ad.engine import split_aux

from ._batches import Caller, check_batches, weighted
from ._distributed.world import Solo, World, world_of
from ._extras import Means, numbers_in

VALIDATION = "validation_"


@dataclass(frozen=True)
class WholeMetric:
    """A metric that is not a mean over samples, such as a correlation, an F1 score or an AUC.

    Args:
        outputs: Called as the loss is. It gives an array with a row for each sample, or a tree of
            them. A number counts as one row.
        score: Called once, on the rows of all batches and ranks, as NumPy arrays. A tuple is
            spread over its arguments. It gives one number.

    >>> from plait.train import DataLoader
    >>> median = WholeMetric(lambda scale, x: scale * x, np.median)
    >>> evaluate({"median": median}, 2.0, DataLoader(np.array([1.0, 2.0, 6.0]), 2))
    {'median': 4.0}
    """

    outputs: Callable[..., Any]
    score: Callable[..., Any]

    def __post_init__(self) -> None:
        if not (callable(self.outputs) and callable(self.score)):
            raise TypeError("WholeMetric takes two functions: outputs(model, *batch), and score.")


@dataclass(frozen=True)
class LossMetric:
    """A loss that returns extra values, each of which is measured too."""

    outputs: Callable[..., Any]


Metrics = Mapping[str, Callable[..., Any] | WholeMetric]


def evaluate(
    metrics: Metrics, model: Any, data: Iterable[Any], *, distributed: bool | World = False
) -> dict[str, float]:
    """Compute each metric over all samples. Layers are in test mode unless their mode is set.

    A metric is called as `fit` calls the loss, and gives the mean over its batch. For any other
    kind, use `WholeMetric`.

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
    if not isinstance(metrics, Mapping) or not all(
        callable(metric) or isinstance(metric, WholeMetric) for metric in metrics.values()
    ):
        raise TypeError(
            f"metrics must be functions by name, as in {{'accuracy': accuracy}}, and got "
            f"{metrics!r}."
        )


def measure(
    metrics: Mapping[str, Any], model: Any, data: Iterable[Any], world: Solo
) -> dict[str, float]:
    means, count = Means(), 0.0
    rows: dict[str, list[Any]] = {name: [] for name in metrics}
    functions = {
        name: metric.outputs if isinstance(metric, WholeMetric | LossMetric) else metric
        for name, metric in metrics.items()
    }
    callers = {name: Caller(function) for name, function in functions.items()}
    with nn.mode("test"):
        for batch, weight in weighted(data, world):
            count += weight
            for name, metric in metrics.items():
                result = functions[name](model, *callers[name].arguments(batch))
                if isinstance(metric, WholeMetric):
                    # Every rank has the whole of a batch that is too small to share out.
                    is_repeat = weight < 1 and world.rank > 0
                    rows[name].append(None if is_repeat else functors.fmap(_rows, result))
                    continue
                if isinstance(metric, LossMetric):
                    result, aux = split_aux(metric.outputs, result)
                    means.add({VALIDATION + k: v for k, v in numbers_in(aux).items()}, weight)
                means.add({name: _number(name, result)}, weight)
    counts, all_means, all_rows = zip(*world.gather((count, means, rows)), strict=True)
    if any(theirs.keys() != rows.keys() for theirs in all_rows):
        names = [list(theirs) for theirs in all_rows]
        raise ValueError(f"The ranks have the metrics {names}. Give every rank the same ones.")
    if not sum(counts):
        raise ValueError("The data to evaluate on has no samples.")
    values = Means.joined(all_means).values()
    for name, metric in metrics.items():
        if isinstance(metric, WholeMetric):
            values[name] = _score(name, metric, [theirs[name] for theirs in all_rows])
    return {name: values[name] for name in (*metrics, *values)}


def _rows(leaf: Any) -> Any:
    """A copy, since the model or the data may use its memory again for the next batch."""
    return None if leaf is None else np.array(devices.cpu(devices.unwrap(leaf)), ndmin=1)


def _score(name: str, metric: WholeMetric, ranks: list[list[Any]]) -> float:
    in_order = itertools.chain.from_iterable(itertools.zip_longest(*ranks))
    parts = [part for part in in_order if part is not None]
    if not parts:
        raise TypeError(f"The outputs of the metric {name!r} are None. Return its arrays.")
    try:
        whole = functors.fmap(lambda *xs: None if xs[0] is None else np.concatenate(xs), *parts)
    except ValueError as error:
        raise ValueError(
            f"The outputs of the metric {name!r} cannot be joined along their first axis: {error}. "
            "Pad or flatten them."
        ) from None
    return _number(name, metric.score(*whole) if isinstance(whole, tuple) else metric.score(whole))


def _number(name: str, value: Any) -> float:
    if getattr(value, "shape", ()) != () or not hasattr(value, "__float__"):
        raise TypeError(
            f"The metric {name!r} must give one number, and gave a {type(value).__name__} of shape "
            f"{getattr(value, 'shape', ())}. Give the mean over the batch, or use a WholeMetric."
        )
    return float(devices.unwrap(value))
