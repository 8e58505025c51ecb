"""The same networks in JAX, with the same weights. The whole step is under one `jit`.

A layer is a function of the list of parameters and its input. BatchNorm's running statistics are
left out, which can only help JAX.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from plait import nn

from .harness import Job
from .networks import Problem, last_step

Layer = Callable[[list[Any], Any], Any]

_FUNCTIONS: dict[Any, Callable[[Any], Any]] = {
    nn.identity: nn.identity,
    nn.relu: jax.nn.relu,
    nn.gelu: functools.partial(jax.nn.gelu, approximate=False),
    nn.flatten: lambda x: x.reshape(len(x), -1),
    last_step: last_step,
}


class Translation:
    """Turns plait's layers into JAX functions, and collects their parameters."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []

    def __call__(self, layer: Any) -> Layer:
        if not isinstance(layer, nn.Module):
            return lambda p, x: _FUNCTIONS[layer](x)
        translated: Layer = getattr(self, type(layer).__name__.lower())(layer)
        activation = _FUNCTIONS[getattr(layer, "activation", nn.identity)]
        return lambda p, x: activation(translated(p, x))

    def parameter(self, array: Any) -> int:
        self.parameters.append(jnp.array(array))
        return len(self.parameters) - 1

    def chain(self, layer: Any) -> Layer:
        layers = [self(layer[index]) for index in range(len(layer))]
        return lambda p, x: functools.reduce(lambda x, each: each(p, x), layers, x)

    def dense(self, layer: Any) -> Layer:
        weight, bias = self.parameter(layer.weight), self.parameter(layer.bias)
        return lambda p, x: x @ p[weight] + p[bias]

    def conv(self, layer: Any) -> Layer:
        weight, order = self.parameter(layer.weight), ("NHWC", "HWIO", "NHWC")
        return lambda p, x: jax.lax.conv_general_dilated(
            x, p[weight], layer.stride, layer.padding, dimension_numbers=order
        )

    def batchnorm(self, layer: Any, axis: Any = (0, 1, 2)) -> Layer:
        scale, bias = self.parameter(layer.scale), self.parameter(layer.bias)
        return lambda p, x: jax.nn.standardize(x, axis, epsilon=layer.eps) * p[scale] + p[bias]

    def layernorm(self, layer: Any) -> Layer:
        return self.batchnorm(layer, axis=-1)

    def maxpool(self, layer: Any) -> Layer:
        window, stride = (1, *layer.window, 1), (1, *layer.stride, 1)
        return lambda p, x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, stride, "VALID")

    def embedding(self, layer: Any) -> Layer:
        weight = self.parameter(layer.weight)
        return lambda p, ids: p[weight][ids]

    def lstm(self, layer: Any) -> Layer:
        inward, around, bias = map(
            self.parameter, (layer.input_weight, layer.hidden_weight, layer.bias)
        )

        def run(p: list[Any], x: Any) -> Any:
            def step(state: Any, projected: Any) -> Any:
                i, f, g, o = jnp.split(projected + state[0] @ p[around], 4, axis=1)
                c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
                h = jax.nn.sigmoid(o) * jnp.tanh(c)
                return (h, c), h

            start = jnp.zeros((len(x), len(p[around])), x.dtype)
            _, hs = jax.lax.scan(step, (start, start), x.swapaxes(0, 1) @ p[inward] + p[bias])
            return hs.swapaxes(0, 1)

        return run

    def transformerblock(self, layer: Any) -> Layer:
        attention = layer.attention
        inputs = [self(each) for each in (attention.query, attention.key, attention.value)]
        norm, output = self(layer.attention_norm), self(attention.output)
        mlp = self.chain([layer.mlp_norm, layer.expand, layer.contract])

        def run(p: list[Any], x: Any) -> Any:
            normed, shape = norm(p, x), (*x.shape[:2], attention.heads, -1)
            q, k, v = (project(p, normed).reshape(shape) for project in inputs)
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=layer.causal)
            x = x + output(p, mixed.reshape(x.shape))
            return x + mlp(p, x)

        return run


def job(problem: Problem) -> Job:
    model, *batch = problem
    translation, adam = Translation(), optax.adam(1e-3)
    network, (x, labels) = translation(model), jax.device_put(batch)
    state = translation.parameters, adam.init(translation.parameters)

    def loss(p: list[Any], x: Any, labels: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(network(p, x), labels).mean()

    def update(state: Any, x: Any, labels: Any) -> Any:
        p, moments = state
        value, gradient = jax.value_and_grad(loss)(p, x, labels)
        changes, moments = adam.update(gradient, moments)
        return value, (optax.apply_updates(p, changes), moments)

    compiled = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        value, state = compiled(state, x, labels)
        return value.block_until_ready()

    return step
