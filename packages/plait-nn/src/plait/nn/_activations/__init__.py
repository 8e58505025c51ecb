"""Activations: plain functions, so that they pickle and print by name."""

from .._softmax import log_softmax, logsumexp, softmax
from ._fused import fused_name, gelu, gelu_tanh, identity, relu, sigmoid, silu, tanh
from ._piecewise import (
    celu,
    elu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    relu6,
    rrelu,
    selu,
    softshrink,
    trelu,
)
from ._smooth import (
    gelu_sigmoid,
    glu,
    lisht,
    logcosh,
    logsigmoid,
    mish,
    softplus,
    softsign,
    tanhshrink,
)

swish = silu

__all__ = [
    "celu",
    "elu",
    "fused_name",
    "gelu",
    "gelu_sigmoid",
    "gelu_tanh",
    "glu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "identity",
    "leaky_relu",
    "lisht",
    "log_softmax",
    "logcosh",
    "logsigmoid",
    "logsumexp",
    "mish",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "swish",
    "tanh",
    "tanhshrink",
    "trelu",
]
