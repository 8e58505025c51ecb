"""Going through the batches of an epoch, whatever gives them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard

from plait import functors
from plait.devices.frames import is_pandas

from . import _torch
from ._distributed.world import Solo
from ._loader import DataLoader

Weighted = tuple[Any, float]


def weighted(
    data: Iterable[Any], world: Solo, skip: int = 0, note: Callable[[Any], None] | None = None
) -> Iterator[Weighted]:
    """Give each batch with its number of samples. The options are for data that `skips_unread`."""
    if skips_unread(data):
        return ((_torch.without_tensors(x), size) for x, size in data._weighted(world, skip, note))
    return ((batch, _size(batch)) for batch in map(_torch.without_tensors, data))


def skips_unread(data: Any) -> TypeGuard[DataLoader]:
    return isinstance(data, DataLoader) and type(data).__iter__ is DataLoader.__iter__


class Caller:
    """Makes batches into the arguments of a loss or a metric, which follow the model."""

    def __init__(self, function: Callable[..., Any], keywords: Iterable[str] = ()) -> None:
        self._function, self._keywords = function, dict.fromkeys(keywords)

    def arguments(self, batch: Any) -> tuple[Any, ...]:
        is_spread = isinstance(batch, tuple) or (isinstance(batch, list) and self._needs_several)
        return tuple(batch) if is_spread else (batch,)

    @functools.cached_property
    def _needs_several(self) -> bool:
        """PyTorch's loader gives a list where the samples are tuples."""
        try:
            inspect.signature(self._function).bind("model", "batch", **self._keywords)
        except TypeError:
            return True
        except ValueError:  # It has no signature.
            pass
        return False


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
