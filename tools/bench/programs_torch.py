"""The programs for PyTorch eager, which is quickest with Python constants and no writes."""

from typing import Any

import torch

Array = Any


def chain(x: Array) -> Array:
    for _ in range(100):
        x = torch.sin(x) * 0.9 + x * 0.1
    return x.sum()


def logreg(w: Array, features: Array, signs: Array) -> Array:
    return torch.log1p(torch.exp(-signs * (features @ w))).sum()


def garch(p: Array, returns: Array) -> Array:
    omega, alpha, beta = p.unbind()
    squares = (returns**2).tolist()
    variance, total = 1.0, 0.0
    for t in range(1, len(squares)):
        variance = omega + alpha * squares[t - 1] + beta * variance
        total = total + torch.log(variance) + squares[t] / variance  # type: ignore[arg-type,assignment,unused-ignore]
    return total


def ode(weights: Array, u: Array) -> Array:
    for _ in range(200):
        u = u + 0.01 * torch.tanh(weights @ u)
    return (u * u).sum()


def smooth(x: Array) -> Array:
    ys = [x.new_zeros(())]
    for element in x.unbind()[1:]:
        ys.append(0.9 * ys[-1] + torch.sin(element))
    y = torch.stack(ys)
    return (y * y).sum()
