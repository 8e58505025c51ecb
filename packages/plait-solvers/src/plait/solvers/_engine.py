"""Using whichever engine is running."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import rules
from plait.ad.engine import expecting_constants, resolve_backend
from plait.rules.engine import inspection, is_active

from ._types import Array, Function


class Constant:
    """An object whose gradient is none of an engine's business. A rule may take one as it is.

    Whatever it depends on must reach that rule as other arguments.
    """

    __plait_constant__ = True


@inspection
def pull(f: Function, args: Sequence[Any], cotangent: Any = 1.0) -> tuple[Any, ...]:
    """The cotangent of each argument of ``f``. For a scalar function, that is its gradient."""
    with expecting_constants():
        _, pullback = resolve_backend(None).partial_vjp(f, args, {}, range(len(args)), once=True)
        return pullback(cotangent)


@inspection
def linearise(f: Function, x: Array) -> tuple[Array, Function]:
    """Give ``f(x)``, and a function that multiplies by the transposed Jacobian there."""
    value, pullback = resolve_backend(None).partial_vjp(f, [x], {}, [0])

    def transposed(cotangent: Array) -> Array:
        with expecting_constants():
            return pullback(cotangent)[0]

    return value, transposed


def jacobian(f: Function, x: Array) -> Array:
    """The differentiable Jacobian of a function of real vectors, a column at a time.

    That suits a fit, which has many residuals and few parameters.
    """
    value, transposed = linearise(f, x)
    _, product = linearise(transposed, np.ones(np.shape(value)))
    return np.stack([product(unit) for unit in np.eye(len(x))], axis=1)


@rules.primitive
def _unwatched(job: "_Job", *leaves: Any) -> None:
    job.result = job.run()


rules.non_differentiable(_unwatched)


class _Job(Constant):
    def __init__(self, run: Callable[[], Any]) -> None:
        self.run = run
        self.result: Any = None


def plainly(run: Callable[[], Any], leaves: Sequence[Any]) -> Any:
    """Run a function of constants, with the engines that follow ``leaves`` standing aside."""
    job = _Job(run)
    _unwatched(job, *leaves)
    return job.result


def constant(tree: Any) -> Any:
    """The values in a tree, as constants."""
    return rules.stop_gradient(tree)


def private(x: Any) -> Any:
    """A value that nobody else can write to."""
    return x.copy("K") if type(x) is np.ndarray else x


def is_needed(cotangent: Any) -> bool:
    """Tell whether a cotangent matters. A zero does if it has a derivative of its own."""
    return is_active(cotangent) or bool(np.any(cotangent != 0))


def needed(cotangents: Sequence[Any]) -> list[Any]:
    """Put None for zeros, so that nothing is pulled back to a mere starting value."""
    return [part if is_needed(part) else None for part in cotangents]
