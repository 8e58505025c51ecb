"""Losses. Each takes ``(prediction, target)``, and gives the mean unless ``reduction`` differs.

The result has the prediction's precision, whatever the target's dtype. Classes lie on the last
axis. Shapes that differ are refused, never broadcast.
"""

from ._binary import (
    binary_cross_entropy,
    binary_focal,
    dice,
    hinge,
    logit_binary_cross_entropy,
    siamese_contrastive,
    squared_hinge,
    tversky,
)
from ._categorical import cross_entropy, focal, kl_divergence, logit_cross_entropy, nll
from ._ctc import ctc
from ._regression import huber, mae, mse, msle, poisson

__all__ = [
    "binary_cross_entropy",
    "binary_focal",
    "cross_entropy",
    "ctc",
    "dice",
    "focal",
    "hinge",
    "huber",
    "kl_divergence",
    "logit_binary_cross_entropy",
    "logit_cross_entropy",
    "mae",
    "mse",
    "msle",
    "nll",
    "poisson",
    "siamese_contrastive",
    "squared_hinge",
    "tversky",
]
