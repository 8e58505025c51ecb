"""Matrix products."""

from collections.abc import Callable

from plait import rules

from .._kernels import _dense as kernels
from .._types import Array, Cotangents, Pullback

# A rule then calls its primitive, so that an enclosing gradient call uses the fast kernels too.
NEED_NO_INPUT = ("identity", "relu")


@rules.primitive
def dense(x: Array, weight: Array, bias: Array | None, activation: str) -> Array:
    """Give ``activation(x @ weight + bias)``."""
    return kernels.dense(x, weight, bias, activation, False)[0]


@rules.rrule(dense)
def dense_rule(
    x: Array, weight: Array, bias: Array | None, activation: str
) -> tuple[Array, Pullback]:
    if activation in NEED_NO_INPUT:
        y, z = dense(x, weight, bias, activation), None
    else:
        y, z = kernels.dense(x, weight, bias, activation, True)
    unfinish = finish_pullback(y, z, bias, activation)

    def pullback(dy: Array) -> Cotangents:
        dz, dbias = unfinish(dy)
        return (
            lambda: dense_transposed(dz, weight),
            lambda: kernels.dense_weight_gradient(dz, x),
            dbias,
            None,
        )

    return y, pullback


def finish_pullback(
    y: Array, z: Array | None, bias: Array | None, activation: str
) -> Callable[[Array], tuple[Array, Array | None]]:
    """Give the function from ``dy`` to ``(dz, dbias)``, for a kernel that returned ``(y, z)``."""
    if bias is None and activation == "identity":
        return lambda dy: (dy, None)
    output = y if z is None and activation != "identity" else None
    return lambda dy: kernels.bias_activation_gradient(dy, z, output, activation)


@rules.primitive
def dense_transposed(x: Array, weight: Array) -> Array:
    """Give ``x @ weight.T``."""
    return kernels.dense_input_gradient(x, weight)


@rules.rrule(dense_transposed)
def dense_transposed_rule(x: Array, weight: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: dense(dy, weight, None, "identity"),
            lambda: kernels.dense_weight_gradient(x, dy),
        )

    return kernels.dense_input_gradient(x, weight), pullback
