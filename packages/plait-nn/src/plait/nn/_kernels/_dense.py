"""A matrix product with its bias and activation, and its gradients."""

from plait import devices

from .._arrays import channel_sums, rows, times_matrix
from .._types import Array
from ._activation import activation as activate
from ._activation import activation_gradient, keeps_input


def finish(z: Array, bias: Array | None, activation: str, keep: bool) -> tuple[Array, Array | None]:
    """Add the bias to a product and apply the activation: the last steps of `dense`."""
    if bias is not None:
        z = z + bias
    if activation == "identity":
        return z, None
    return activate(z, activation), z if keep and keeps_input(activation, z) else None


@devices.kernel("dense")
def dense(
    x: Array, weight: Array, bias: Array | None, activation: str, keep: bool
) -> tuple[Array, Array | None]:
    """Give ``(y, z)``, where ``z = x @ weight + bias`` and ``y = activation(z)``.

    ``x`` is ``(..., in)``, ``weight`` is ``(in, out)``, ``bias`` is ``(out,)`` or None, and ``y``
    is ``(..., out)``. ``activation`` is "identity", "relu", "tanh", "sigmoid", "gelu", "gelu_tanh"
    or "silu". ``z`` is None unless ``keep`` is true and `keeps_input` asks for it.
    """
    return finish(times_matrix(x, weight), bias, activation, keep)


@devices.kernel("bias_activation_gradient")
def bias_activation_gradient(
    dy: Array, z: Array | None, y: Array | None, activation: str
) -> tuple[Array, Array]:
    """Give ``(dz, dbias)`` for ``y = activation(z)``, where ``z`` includes a bias.

    ``dy``, ``z``, ``y`` and ``dz`` are ``(..., out)``. Only ``z`` is given where `keeps_input`
    says so; neither for "identity", whose ``dz`` is ``dy`` itself; and only ``y`` for the rest.
    ``dbias`` is ``(out,)``: the sum of ``dz`` over all other axes.
    """
    dz = dy if activation == "identity" else activation_gradient(dy, z, y, activation)
    return dz, channel_sums(dz)


@devices.kernel("dense_input_gradient")
def dense_input_gradient(dz: Array, weight: Array) -> Array:
    """Give ``dz @ weight.T``, of shape ``(..., in)``, from ``(..., out)`` and ``(in, out)``."""
    return times_matrix(dz, weight.T)


@devices.kernel("dense_weight_gradient")
def dense_weight_gradient(dz: Array, x: Array) -> Array:
    """Give ``x.T @ dz``, of shape ``(in, out)``, from ``(..., out)`` and ``(..., in)``.

    The leading axes of the two are equal, and are all summed over.
    """
    return rows(x).T @ rows(dz)
