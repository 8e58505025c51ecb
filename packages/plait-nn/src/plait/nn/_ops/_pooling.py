"""Pooling over sliding windows."""

from plait import rules

from .._kernels import _pooling as kernels
from .._types import Array, Cotangents, Padding, Pullback, Sizes


@rules.primitive
def max_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Array:
    """Give the greatest value in each window."""
    return kernels.max_pool(x, window, stride, padding, False)[0]


@rules.rrule(max_pool)
def max_pool_rule(
    x: Array, window: Sizes, stride: Sizes, padding: Padding
) -> tuple[Array, Pullback]:
    y, chosen = kernels.max_pool(x, window, stride, padding, True)
    shape = x.shape

    def pullback(dy: Array) -> Cotangents:
        dx = kernels.max_pool_gradient(dy, chosen, shape, window, stride, padding)
        return dx, None, None, None

    return y, pullback


@rules.primitive
def mean_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Array:
    """Give the mean of each window."""
    return kernels.mean_pool(x, window, stride, padding)


@rules.rrule(mean_pool)
def mean_pool_rule(
    x: Array, window: Sizes, stride: Sizes, padding: Padding
) -> tuple[Array, Pullback]:
    shape = x.shape

    def pullback(dy: Array) -> Cotangents:
        return kernels.mean_pool_gradient(dy, shape, window, stride, padding), None, None, None

    return mean_pool(x, window, stride, padding), pullback


@rules.primitive
def global_mean_pool(x: Array) -> Array:
    """Give the mean of ``(batch, places, channels)`` over its places."""
    return kernels.global_mean_pool(x)


@rules.rrule(global_mean_pool)
def global_mean_pool_rule(x: Array) -> tuple[Array, Pullback]:
    places = x.shape[1]
    return global_mean_pool(x), lambda dy: (kernels.global_mean_pool_gradient(dy, places),)
