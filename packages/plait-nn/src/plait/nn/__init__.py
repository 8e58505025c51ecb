"""Neural network layers, losses and initialisers for NumPy.

A model is a tree of arrays that can be called. Arrays are batch first and channels last.
"""

from . import init, losses
from ._activations import gelu, gelu_tanh, identity, log_softmax, relu, sigmoid, silu, softmax, tanh
from ._errors import ShapeError
from ._layers._attention import MultiHeadAttention, TransformerBlock
from ._layers._batch_norm import BatchNorm
from ._layers._cells import GRUCell, LSTMCell, RNNCell
from ._layers._chain import Chain
from ._layers._conv import Conv, ConvTranspose
from ._layers._dense import Dense
from ._layers._dropout import AlphaDropout, Dropout
from ._layers._embedding import Embedding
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
from ._modes import automode, is_training, mode, testmode, trainmode
from ._module import Module
from ._state import load_state, state

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveMaxPool",
    "AdaptiveMeanPool",
    "AlphaDropout",
    "BatchNorm",
    "Bidirectional",
    "Chain",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Dropout",
    "Embedding",
    "GRUCell",
    "GlobalMaxPool",
    "GlobalMeanPool",
    "GroupNorm",
    "InstanceNorm",
    "LSTMCell",
    "LayerNorm",
    "MaxPool",
    "MeanPool",
    "Module",
    "MultiHeadAttention",
    "RMSNorm",
    "RNNCell",
    "ShapeError",
    "TransformerBlock",
    "automode",
    "flatten",
    "gelu",
    "gelu_tanh",
    "identity",
    "init",
    "is_training",
    "load_state",
    "log_softmax",
    "losses",
    "mode",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "state",
    "tanh",
    "testmode",
    "trainmode",
]
