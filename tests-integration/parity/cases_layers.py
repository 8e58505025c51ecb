"""Each layer beside its PyTorch twin."""

from functools import partial

import numpy as np
import torch
from torch import nn as tn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, rnn

from plait import nn

from .comparison import case, channels_first, normal, on_images

SIGNALS, IMAGES, VOLUMES = (2, 9, 4), (2, 7, 8, 4), (2, 4, 5, 3, 4)
SEQUENCES, LENGTHS = (3, 5, 4), np.array([5, 2, 3])
IDS = np.array([[0, 3, 3, 6], [5, 0, 1, 1]])
OFFSETS = np.array([0, 3, 3, 7])
MAY_ATTEND = (normal(5, 6) > -0.5) | np.eye(5, 6, dtype=bool)
FUTURE = torch.ones(5, 5, dtype=torch.bool).triu(1)
BATCH_FIRST = {"batch_first": True}


def with_state(layer, x, *state):
    return layer(x, state[0] if len(state) == 1 else state or None, return_state=True)


def their_with_state(layer, x, *state):
    state = tuple(each[None] for each in state)
    y, last = layer(x, state[0] if len(state) == 1 else state or None)
    return y, [each[0] for each in (last if isinstance(last, tuple) else [last])]


def outputs_only(layer, x):
    return layer(x)[0]


def with_lengths(layer, x, lengths):
    return layer(x, lengths=lengths)


def packed(layer, x, lengths):
    y, _ = layer(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return rnn.pad_packed_sequence(y, batch_first=True)[0]


def with_pair(layer, x, h, c):
    return layer(x, (h, c))


def both_ways(kind, *sizes):
    return nn.Bidirectional(kind(*sizes), kind(*sizes))


def encoder_layer(norm_first=True, **options):
    return tn.TransformerEncoderLayer(
        4, 2, 6, 0.0, "gelu", batch_first=True, norm_first=norm_first, **options
    )


def padded_with(mode, kernel, shape, **options):
    options["padding_mode"] = mode
    theirs = getattr(tn, f"Conv{len(kernel)}d")(4, 3, kernel, **options)
    return on_images(nn.Conv(kernel, 4, 3, **options), theirs, shape)


def their_attention(q, k, v, mask=None, causal=False):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)
    return y.transpose(1, 2)


def masked(q, k, v, mask):
    return nn.attention(q, k, v, mask=mask)


def their_rotary(x, positions, base=10_000):
    """Multiply by unit complex numbers, with the real parts in the first half of each head."""
    half = x.shape[-1] // 2
    angles = positions[..., None, None] / base ** (torch.arange(half, dtype=x.dtype) / half)
    z = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles)
    return torch.cat([z.real, z.imag], -1)


def llama_attention():
    widths = {"query": 16, "key": 8, "value": 8, "output": 16}
    return tn.ModuleDict({name: tn.Linear(16, width) for name, width in widths.items()})


def their_llama(layers, x):
    q, k, v = (layers[name](x).unflatten(2, (-1, 4)) for name in ("query", "key", "value"))
    q, k = (their_rotary(each, torch.arange(x.shape[1]), 50) for each in (q, k))
    return layers["output"](their_attention(q, k, v, causal=True).flatten(2))


def in_pieces(layer, x):
    ys, cache = [], None
    for piece in (x[:, :2], x[:, 2:3], x[:, 3:]):
        y, cache = layer(piece, causal=True, cache=cache, return_cache=True)
        ys.append(y)
    return np.concatenate(ys, axis=1)


def on_each_branch(join):
    return lambda layers, *xs: join([f(x) for f, x in zip(layers, xs * len(layers), strict=False)])


def fusing(layers, x1, x2):
    y1 = layers[0](x1)
    return y1, layers[1](y1 * x2)


def linears(*sizes):
    return tn.ModuleList(tn.Linear(*each) for each in sizes)


STATEFUL = {"our_call": with_state, "their_call": their_with_state}
PADDED = {"our_call": with_lengths, "their_call": packed}
FUSED = {"loading": {"names": {"0": ""}}}  # Their Sequential(layer, activation) is our one layer.

DENSE = {
    "Dense": case(nn.Dense(4, 3), tn.Linear(4, 3), (5, 4)),
    "Dense of a vector": case(nn.Dense(4, 4, bias=False), tn.Linear(4, 4, bias=False), (4,)),
    "Dense with relu": case(
        nn.Dense(4, 3, nn.relu), tn.Sequential(tn.Linear(4, 3), tn.ReLU()), SIGNALS, **FUSED
    ),
    "Dense with gelu": case(
        nn.Dense(4, 3, nn.gelu), tn.Sequential(tn.Linear(4, 3), tn.GELU()), SIGNALS, **FUSED
    ),
    "Dense with mish": case(
        nn.Dense(4, 3, nn.mish), tn.Sequential(tn.Linear(4, 3), tn.Mish()), SIGNALS, **FUSED
    ),
    "Bilinear": case(nn.Bilinear(3, 4, 2), tn.Bilinear(3, 4, 2), (2, 5, 3), (2, 5, 4)),
    "Scale": case(
        nn.Scale(4), tn.LayerNorm(4), SIGNALS, their_call=lambda m, x: m.weight * x + m.bias
    ),
    "Embedding": case(nn.Embedding(7, 3), tn.Embedding(7, 3), IDS),
    "Embedding of a large table": case(nn.Embedding(99, 3), tn.Embedding(99, 3), IDS),
    "Embedding, tied": case(
        nn.Embedding(7, 3),
        tn.Embedding(7, 3),
        IDS,
        our_call=lambda m, ids: m.attend(m(ids)),
        their_call=lambda m, ids: m(ids) @ m.weight.T,
    ),
}
for mode in "mean", "sum", "max":
    bags = partial(case, nn.EmbeddingBag(7, 3, mode), tn.EmbeddingBag(7, 3, mode=mode), twice=False)
    DENSE[f"EmbeddingBag, {mode}"] = bags(IDS)
    DENSE[f"EmbeddingBag, {mode}, with offsets"] = bags(IDS.ravel(), OFFSETS)

CONVOLUTIONS = {
    "Conv, reflected": padded_with("reflect", (3, 3), IMAGES, padding=(2, 1), stride=2),
    "Conv, replicated": padded_with("replicate", (4,), SIGNALS, padding="same"),
    "Conv, circular": padded_with("circular", (3, 3, 3), VOLUMES, padding=1),
    "Conv 1d": on_images(
        nn.Conv((3,), 4, 5, stride=2, padding=2), tn.Conv1d(4, 5, 3, 2, 2), SIGNALS
    ),
    "Conv 2d": on_images(nn.Conv((3, 3), 4, 4, padding=1), tn.Conv2d(4, 4, 3, padding=1), IMAGES),
    "Conv 3d": on_images(nn.Conv((2, 3, 2), 4, 3), tn.Conv3d(4, 3, (2, 3, 2)), VOLUMES),
    "Conv 1x1": on_images(
        nn.Conv((1, 1), 4, 5, stride=2, bias=False), tn.Conv2d(4, 5, 1, 2, bias=False), IMAGES
    ),
    "Conv, uneven": on_images(
        nn.Conv((2, 3), 4, 3, stride=(3, 2), padding=(0, 2), dilation=(2, 1)),
        tn.Conv2d(4, 3, (2, 3), (3, 2), (0, 2), (2, 1)),
        IMAGES,
    ),
    "Conv, same": on_images(
        nn.Conv((2, 3), 4, 3, padding="same", dilation=3),
        tn.Conv2d(4, 3, (2, 3), padding="same", dilation=3),
        IMAGES,
    ),
    "Conv, grouped": on_images(
        nn.Conv((3, 3), 4, 6, groups=2), tn.Conv2d(4, 6, 3, groups=2), IMAGES
    ),
    "Conv, depthwise": on_images(
        nn.Conv((3, 3), 4, 4, groups=4), tn.Conv2d(4, 4, 3, groups=4), IMAGES
    ),
    "Conv with silu": on_images(
        nn.Conv((3, 3), 4, 3, nn.silu),
        tn.Sequential(tn.Conv2d(4, 3, 3), tn.SiLU()),
        IMAGES,
        **FUSED,
    ),
    "ConvTranspose 1d": on_images(
        nn.ConvTranspose((3,), 4, 5, dilation=2), tn.ConvTranspose1d(4, 5, 3, dilation=2), SIGNALS
    ),
    "ConvTranspose 2d": on_images(
        nn.ConvTranspose((3, 2), 4, 4, stride=2, padding=1, output_padding=1),
        tn.ConvTranspose2d(4, 4, (3, 2), 2, 1, 1),
        IMAGES,
    ),
    "ConvTranspose 3d, grouped": on_images(
        nn.ConvTranspose((2, 2, 2), 4, 6, stride=2, groups=2),
        tn.ConvTranspose3d(4, 6, 2, 2, groups=2),
        VOLUMES,
    ),
}

RESIZING = {
    "MaxPool 1d": on_images(nn.MaxPool((2,)), tn.MaxPool1d(2), SIGNALS),
    "MaxPool 2d": on_images(nn.MaxPool((3, 3), stride=2, padding=1), tn.MaxPool2d(3, 2, 1), IMAGES),
    "MaxPool 3d": on_images(nn.MaxPool((2, 2, 3)), tn.MaxPool3d((2, 2, 3)), VOLUMES),
    "MaxPool with ties": on_images(nn.MaxPool((2, 2)), tn.MaxPool2d(2), normal(*IMAGES).round()),
    "MaxPool of an integer window": on_images(nn.MaxPool(2), tn.MaxPool2d(2), IMAGES),
    "MeanPool 1d": on_images(nn.MeanPool((2,)), tn.AvgPool1d(2), SIGNALS),
    "MeanPool 2d": on_images(
        nn.MeanPool((3, 3), stride=2, padding=1), tn.AvgPool2d(3, 2, 1), IMAGES
    ),
    "MeanPool 3d": on_images(nn.MeanPool((2, 2, 3)), tn.AvgPool3d((2, 2, 3)), VOLUMES),
    "AdaptiveMaxPool": on_images(nn.AdaptiveMaxPool((3, 5)), tn.AdaptiveMaxPool2d((3, 5)), IMAGES),
    "AdaptiveMaxPool with ties": on_images(
        nn.AdaptiveMaxPool((3, 5)), tn.AdaptiveMaxPool2d((3, 5)), normal(*IMAGES).round()
    ),
    "AdaptiveMeanPool": on_images(
        nn.AdaptiveMeanPool((3, 4)), tn.AdaptiveAvgPool2d((3, 4)), IMAGES
    ),
    "AdaptiveMeanPool, enlarging": on_images(
        nn.AdaptiveMeanPool((11,)), tn.AdaptiveAvgPool1d(11), SIGNALS
    ),
    "GlobalMaxPool": on_images(
        nn.GlobalMaxPool(), lambda x: F.adaptive_max_pool2d(x, 1).flatten(1), IMAGES
    ),
    "GlobalMaxPool with ties": on_images(
        nn.GlobalMaxPool(),
        lambda x: F.adaptive_max_pool2d(x, 1).flatten(1),
        normal(*IMAGES).round(),
    ),
    "GlobalMeanPool": on_images(nn.GlobalMeanPool(), lambda x: x.mean((2, 3, 4)), VOLUMES),
    "Upsample": on_images(nn.Upsample(2), tn.Upsample(scale_factor=2), IMAGES),
    "Upsample by fractions": on_images(
        nn.Upsample((1.5, 0.7)), tn.Upsample(scale_factor=(1.5, 0.7)), IMAGES
    ),
    "Upsample to a size": on_images(nn.Upsample(size=(5, 9, 3)), tn.Upsample((5, 9, 3)), VOLUMES),
    "Upsample, linear": on_images(
        nn.Upsample(size=4, mode="linear"), tn.Upsample(4, mode="linear"), SIGNALS
    ),
    "Upsample, bilinear": on_images(
        nn.Upsample(2.5, mode="linear"), tn.Upsample(None, 2.5, "bilinear"), IMAGES
    ),
    "Upsample, aligned": on_images(
        nn.Upsample(2, mode="linear", align_corners=True),
        tn.Upsample(None, 2, "trilinear", True),
        VOLUMES,
    ),
    "PixelShuffle": on_images(nn.PixelShuffle(2), tn.PixelShuffle(2), (2, 3, 4, 12)),
    "flatten": case(nn.flatten, tn.Flatten(), IMAGES),
}

NORMS = {
    "BatchNorm, testing": on_images(nn.BatchNorm(4), tn.BatchNorm2d(4), IMAGES),
    "BatchNorm of vectors": case(
        nn.BatchNorm(4, momentum=0.3, eps=0.1), tn.BatchNorm1d(4, 0.1, 0.3), (5, 4), training=True
    ),
    "BatchNorm of volumes": on_images(nn.BatchNorm(4), tn.BatchNorm3d(4), VOLUMES, training=True),
    "BatchNorm with relu": on_images(
        nn.BatchNorm(4, nn.relu),
        tn.Sequential(tn.BatchNorm2d(4), tn.ReLU()),
        IMAGES,
        training=True,
        **FUSED,
    ),
    "LayerNorm": case(nn.LayerNorm(4), tn.LayerNorm(4), SIGNALS),
    "LayerNorm, no bias": case(nn.LayerNorm(4, bias=False), tn.LayerNorm(4, bias=False), (4,)),
    "LayerNorm, two axes": case(nn.LayerNorm((9, 4)), tn.LayerNorm((9, 4)), SIGNALS),
    "InstanceNorm, not affine": on_images(
        nn.InstanceNorm(4, affine=False), tn.InstanceNorm2d(4), IMAGES
    ),
    "RMSNorm": case(nn.RMSNorm(4), tn.RMSNorm(4, eps=1e-5), SIGNALS),
    "GroupNorm": on_images(nn.GroupNorm(6, 2), tn.GroupNorm(2, 6), (2, 3, 4, 6)),
    "InstanceNorm": on_images(nn.InstanceNorm(4), tn.InstanceNorm2d(4, affine=True), IMAGES),
    "WeightNorm of Dense": case(
        nn.WeightNorm(nn.Dense(4, 4)),
        parametrizations.weight_norm(tn.Linear(4, 4)),
        SIGNALS,
        twice=False,
    ),
    "WeightNorm of Conv": on_images(
        nn.WeightNorm(nn.Conv((3,), 4, 5), axis=0),
        parametrizations.weight_norm(tn.Conv1d(4, 5, 3), dim=2),
        SIGNALS,
        twice=False,
    ),
    "Dropout, testing": case(nn.Dropout(0.5), tn.Dropout(0.5), SIGNALS),
    "AlphaDropout, testing": case(nn.AlphaDropout(0.5), tn.AlphaDropout(0.5), SIGNALS),
}

RECURRENT = {
    "RNN": case(nn.RNN(4, 6), tn.RNN(4, 6, **BATCH_FIRST), SEQUENCES, (3, 6), **STATEFUL),
    "RNN with relu": case(
        nn.RNN(4, 4, nn.relu),
        tn.RNN(4, 4, nonlinearity="relu", **BATCH_FIRST),
        SEQUENCES,
        **STATEFUL,
    ),
    "LSTM": case(
        nn.LSTM(4, 6), tn.LSTM(4, 6, **BATCH_FIRST), SEQUENCES, (3, 6), (3, 6), **STATEFUL
    ),
    "LSTM, no bias": case(
        nn.LSTM(4, 6, bias=False), tn.LSTM(4, 6, bias=False, **BATCH_FIRST), SEQUENCES, **STATEFUL
    ),
    "LSTM, padded": case(nn.LSTM(4, 6), tn.LSTM(4, 6), SEQUENCES, LENGTHS, **PADDED),
    "GRU": case(nn.GRU(4, 6), tn.GRU(4, 6, **BATCH_FIRST), SEQUENCES, (3, 6), **STATEFUL),
    "GRU, no bias": case(
        nn.GRU(4, 6, bias=False), tn.GRU(4, 6, bias=False, **BATCH_FIRST), SEQUENCES, **STATEFUL
    ),
    "Bidirectional, padded": case(
        both_ways(nn.GRU, 4, 3), tn.GRU(4, 3, bidirectional=True), SEQUENCES, LENGTHS, **PADDED
    ),
    "Bidirectional, stacked": case(
        nn.Chain(both_ways(nn.LSTM, 4, 3), nn.Dropout(0.5), both_ways(nn.LSTM, 6, 3)),
        tn.LSTM(4, 3, 2, bidirectional=True, **BATCH_FIRST),
        SEQUENCES,
        their_call=outputs_only,
    ),
    "RNNCell": case(nn.RNNCell(4, 6), tn.RNNCell(4, 6), (3, 4), (3, 6)),
    "LSTMCell": case(
        nn.LSTMCell(4, 6),
        tn.LSTMCell(4, 6),
        (3, 4),
        (3, 6),
        (3, 6),
        our_call=with_pair,
        their_call=with_pair,
    ),
    "GRUCell": case(nn.GRUCell(4, 6), tn.GRUCell(4, 6), (3, 4)),
}

attention = partial(case, nn.MultiHeadAttention(4, 2), tn.MultiheadAttention(4, 2, **BATCH_FIRST))
llama = partial(
    case,
    nn.MultiHeadAttention(16, 4, kv_heads=2, rotary_base=50),
    llama_attention(),
    (2, 5, 16),
    their_call=their_llama,
)
Q, KV = (2, 5, 4, 6), (2, 6, 2, 6)
ATTENTION = {
    "attention, grouped": case(nn.attention, their_attention, Q, KV, KV),
    "attention, causal": case(
        partial(nn.attention, causal=True), partial(their_attention, causal=True), Q, Q, Q
    ),
    "attention, masked": case(masked, their_attention, Q, KV, KV, MAY_ATTEND),
    "attention, biased": case(masked, their_attention, Q, KV, KV, (1, 4, 5, 6)),
    "rotary": case(nn.rotary, their_rotary, Q, np.arange(3, 8)),
    "rotary, at learnt positions": case(nn.rotary, their_rotary, Q, (2, 5)),
    "Llama's attention": llama(our_call=lambda m, x: m(x, causal=True)),
    "Llama's attention, with a cache": llama(our_call=in_pieces),
    "TransformerBlock, post-norm": case(
        nn.TransformerBlock(4, 2, 6, norm_first=False), encoder_layer(False), SEQUENCES
    ),
    "self-attention": attention(SEQUENCES, their_call=lambda m, x: m(x, x, x)[0]),
    "attention with a mask of floats": attention(
        SEQUENCES,
        (5, 5),
        our_call=lambda m, x, mask: m(x, mask=mask),
        their_call=lambda m, x, mask: m(x, x, x, attn_mask=mask)[0],
    ),
    "causal attention": attention(
        SEQUENCES,
        our_call=lambda m, x: m(x, causal=True),
        their_call=lambda m, x: m(x, x, x, attn_mask=FUTURE)[0],
    ),
    "masked cross-attention": attention(
        SEQUENCES,
        (3, 6, 4),
        (3, 6, 4),
        MAY_ATTEND,
        our_call=lambda m, q, k, v, mask: m(q, k, v, mask=mask),
        their_call=lambda m, q, k, v, mask: m(q, k, v, attn_mask=~mask)[0],
    ),
    "TransformerBlock": case(nn.TransformerBlock(4, 2, 6), encoder_layer(), SEQUENCES),
    "TransformerBlock, causal": case(
        nn.TransformerBlock(4, 2, 6, causal=True, bias=False),
        encoder_layer(bias=False),
        SEQUENCES,
        their_call=lambda m, x: m(x, FUTURE),
    ),
}

STRUCTURE = {
    "Chain": case(
        nn.Chain(nn.Dense(4, 5), nn.tanh, nn.Dense(5, 2)),
        tn.Sequential(tn.Linear(4, 5), tn.Tanh(), tn.Linear(5, 2)),
        (3, 4),
    ),
    "Chain that flattens images": case(
        nn.Chain(nn.Conv((3, 3), 4, 3), nn.MaxPool((2, 2)), nn.flatten, nn.Dense(18, 2)),
        tn.Sequential(tn.Conv2d(4, 3, 3), tn.MaxPool2d(2), tn.Flatten(), tn.Linear(18, 2)),
        IMAGES,
        their_call=channels_first,
        loading={"flattened": {"3": 3}},
    ),
    "Parallel": case(
        nn.Parallel(np.add, nn.Dense(4, 3), nn.Dense(2, 3), nn.Dense(1, 3)),
        linears((4, 3), (2, 3), (1, 3)),
        (5, 4),
        (5, 2),
        (5, 1),
        their_call=on_each_branch(sum),
    ),
    "Maxout": case(
        nn.Maxout(nn.Dense(4, 3), nn.Dense(4, 3)),
        linears((4, 3), (4, 3)),
        (5, 4),
        their_call=on_each_branch(lambda ys: torch.maximum(*ys)),
    ),
    "PairwiseFusion": case(
        nn.PairwiseFusion(np.multiply, nn.Dense(4, 3), nn.Dense(3, 2)),
        linears((4, 3), (3, 2)),
        (5, 4),
        (5, 3),
        their_call=fusing,
    ),
    "SkipConnection": case(
        nn.SkipConnection(nn.Dense(4, 4)),
        tn.Linear(4, 4),
        (5, 4),
        their_call=lambda m, x: m(x) + x,
        loading={"names": {"": "layer"}},
    ),
}

# Wide enough to fill the vectors and tiles of a fast kernel, and odd enough to leave remainders.
WIDE = {
    "Dense, wide": case(nn.Dense(70, 37), tn.Linear(70, 37), (19, 70)),
    "Conv, wide": on_images(
        nn.Conv((3, 3), 19, 37, padding=1), tn.Conv2d(19, 37, 3, padding=1), (3, 9, 17, 19)
    ),
    "BatchNorm, wide": on_images(
        nn.BatchNorm(37), tn.BatchNorm2d(37), (3, 5, 7, 37), training=True
    ),
    "MaxPool, wide": on_images(nn.MaxPool((2, 2)), tn.MaxPool2d(2), (3, 5, 7, 37)),
    "LayerNorm, wide": case(nn.LayerNorm(37), tn.LayerNorm(37), (3, 5, 37)),
    "LSTM, wide": case(nn.LSTM(11, 19), tn.LSTM(11, 19, **BATCH_FIRST), (9, 6, 11), **STATEFUL),
    "GRU, wide": case(nn.GRU(11, 19), tn.GRU(11, 19, **BATCH_FIRST), (9, 6, 11), **STATEFUL),
}

LAYERS = WIDE | DENSE | CONVOLUTIONS | RESIZING | NORMS | RECURRENT | ATTENTION | STRUCTURE
