"""An engine that estimates derivatives from values alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import devices, functors
from plait.rules.arrays import conform
from plait.rules.context import Journal
from plait.rules.engine import isolated

from ._arguments import Arguments
from ._backend import Backend, Function, Pullback
from ._results import Result
from ._running import running
from ._values import copied, zeros_like

# The central difference of fourth order, as (offset, weight of f(x + offset) - f(x - offset)).
_STENCIL = ((1, 8 / 12), (2, -1 / 12))


class FiniteDiff(Backend):
    """Central differences: slow and approximate, but independent of every rule.

    A pullback evaluates the function four times for each element of the arguments, in double
    precision and on copies of all the arguments. ``step`` is relative to each element's size; by
    default it suits the precision of the result.

    >>> from plait import ad
    >>> ad.grad(np.linalg.norm, backend=FiniteDiff())(np.array([3.0, 4.0])).round(8)
    array([0.6, 0.8])
    """

    def __init__(self, step: float | None = None) -> None:
        if step is not None and not step > 0:
            raise ValueError(f"FiniteDiff needs a positive step, and got {step}.")
        self.step = step

    def __repr__(self) -> str:
        return "FiniteDiff()" if self.step is None else f"FiniteDiff(step={self.step})"

    def vjp(self, f: Function, *args: Any) -> tuple[Any, Pullback]:
        return self.partial_vjp(f, args, {}, range(len(args)))

    @isolated
    def partial_vjp(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        *,
        once: bool = False,
    ) -> tuple[Any, Pullback]:
        arguments = Arguments(args, argnums)
        saved_args, saved_kwargs = [copied(arg) for arg in args], copied(kwargs)
        point = [copied(leaf) for leaf in arguments.leaves]
        journal = Journal()
        with running(self), journal.recording():
            result = Result(f(*arguments.rebuild([copied(leaf) for leaf in point]), **kwargs))
        value = result.rebuild(
            [copied(leaf) if functors.is_array(leaf) else leaf for leaf in result.leaves]
        )
        outputs = functors.flatten(value)

        @isolated
        def evaluate(leaves: list[Any]) -> list[Any]:
            fresh = Arguments([copied(arg) for arg in saved_args], argnums)
            with running(self), journal.replaying():
                found = outputs.gather(f(*fresh.rebuild(leaves), **copied(saved_kwargs)))
            return [parts[0] if parts else None for parts in found]

        def pullback(cotangent: Any) -> tuple[Any, ...]:
            seeds = result.seeds(cotangent)
            wide = [_widened(leaf) for leaf in point]
            step = self.step or _step_for(evaluate([copied(leaf) for leaf in wide]), seeds)

            def weighted(number: int, nudge: Any) -> Any:
                leaves = [copied(leaf) for leaf in wide]
                moved = leaves[number] + nudge
                leaves[number] = np.copy(moved) if functors.is_array(wide[number]) else moved
                found = evaluate(leaves)
                return sum(np.sum(np.real(np.conj(seed) * found[at])) for at, seed in seeds)

            gradients = [
                _differences(weighted, number, leaf, step) for number, leaf in enumerate(wide)
            ]
            dtypes = [np.result_type(zeros_like(leaf)) for leaf in point]
            pairs = zip(gradients, dtypes, strict=True)
            return arguments.gradients([conform(g, np.shape(g), dtype) for g, dtype in pairs])

        return value, pullback


def _differences(weighted: Function, number: int, leaf: Any, step: float) -> Any:
    """The gradient of one leaf, element by element."""
    zero, slopes = zeros_like(leaf), []
    for at in np.ndindex(np.shape(leaf)):
        size = float(step * 2.0 ** np.ceil(np.log2(max(1.0, _magnitude(leaf, at)))))
        slope: Any = np.float64(0)
        for unit in (1, 1j) if np.iscomplexobj(zero) else (1,):
            nudge: Any = size * unit
            if functors.is_array(zero):
                nudge = np.zeros_like(zero)
                nudge[at] = size * unit
            for offset, weight in _STENCIL:
                change = weighted(number, offset * nudge) - weighted(number, -offset * nudge)
                slope = slope + unit * weight * change / size
        slopes.append(slope)
    if not slopes:
        return zero
    return np.reshape(np.stack(slopes), np.shape(leaf)) if np.shape(leaf) else slopes[0]


def _magnitude(leaf: Any, at: tuple[int, ...]) -> float:
    leaf = devices.unwrap(leaf)
    return float(abs(leaf[at] if at else leaf))


def _step_for(leaves: list[Any], seeds: list[tuple[int, Any]]) -> float:
    """A function may round to single precision inside, and then needs a longer step."""
    epsilons = [np.finfo(np.result_type(leaves[at], 1.0)).eps for at, _ in seeds]
    return 2.0**-15 if max(epsilons, default=0.0) < 1e-10 else 2.0**-7


def _widened(leaf: Any) -> Any:
    if not hasattr(leaf, "dtype"):
        return leaf
    return leaf.astype(np.promote_types(leaf.dtype, np.float64))
