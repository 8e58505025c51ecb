"""The hand-written models for JAX, with scans for their loops and the whole step under jit."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import optax

from .harness import Job


def namespace(cos: Any, sin: Any) -> SimpleNamespace:
    def rms_norm(x: Any, scale: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * scale

    def attention(*operands: Any) -> Any:
        by_time = [x.swapaxes(1, 2) for x in operands]
        return jax.nn.dot_product_attention(*by_time, is_causal=True).swapaxes(1, 2)

    return SimpleNamespace(
        xp=jnp,
        cos=cos,
        sin=sin,
        rms_norm=rms_norm,
        layer_norm=lambda x, scale: rms_norm(x - x.mean(-1, keepdims=True), scale),
        attention=attention,
        silu=jax.nn.silu,
        gelu=jax.nn.gelu,
    )


def gated_cell(on: Any, p: Any, x: Any) -> Any:
    def step(h: Any, driven: Any) -> tuple[Any, Any]:
        gate, new = jnp.split(on.layer_norm(driven + h @ p[0]["state"], p[0]["norm"]), 2, axis=1)
        h = jnp.tanh(new) + jax.nn.sigmoid(gate) * (h - jnp.tanh(new))
        return h, h

    _, states = jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1) @ p[0]["input"])
    return states.swapaxes(0, 1)


def selective_scan(on: Any, p: Any, x: Any) -> Any:
    (scan,), by_time = p, x.swapaxes(0, 1)
    rates, sizes = -jnp.exp(scan["rates"]), jax.nn.softplus(by_time @ scan["step"])

    def step(h: Any, inputs: Any) -> tuple[Any, Any]:
        u, size, into, out = inputs
        h = jnp.exp(size[..., None] * rates) * h + (size * u)[..., None] * into[:, None]
        return h, (h * out[:, None]).sum(-1)

    start = jnp.zeros((len(x), *rates.shape), x.dtype)
    _, ys = jax.lax.scan(step, start, (by_time, sizes, by_time @ scan["in"], by_time @ scan["out"]))
    return ys.swapaxes(0, 1) * on.silu(x @ scan["gate"])


def job(logits: Callable[..., Any], *arrays: Any) -> Job:
    parameters, tokens, labels = jax.device_put(arrays)
    adam = optax.adam(1e-3)
    state = parameters, adam.init(parameters)

    def loss(p: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits(p, tokens), labels).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: Any) -> Any:
        value, gradient = jax.value_and_grad(loss)(state[0])
        changes, moments = adam.update(gradient, state[1])
        return value, (optax.apply_updates(state[0], changes), moments)

    def step() -> Any:
        nonlocal state
        value, state = update(state)
        return value.block_until_ready()

    return step
