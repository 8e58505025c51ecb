"""Random draws whose parameters need a gradient, written as functions of standard draws.

Each takes the same numbers from the generator as NumPy's own method, and so gives the same value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from plait.rules import GradientError, stop_gradient
from plait.rules.engine import is_active, user_line

Function = Callable[..., Any]


def _shifted(draw: Function, loc: Any, scale: Any, size: Any) -> Any:
    """Give ``loc + scale * z``, where ``draw(size=...)`` gives ``z``."""
    loc, scale = np.asarray(loc, float), np.asarray(scale, float)
    if np.any(scale < 0):
        raise ValueError("scale < 0")
    if size is not None:
        loc, scale = np.broadcast_to(loc, size), np.broadcast_to(scale, size)
    value = loc + scale * draw(size=np.broadcast_shapes(loc.shape, scale.shape))
    return float(value) if size is None and not value.ndim else value


def _with_location(name: str) -> Function:
    return lambda rng, loc=0.0, scale=1.0, size=None: _shifted(getattr(rng, name), loc, scale, size)


def _with_scale(name: str) -> Function:
    return lambda rng, scale=1.0, size=None: _shifted(getattr(rng, name), 0.0, scale, size)


def _discrete(name: str) -> Function:
    """Counts are constant between their steps, as the result of ``rng.random() < p`` is."""

    def draw(rng: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(rng, name)(*stop_gradient(args), **stop_gradient(kwargs))

    return draw


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low, high = np.asarray(low, float), np.asarray(high, float)
    return _shifted(rng.random, low, high - low, size)


def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    value = np.exp(_shifted(rng.normal, mean, sigma, size))
    return value if np.ndim(value) else float(value)


def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    _check_constant(shape, "the shape of a gamma draw", "Wrap it in stop_gradient.")
    scale = scale + np.zeros(np.shape(shape))
    return _shifted(lambda size: rng.standard_gamma(shape, size), 0.0, scale, size)


def multivariate_normal(
    rng: Any, mean: Any, cov: Any, size: Any = None, *args: Any, **kwargs: Any
) -> Any:
    mean, cov = np.asarray(mean, float), np.asarray(cov, float)
    zeros = np.zeros(mean.shape)
    if kwargs.get("method") == "cholesky":
        z = rng.multivariate_normal(zeros, np.eye(len(mean)), size, *args, **kwargs)
        return mean + z @ np.linalg.cholesky(cov).T
    advice = "Use a Generator, and pass method='cholesky'."  # The signs of other factors may jump.
    _check_constant(cov, "the covariance of a normal draw", advice)
    return mean + rng.multivariate_normal(zeros, cov, size, *args, **kwargs)


def choice(
    rng: Any,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    **kwargs: Any,
) -> Any:
    a = np.asarray(a)
    chosen = rng.choice(a.shape[axis] if a.ndim else a, size, replace, stop_gradient(p), **kwargs)
    return np.take(a, chosen, axis) if a.ndim else chosen


def permutation(rng: Any, x: Any, axis: int = 0) -> Any:
    return np.take(x, rng.permutation(np.shape(x)[axis]), axis)


def shuffle(rng: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = permutation(rng, x, axis)
    else:
        x[:] = [x[at] for at in rng.permutation(len(x))]


def _check_constant(parameter: Any, role: str, advice: str) -> None:
    if is_active(np.asarray(parameter)):
        raise GradientError(
            f"{user_line()} uses a value that needs a gradient as {role}, which has no derivative "
            f"rule. {advice}"
        )


_BY_NAME: dict[str, Function] = {
    **{name: _with_location(name) for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: _with_scale(name) for name in ("exponential", "rayleigh")},
    **{name: _discrete(name) for name in ("binomial", "negative_binomial", "multinomial")},
    **{name: _discrete(name) for name in ("poisson", "geometric")},
    **{f.__name__: f for f in (uniform, lognormal, gamma, multivariate_normal)},
    **{f.__name__: f for f in (choice, permutation, shuffle)},
}

# By the unbound method that each stands in for.
DRAWS: dict[Any, Function] = {
    getattr(cls, name): draw for cls in (Generator, RandomState) for name, draw in _BY_NAME.items()
}
