"""Compare any layer or function with its PyTorch twin, so that a new case is one line."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from plait import ad, devices, functors, nn, train

TOLERANCES = {np.float64: 1e-9, np.float32: 2e-4}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def call(layer, *inputs):
    return layer(*inputs)


def channels_first(layer, x):
    return layer(x.movedim(-1, 1)).movedim(1, -1)


@dataclass
class Case:
    """Two layers, or functions, that should agree.

    Attributes:
        inputs: Arrays, or shapes to be filled at random. Those of floats are differentiated.
        our_call, their_call: How to call each layer. The result may be any tree of arrays.
        training: The mode of both. The running statistics are compared afterwards.
        twice: Whether PyTorch can differentiate its gradient.
        loading: Options for `train.load_pytorch`, which gives our layer their parameters.
    """

    ours: Any
    theirs: Any
    inputs: list[Any]
    our_call: Callable[..., Any] = call
    their_call: Callable[..., Any] = call
    training: bool = False
    twice: bool = True
    loading: dict[str, Any] | None = None


def case(ours, theirs, *inputs, **options):
    return Case(ours, theirs, list(inputs), **options)


def on_images(ours, theirs, *inputs, **options):
    """A case in which PyTorch has its channels first."""
    return case(ours, theirs, *inputs, their_call=channels_first, **options)


class Comparison:
    """A case made ready: fresh copies of both sides, with the same random parameters."""

    def __init__(self, case, dtype, folder):
        self.case, self.tolerance, self.file = case, TOLERANCES[dtype], folder / "state.safetensors"
        inputs = [
            normal(*x, seed=at) if type(x) is tuple else x for at, x in enumerate(case.inputs)
        ]
        self.inputs = devices.astype(inputs, dtype)
        self.tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in self.inputs]
        self.theirs, self.parameters, state = copy.deepcopy(case.theirs), {}, {}
        if isinstance(self.theirs, torch.nn.Module):
            self.theirs.to(getattr(torch, dtype.__name__)).train(case.training)
            self.parameters, state = dict(self.theirs.named_parameters()), self.theirs.state_dict()
            for seed, (name, tensor) in enumerate(state.items()):
                if tensor.is_floating_point():
                    values = torch.tensor(normal(*tensor.shape, seed=seed)) / 2
                    tensor.copy_(values.exp() if "running_var" in name else values)
        self.ours = self.converted(state, devices.astype(case.ours, dtype))
        (nn.trainmode if case.training else nn.testmode)(self.ours)

    def converted(self, state, like):
        """Give a copy of our layer that holds a PyTorch state."""
        save_file({name: tensor.contiguous() for name, tensor in state.items()}, self.file)
        return train.load_pytorch(self.file, copy.deepcopy(like), **(self.case.loading or {}))

    def our_outputs(self, layer, inputs):
        return functors.fleaves(self.case.our_call(layer, *inputs))

    def their_outputs(self):
        return functors.fleaves(self.case.their_call(self.theirs, *self.tensors))

    def our_loss(self, tree):
        outputs = self.our_outputs(*tree)
        return sum(
            np.sum(np.sin(y + _phases(y, at).astype(y.dtype))) for at, y in enumerate(outputs)
        )

    def their_loss(self):
        outputs = self.their_outputs()
        return sum((y + y.new_tensor(_phases(y, at))).sin().sum() for at, y in enumerate(outputs))

    def check_outputs(self):
        ours, theirs = self.our_outputs(self.ours, self.inputs), self.their_outputs()
        for at, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
            self._check(found, expected, f"output {at}")
        self._check_state()

    def check_gradients(self, backend):
        value, gradients = ad.value_and_grad(self.our_loss, backend=backend)(
            (self.ours, self.inputs)
        )
        loss = self.their_loss()
        self._check(value, loss, "loss")
        self._check_gradients_of(loss, gradients)
        self._check_state()

    def check_second_derivatives(self, backend):
        """Differentiate a gradient penalty: the squared norm of all the first derivatives."""

        def penalty(tree):
            layer, inputs = ad.grad(self.our_loss, backend=backend)(tree)
            slopes = functors.trainables(inputs) or functors.trainables(layer)
            return sum(np.sum(slope**2) for slope in slopes)

        sources = [x for x in self.tensors if x.requires_grad] or list(self.parameters.values())
        slopes = torch.autograd.grad(self.their_loss(), sources, create_graph=True)
        gradients = ad.grad(penalty, backend=backend)((self.ours, self.inputs))
        self._check_gradients_of(sum(slope.square().sum() for slope in slopes), gradients)

    def _check_gradients_of(self, loss, gradients):
        loss.backward()
        of_layer, of_inputs = gradients
        for at, (found, tensor) in enumerate(zip(of_inputs, self.tensors, strict=True)):
            if tensor.requires_grad:
                self._check(found, tensor.grad, f"gradient of input {at}")
        # Parameters do not pair off: an LSTM has two biases in PyTorch, and one here. So compare
        # the slope along a random change to each of theirs, which is the same in any layout.
        for seed, (name, parameter) in enumerate(self.parameters.items()):
            change = {key: torch.zeros_like(x) for key, x in self.theirs.state_dict().items()}
            change[name] = parameter.new_tensor(normal(*parameter.shape, seed=seed + 100))
            steps = nn.state(self.converted(change, self.ours))
            found = sum(np.sum(slope * steps[path]) for path, slope in nn.state(of_layer).items())
            terms = change[name] * (0 if parameter.grad is None else parameter.grad)
            self._check(found, terms.sum(), f"gradient of {name}", scale=terms.norm().item())

    def _check_state(self):
        if isinstance(self.theirs, torch.nn.Module):
            expected = nn.state(self.converted(self.theirs.state_dict(), self.ours))
            for path, found in nn.state(self.ours).items():
                self._check(found, torch.tensor(expected[path]), path)

    def _check(self, found, expected, what, scale=None):
        expected = expected.detach().numpy()
        scale = max(1, np.abs(expected).max() if scale is None else scale)
        np.testing.assert_allclose(
            found, expected, rtol=0, atol=self.tolerance * scale, err_msg=what, strict=True
        )


def _phases(output, seed):
    """Give each element its own place on the sine wave, so that no two are treated alike."""
    return normal(*output.shape, seed=seed + 200)
