"""The primitives that keep their kernels in compiled code. Each form says only what shapes result.

The compiler checks those shapes at every call.
"""

from collections.abc import Callable
from typing import Any

from plait.rules.native import by_kernel, native_form

from ._ops import _attention, _conv, _embedding, _normalisation, _pooling, _recurrent, _resampling
from ._types import Array, Sizes


def _keeps_kernel(f: Callable[..., Any], shapes: Callable[..., tuple[Sizes, ...]]) -> None:
    """Register a primitive, given the shapes of its results as a function of its arguments."""

    @native_form(f)
    def form(*args: Any) -> Any:
        return by_kernel(f, args, *shapes(*args))


def _like_input(x: Array, *_: Any) -> tuple[Sizes, ...]:
    return (x.shape,)


def _as_given(x: Array, weight: Array, shape: Sizes, *_: Any) -> tuple[Sizes, ...]:
    return (shape,)


def _without_places(x: Array) -> tuple[Sizes, ...]:
    return ((x.shape[0], x.shape[2]),)


def _with_moments(x: Array, *_: Any) -> tuple[Sizes, ...]:
    return x.shape, (2, x.shape[-1])


def _resampled(x: Array, axis: int, grid: _resampling.Grid, transposed: bool) -> tuple[Sizes, ...]:
    return ((*x.shape[:axis], grid.old if transposed else grid.new, *x.shape[axis + 1 :]),)


def _summed_rows(vectors: Array, ids: Array, count: int) -> tuple[Sizes, ...]:
    return ((count, vectors.shape[-1]),)


def _states(x: Array, h: Array, *_: Any) -> tuple[Sizes, ...]:
    return ((*x.shape[:2], h.shape[1]),)


def _both_states(x: Array, h: Array, *_: Any) -> tuple[Sizes, ...]:
    return _states(x, h) * 2


_keeps_kernel(_attention.attention, _like_input)
_keeps_kernel(_conv.conv_transposed, _as_given)
_keeps_kernel(_embedding._row_sums, _summed_rows)
_keeps_kernel(_normalisation._normalise_with_moments, _with_moments)
_keeps_kernel(_normalisation.batch_norm, _like_input)
_keeps_kernel(_normalisation.group_norm, _like_input)
_keeps_kernel(_pooling.global_mean_pool, _without_places)
_keeps_kernel(_recurrent.gru, _states)
_keeps_kernel(_recurrent.lstm, _both_states)
_keeps_kernel(_recurrent.lstm_outputs, _states)
_keeps_kernel(_recurrent.rnn, _states)
_keeps_kernel(_resampling.resample, _resampled)
