"""The same networks in PyTorch, with the same weights, and its fastest form of each layer.

Images are channels-last, relu works in place, attention is fused and has one input projection, and
Adam is fused. For inference, batch normalisation stays a layer of its own, as it does in plait.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch.nn import functional

from plait import nn

from .harness import Job
from .networks import Problem, last_step

Layer = Callable[[Any], Any]


class Translation:
    """Turns plait's layers into functions of tensors, and collects their parameters."""

    def __init__(self, *, training: bool) -> None:
        self.training = training
        self.parameters: list[Any] = []

    def __call__(self, layer: Any) -> Layer:
        if layer is nn.flatten:
            return lambda x: x.permute(0, 2, 3, 1).flatten(1)
        if layer is last_step or layer is nn.identity:
            return cast(Layer, layer)
        if layer is nn.relu or layer is nn.gelu:
            activation: Layer = torch.relu_ if layer is nn.relu else functional.gelu
            return activation
        translated: Layer = getattr(self, type(layer).__name__.lower())(layer)
        if getattr(layer, "activation", nn.identity) is nn.identity:
            return translated
        activation = self(layer.activation)
        return lambda x: activation(translated(x))

    def parameter(self, array: Any, memory_format: Any = torch.contiguous_format) -> Any:
        if array is None:
            return None
        tensor = torch.as_tensor(array).clone(memory_format=memory_format)
        self.parameters.append(tensor.requires_grad_(self.training))
        return tensor

    def chain(self, layer: Any) -> Layer:
        layers = [self(layer[index]) for index in range(len(layer))]

        def run(x: Any) -> Any:
            for each in layers:
                x = each(x)
            return x

        return run

    def dense(self, layer: Any) -> Layer:
        weight, bias = self.parameter(layer.weight.T), self.parameter(layer.bias)
        return lambda x: functional.linear(x, weight, bias)

    def conv(self, layer: Any) -> Layer:
        weight = self.parameter(layer.weight.transpose(3, 2, 0, 1), torch.channels_last)
        padding = [before for before, _ in layer.padding]
        settings = self.parameter(layer.bias), layer.stride, padding, layer.dilation, layer.groups
        return lambda x: functional.conv2d(x, weight, *settings)

    def batchnorm(self, layer: Any) -> Layer:
        running = torch.tensor(layer.running_mean), torch.tensor(layer.running_var)
        scale, bias = self.parameter(layer.scale), self.parameter(layer.bias)
        return lambda x: functional.batch_norm(x, *running, scale, bias, self.training)

    def layernorm(self, layer: Any) -> Layer:
        scale, bias = self.parameter(layer.scale), self.parameter(layer.bias)
        return lambda x: functional.layer_norm(x, scale.shape, scale, bias)

    def maxpool(self, layer: Any) -> Layer:
        settings = layer.window, layer.stride, [before for before, _ in layer.padding]
        return lambda x: functional.max_pool2d(x, *settings)

    def globalmeanpool(self, layer: Any) -> Layer:
        return lambda x: functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def embedding(self, layer: Any) -> Layer:
        weight = self.parameter(layer.weight)
        return lambda ids: functional.embedding(ids, weight)

    def lstm(self, layer: Any, kind: Any = torch.nn.LSTM) -> Layer:
        module = kind(len(layer.input_weight), len(layer.hidden_weight), batch_first=True)
        values = layer.input_weight.T, layer.hidden_weight.T, layer.bias, 0 * layer.bias
        for parameter, value in zip(module.parameters(), values, strict=True):
            parameter.data.copy_(torch.as_tensor(value))
        self.parameters.extend(module.parameters())
        return lambda x: module(x)[0]

    def gru(self, layer: Any) -> Layer:
        return self.lstm(layer, torch.nn.GRU)

    def transformerblock(self, layer: Any) -> Layer:
        inputs = layer.attention.query, layer.attention.key, layer.attention.value
        weight = self.parameter(np.concatenate([each.weight.T for each in inputs]))
        bias = self.parameter(np.concatenate([each.bias for each in inputs]))
        norm, output = self(layer.attention_norm), self(layer.attention.output)
        mlp = self.chain([layer.mlp_norm, layer.expand, layer.contract])
        heads, causal = layer.attention.heads, layer.causal

        def run(x: Any) -> Any:
            projected = functional.linear(norm(x), weight, bias).unflatten(2, (3, heads, -1))
            q, k, v = projected.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
            x = x + output(mixed.transpose(1, 2).flatten(2))
            return x + mlp(x)

        return run

    def block(self, layer: Any) -> Layer:
        body = self.chain([layer.conv1, layer.bn1, layer.conv2, layer.bn2])
        shortcut = self(layer.downsample)
        return lambda x: body(x).add_(shortcut(x)).relu_()


def job(problem: Problem) -> Job:
    model, inputs, labels = problem
    translation = Translation(training=labels is not None)
    network, x = translation(model), torch.as_tensor(inputs)
    x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x
    if labels is None:
        infer: Job = torch.inference_mode()(lambda: network(x))
        return infer
    optimiser = torch.optim.Adam(translation.parameters, 1e-3, fused=True)
    targets = torch.as_tensor(labels).flatten()

    def step() -> Any:
        optimiser.zero_grad()
        loss = functional.cross_entropy(network(x).flatten(0, -2), targets)
        torch.autograd.backward(loss)
        optimiser.step()
        return loss.detach()

    return step
