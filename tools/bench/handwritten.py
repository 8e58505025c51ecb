"""One training step of models that are written in NumPy, with plait's own loss. In float32.

Each model is written once, for a namespace that is NumPy's or a peer's. Where the peer has a kernel
for a piece, as for a norm or for attention, its side uses that.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from .harness import Benchmark, Job

BATCH, LENGTH, WIDTH, TOKENS = 16, 64, 128, 256
HEADS, SHARED_HEADS, STATES = 4, 2, 16
HEAD = WIDTH // HEADS

_ANGLES = np.outer(np.arange(LENGTH), 1e4 ** -np.linspace(0, 1, HEAD // 2)).astype("f")
_FUTURE = np.triu(np.full((LENGTH, LENGTH), -1e9, "f"), 1)


def _rms_norm(x: Any, scale: Any) -> Any:
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) * scale


def _layer_norm(x: Any, scale: Any) -> Any:
    return _rms_norm(x - np.mean(x, axis=-1, keepdims=True), scale)


def _attention(q: Any, k: Any, v: Any) -> Any:
    k, v = np.repeat(k, HEADS // SHARED_HEADS, axis=1), np.repeat(v, HEADS // SHARED_HEADS, axis=1)
    scores = q @ k.swapaxes(-1, -2) / HEAD**0.5 + _FUTURE
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


_NUMPY = SimpleNamespace(
    xp=np,
    cos=np.cos(_ANGLES),
    sin=np.sin(_ANGLES),
    rms_norm=_rms_norm,
    layer_norm=_layer_norm,
    attention=_attention,
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    silu=lambda x: x / (1 + np.exp(-x)),
    softplus=lambda x: np.log1p(np.exp(x)),
    gelu=lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    steps=lambda x: x.swapaxes(0, 1),
)


def _llama(on: Any, p: Any, x: Any) -> Any:
    def heads(z: Any) -> Any:
        return z.reshape(BATCH, LENGTH, -1, HEAD).swapaxes(1, 2)

    def rotated(z: Any) -> Any:
        a, b = z[..., : HEAD // 2], z[..., HEAD // 2 :]
        return on.xp.concatenate([a * on.cos - b * on.sin, a * on.sin + b * on.cos], axis=-1)

    for block in p:
        h = on.rms_norm(x, block["norm"])
        q, k = rotated(heads(h @ block["q"])), rotated(heads(h @ block["k"]))
        mixed = on.attention(q, k, heads(h @ block["v"]))
        x = x + mixed.swapaxes(1, 2).reshape(BATCH, LENGTH, WIDTH) @ block["o"]
        h = on.rms_norm(x, block["norm_2"])
        x = x + (on.silu(h @ block["gate"]) * (h @ block["up"])) @ block["down"]
    return x


def _gated_cell(on: Any, p: Any, x: Any) -> Any:
    (cell,), h, states = p, on.xp.zeros((BATCH, WIDTH), dtype=x.dtype), []
    for step in on.steps(x):
        z = on.layer_norm(step @ cell["input"] + h @ cell["state"], cell["norm"])
        gate = on.sigmoid(z[:, :WIDTH])
        h = gate * h + (1 - gate) * on.xp.tanh(z[:, WIDTH:])
        states.append(h)
    return on.xp.stack(states, axis=1)


def _selective_scan(on: Any, p: Any, x: Any) -> Any:
    (scan,), h, outputs = p, on.xp.zeros((BATCH, WIDTH, STATES), dtype=x.dtype), []
    rates, sizes = -on.xp.exp(scan["rates"]), on.softplus(x @ scan["step"])
    inputs = on.steps(x), on.steps(sizes), on.steps(x @ scan["in"]), on.steps(x @ scan["out"])
    for u, size, into, out in zip(*inputs, strict=True):
        h = on.xp.exp(size[..., None] * rates) * h + (size * u)[..., None] * into[:, None]
        outputs.append((h * out[:, None]).sum(axis=-1))
    return on.xp.stack(outputs, axis=1) * on.silu(x @ scan["gate"])


def _mixer(on: Any, p: Any, x: Any) -> Any:
    for block in p:
        h = on.layer_norm(x, block["norm"]).swapaxes(1, 2)
        x = x + (on.gelu(h @ block["across"]) @ block["back"]).swapaxes(1, 2)
        x = x + on.gelu(on.layer_norm(x, block["norm_2"]) @ block["up"]) @ block["down"]
    return x


_SQUARE, _NARROW = (WIDTH, WIDTH), (WIDTH, SHARED_HEADS * HEAD)
_MLP = {"norm": (WIDTH,), "norm_2": (WIDTH,), "up": (WIDTH, 384), "down": (384, WIDTH)}
_LLAMA = {"q": _SQUARE, "k": _NARROW, "v": _NARROW, "o": _SQUARE, "gate": (WIDTH, 384), **_MLP}
_CELL = {"input": (WIDTH, 2 * WIDTH), "state": (WIDTH, 2 * WIDTH), "norm": (2 * WIDTH,)}
_SCAN = {"step": _SQUARE, "gate": _SQUARE} | dict.fromkeys(("rates", "in", "out"), (WIDTH, STATES))

# The layers between the embedding and the output, and the shapes of each one's parameters.
MODELS: dict[str, tuple[Callable[..., Any], list[dict[str, Any]]]] = {
    "llama": (_llama, [_LLAMA] * 2),
    "gated_cell": (_gated_cell, [_CELL]),
    "selective_scan": (_selective_scan, [_SCAN]),
    "mixer": (_mixer, [{"across": (LENGTH, WIDTH), "back": (WIDTH, LENGTH), **_MLP}] * 2),
}
_LOOPS = ("gated_cell", "selective_scan")


def _arrays(case: str) -> tuple[list[dict[str, Any]], Any, Any]:
    """The parameters, the tokens and the labels."""
    rng = np.random.default_rng(0)

    def initial(shape: tuple[int, ...]) -> Any:
        return rng.normal(len(shape) == 1, shape[0] ** -0.5, shape).astype("f")

    layers = [{"table": (TOKENS, WIDTH), "head": (WIDTH, TOKENS)}, *MODELS[case][1]]
    parameters = [{name: initial(shape) for name, shape in layer.items()} for layer in layers]
    tokens, labels = rng.integers(TOKENS, size=(2, BATCH, LENGTH))
    return parameters, tokens, labels


def _logits(on: Any, layers: Callable[..., Any], parameters: Any, tokens: Any) -> Any:
    ends, *middle = parameters
    return layers(on, middle, ends["table"][tokens]) @ ends["head"]


def _plait(case: str) -> Job:
    from plait import ad, nn, optimisers

    parameters, tokens, labels = _arrays(case)
    layers, state = MODELS[case][0], optimisers.setup(optimisers.Adam(1e-3), parameters)

    @ad.value_and_grad
    def loss(parameters: Any) -> Any:
        return nn.losses.logit_cross_entropy(_logits(_NUMPY, layers, parameters, tokens), labels)

    def step() -> Any:
        value, gradients = loss(parameters)
        optimisers.step(state, parameters, gradients)
        return value

    return step


def _torch(case: str, *, is_compiled: bool = False) -> Job | None:
    import torch
    from torch.nn import functional

    if is_compiled and case in _LOOPS:  # torch.compile would unroll every step.
        return None
    arrays, *data = _arrays(case)
    tokens, labels = map(torch.from_numpy, data)
    parameters = [{k: torch.from_numpy(v).requires_grad_() for k, v in x.items()} for x in arrays]
    optimiser = torch.optim.Adam([v for x in parameters for v in x.values()], 1e-3, fused=True)
    on = SimpleNamespace(
        xp=torch,
        cos=torch.from_numpy(_NUMPY.cos),
        sin=torch.from_numpy(_NUMPY.sin),
        rms_norm=lambda x, scale: functional.rms_norm(x, scale.shape, scale, 1e-5),
        layer_norm=lambda x, scale: functional.layer_norm(x, scale.shape, scale),
        attention=functools.partial(
            functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True
        ),
        sigmoid=torch.sigmoid,
        silu=functional.silu,
        softplus=functional.softplus,
        gelu=functools.partial(functional.gelu, approximate="tanh"),
        steps=lambda x: x.unbind(1),
    )

    def forward() -> Any:
        logits = _logits(on, MODELS[case][0], parameters, tokens)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    loss = torch.compile(forward) if is_compiled else forward

    def step() -> Any:
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        return value.detach()

    return step


def _jax(case: str) -> Job:
    from . import handwritten_jax

    layers = getattr(handwritten_jax, case) if case in _LOOPS else MODELS[case][0]
    on = handwritten_jax.namespace(_NUMPY.cos, _NUMPY.sin)
    return handwritten_jax.job(functools.partial(_logits, on, layers), *_arrays(case))


BENCHMARK = Benchmark(
    cases=list(MODELS),
    sides={
        "torch": _torch,
        "torch.compile": functools.partial(_torch, is_compiled=True),
        "jax": _jax,
        "plait": _plait,
    },
    ratios=[("plait", "torch")],
    tolerance=1e-4,
)
