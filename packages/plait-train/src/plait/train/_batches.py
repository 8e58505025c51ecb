"""Going through the batches of an epoch, whatever gives them."""

from collections.abc import Iterable, Iterator
from typing import Any

from plait import functors
from plait.devices.frames import is_pandas

from ._distributed.world import Solo
from ._loader import DataLoader


def weighted(data: Iterable[Any], world: Solo) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Yield the arguments that each batch gives the loss, and its number of samples."""
    pairs: Iterable[tuple[Any, float]]
    if isinstance(data, DataLoader) and type(data).__iter__ is DataLoader.__iter__:
        pairs = data._weighted(world)
    else:
        pairs = ((batch, _size(batch)) for batch in data)
    for batch, weight in pairs:
        yield (batch if isinstance(batch, tuple) else (batch,)), weight


def check_batches(name: str, data: Any, passes: int) -> None:
    is_columns = isinstance(data, tuple) and any(map(_has_rows, data))
    if is_columns or isinstance(data, dict) or _has_rows(data):
        raise TypeError(
            f"{name} must give batches, and is a {type(data).__name__} of samples. Wrap it in "
            f"DataLoader({name}, batch_size), or in a list to use it as one batch."
        )
    if not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise TypeError(
            f"{name} must give batches when it is iterated, and is a {type(data).__name__}. Pass a "
            "DataLoader, a list of batches, or an object with __iter__."
        )
    if isinstance(data, Iterator) and passes > 1:
        raise TypeError(
            f"{name} is an iterator, which one epoch would use up. Pass a DataLoader, a list of "
            "batches, or another object that can be iterated again."
        )


def _has_rows(value: Any) -> bool:
    return functors.is_array(value) or is_pandas(value) or functors.is_sparse(value)


def _size(batch: Any) -> int:
    shapes = (leaf.shape for leaf in functors.fleaves(batch) if _has_rows(leaf))
    return next((shape[0] for shape in shapes if shape), 1)
