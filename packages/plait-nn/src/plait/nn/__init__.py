"""Neural network layers, losses and initialisers for NumPy.

A model is a tree of arrays that can be called. Arrays are batch first and channels last.
"""

from . import _native, _native_kernels, _native_windows, init, losses  # noqa: F401 (Native forms.)
from ._activations._fused import gelu, gelu_tanh, identity, relu, sigmoid, silu, swish, tanh
from ._activations._piecewise import (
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
from ._activations._smooth import (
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
from ._attending import attention, rotary
from ._errors import ShapeError
from ._layers._attention import MultiHeadAttention, TransformerBlock
from ._layers._batch_norm import BatchNorm
from ._layers._bilinear import Bilinear
from ._layers._branching import Maxout, PairwiseFusion, Parallel, SkipConnection
from ._layers._cells import GRUCell, LSTMCell, RNNCell
from ._layers._chain import Chain
from ._layers._conv import Conv, ConvTranspose
from ._layers._dense import Dense
from ._layers._dropout import AlphaDropout, Dropout
from ._layers._embedding import Embedding
from ._layers._embedding_bag import EmbeddingBag
from ._layers._normalisation import GroupNorm, InstanceNorm, LayerNorm, RMSNorm
from ._layers._pooling import (
    AdaptiveMaxPool,
    AdaptiveMeanPool,
    GlobalMaxPool,
    GlobalMeanPool,
    MaxPool,
    MeanPool,
    flatten,
)
from ._layers._recurrent import GRU, LSTM, RNN, Bidirectional
from ._layers._resampling import PixelShuffle, Upsample
from ._layers._scale import Scale
from ._layers._weight_norm import WeightNorm
from ._modes import automode, is_training, mode, testmode, trainmode
from ._module import Module
from ._softmax import log_softmax, logsumexp, softmax
from ._state import load_state, state
from ._summary import summary

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveMaxPool",
    "AdaptiveMeanPool",
    "AlphaDropout",
    "BatchNorm",
    "Bidirectional",
    "Bilinear",
    "Chain",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "GRUCell",
    "GlobalMaxPool",
    "GlobalMeanPool",
    "GroupNorm",
    "InstanceNorm",
    "LSTMCell",
    "LayerNorm",
    "MaxPool",
    "Maxout",
    "MeanPool",
    "Module",
    "MultiHeadAttention",
    "PairwiseFusion",
    "Parallel",
    "PixelShuffle",
    "RMSNorm",
    "RNNCell",
    "Scale",
    "ShapeError",
    "SkipConnection",
    "TransformerBlock",
    "Upsample",
    "WeightNorm",
    "attention",
    "automode",
    "celu",
    "elu",
    "flatten",
    "gelu",
    "gelu_sigmoid",
    "gelu_tanh",
    "glu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "identity",
    "init",
    "is_training",
    "leaky_relu",
    "lisht",
    "load_state",
    "log_softmax",
    "logcosh",
    "logsigmoid",
    "logsumexp",
    "losses",
    "mish",
    "mode",
    "relu",
    "relu6",
    "rotary",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "state",
    "summary",
    "swish",
    "tanh",
    "tanhshrink",
    "testmode",
    "trainmode",
    "trelu",
]
