"""Each activation and loss beside its PyTorch twin."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from plait import nn
from plait.nn import losses

from .comparison import case, normal

POINTS = 3 * normal(6, 8)
KINKS = np.array([-3, -1, -0.5, 0, 0.5, 1, 3, 6])
LOGITS, LABELS = (6, 4), np.array([0, 3, 1, 1, 2, 0])
P, Q = (0.9 * nn.softmax(normal(6, 4, seed=seed)) + 0.025 for seed in (1, 2))
BITS = (normal(6, 4, seed=3) > 0).astype(int)
WEIGHT = [0.5, 2.0, 1.0, 0.25]
TRANSCRIPTS = np.array([[1, 2, 2], [3, 1, 0], [2, 0, 0]])
FRAMES, TRANSCRIPT_LENGTHS = np.array([7, 4, 6]), np.array([3, 2, 1])

SAME_NAME = """
    celu elu gelu glu hardswish hardtanh leaky_relu logsigmoid mish relu relu6 rrelu selu sigmoid
    silu softplus softshrink softsign tanh tanhshrink
"""
ACTIVATIONS = {
    name: case(getattr(nn, name), getattr(F, name), POINTS) for name in SAME_NAME.split()
}
ACTIVATIONS |= {
    "gelu_tanh": case(nn.gelu_tanh, partial(F.gelu, approximate="tanh"), POINTS),
    # The slope of F.hardsigmoid is a sixth rounded to float32.
    "hardsigmoid": case(nn.hardsigmoid, lambda x: F.relu6(x + 3) / 6, POINTS),
    "trelu": case(nn.trelu, partial(F.threshold, threshold=1, value=0), POINTS),
    "elu, scaled": case(partial(nn.elu, alpha=0.3), partial(F.elu, alpha=0.3), POINTS),
    "celu, scaled": case(partial(nn.celu, alpha=0.25), partial(F.celu, alpha=0.25), POINTS),
    "leaky_relu, learnt": case(nn.leaky_relu, F.prelu, POINTS, (8,)),
    "softmax": case(nn.softmax, partial(F.softmax, dim=-1), POINTS),
    "log_softmax": case(partial(nn.log_softmax, axis=0), partial(F.log_softmax, dim=0), POINTS),
    "logsumexp": case(nn.logsumexp, partial(torch.logsumexp, dim=-1), POINTS),
}
# Both libraries must choose the same slope at a kink. There is no second derivative to compare.
KINKED = [
    "relu",
    "relu6",
    "leaky_relu",
    "trelu",
    "elu, scaled",
    "selu",
    "softshrink",
    "hardtanh",
    "hardsigmoid",
    "hardswish",
]
ACTIVATIONS |= {
    f"{name}, at kinks": replace(ACTIVATIONS[name], inputs=[KINKS], twice=False) for name in KINKED
}


def cross_entropy(logits, target, weight=None, ignore_label=-100, **options):
    weight = None if weight is None else logits.new_tensor(weight)
    target = target.movedim(-1, 1) if target.is_floating_point() else target
    return F.cross_entropy(
        logits.movedim(-1, 1), target, weight, ignore_index=ignore_label, **options
    )


def classes(*inputs, **options):
    return case(
        partial(losses.logit_cross_entropy, **options), partial(cross_entropy, **options), *inputs
    )


def weighted_binary(logits, target):
    return F.binary_cross_entropy_with_logits(logits, target, pos_weight=logits.new_tensor(WEIGHT))


def margin(prediction, target):
    return F.margin_ranking_loss(
        prediction, torch.zeros_like(prediction), target, 1, reduction="none"
    )


def ctc(reduction):
    def ours(logits, target, lengths, counts):
        return losses.ctc(
            logits, target, lengths=lengths, target_lengths=counts, reduction=reduction
        )

    def theirs(logits, *rest):
        return F.ctc_loss(logits.log_softmax(-1).transpose(0, 1), *rest, reduction=reduction)

    return case(ours, theirs, (3, 7, 4), TRANSCRIPTS, FRAMES, TRANSCRIPT_LENGTHS, twice=False)


EVERY_OPTION = {"weight": WEIGHT, "label_smoothing": 0.1, "ignore_label": 1}
LOSSES = {
    "mse": case(losses.mse, F.mse_loss, LOGITS, LOGITS),
    "mae": case(losses.mae, F.l1_loss, LOGITS, LOGITS),
    "huber": case(
        partial(losses.huber, delta=0.7), partial(F.huber_loss, delta=0.7), LOGITS, LOGITS
    ),
    "poisson": case(losses.poisson, partial(F.poisson_nll_loss, log_input=False, eps=0), P, Q),
    "cross-entropy": classes(LOGITS, LABELS),
    "cross-entropy, summed": classes(LOGITS, LABELS, reduction="sum"),
    "cross-entropy of sequences": classes((2, 3, 4), LABELS.reshape(2, 3)),
    "cross-entropy, not reduced": classes((2, 3, 4), LABELS.reshape(2, 3), reduction="none"),
    "cross-entropy, weighted": classes(LOGITS, LABELS, weight=WEIGHT),
    "cross-entropy, smoothed": classes(LOGITS, LABELS, label_smoothing=0.1),
    "cross-entropy, ignoring": classes(LOGITS, LABELS, ignore_label=1),
    "cross-entropy, every option": classes(LOGITS, LABELS, **EVERY_OPTION),
    "cross-entropy of floats": classes(LOGITS, Q),
    "cross-entropy of floats, with options": classes(LOGITS, Q, weight=WEIGHT, label_smoothing=0.1),
    "cross-entropy of probabilities": case(
        losses.cross_entropy, lambda p, y: F.nll_loss(p.log(), y), P, LABELS
    ),
    "nll": case(losses.nll, F.nll_loss, LOGITS, LABELS),
    "kl_divergence": case(
        losses.kl_divergence, lambda p, q: F.kl_div(p.log(), q, reduction="batchmean"), P, Q
    ),
    "binary": case(
        losses.logit_binary_cross_entropy, F.binary_cross_entropy_with_logits, LOGITS, Q
    ),
    "binary, weighted": case(
        partial(losses.logit_binary_cross_entropy, positive_weight=WEIGHT),
        weighted_binary,
        LOGITS,
        Q,
    ),
    "binary, of probabilities": case(losses.binary_cross_entropy, F.binary_cross_entropy, P, Q),
    "hinge": case(losses.hinge, lambda x, y: margin(x, y).mean(), LOGITS, 2 * BITS - 1),
    "squared_hinge": case(
        losses.squared_hinge, lambda x, y: margin(x, y).square().mean(), LOGITS, 2 * BITS - 1
    ),
    "ctc": ctc("mean"),
    "ctc, not reduced": ctc("none"),
}
