"""Jacobians, Hessians, forward mode and vmap with no option, beside JAX under jit."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import programs
from .harness import Benchmark, Job, warmed_up

Array = Any
Function = Callable[..., Any]


def ringing(p: Array, t: Array, y: Array, xp: Any = np) -> Array:
    """The residuals of a damped oscillation."""
    amplitude, damping, frequency, phase, offset = p
    return amplitude * xp.exp(-damping * t) * xp.sin(frequency * t + phase) + offset - y


def covariance(a: Array) -> Array:
    """A recurrence on a small matrix."""
    p = np.eye(len(a))
    for _ in range(100):
        p = a @ p @ a.T + np.eye(len(a))
    return p


def diffusion(u: Array) -> Array:
    """Steps of a stencil whose flux saturates."""
    u = u.copy()
    for _ in range(100):
        u[1:-1] += 0.2 * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def _for_jax() -> dict[Function, Function]:
    import jax.numpy as jnp
    from jax import lax

    from . import programs_jax

    def repeated(step: Function, start: Array) -> Array:
        return lax.scan(lambda x, _: (step(x), None), start, length=100)[0]

    def spread(u: Array) -> Array:
        return u + jnp.pad(0.2 * jnp.tanh(u[2:] - 2 * u[1:-1] + u[:-2]), 1)

    return {
        ringing: functools.partial(ringing, xp=jnp),
        covariance: lambda a: repeated(lambda p: a @ p @ a.T + jnp.eye(len(a)), jnp.eye(len(a))),
        diffusion: lambda u: repeated(spread, u),
        programs.garch: programs_jax.garch,
        programs.logreg: programs_jax.logreg,
    }


def _cases() -> dict[str, tuple[str, Function, tuple[Array, ...]]]:
    """Each case's transformation, program and arguments."""
    normal = np.random.default_rng(0).standard_normal
    p, curve = np.array([0.1, 0.1, 0.8]), np.array([2.0, 0.3, 4.0, 0.5, 0.1])
    examples = normal((64, 200, 25)), np.sign(normal((64, 200)))
    return {
        "jacobian_ringing": (
            "jacobian",
            ringing,
            (curve, np.linspace(0, 10, 10_000), normal(10_000)),
        ),
        "jacobian_covariance": ("jacobian", covariance, (normal((4, 4)) / 4,)),
        "jacobian_diffusion": ("jacobian", diffusion, (normal(100),)),
        "hessian_garch": ("hessian", programs.garch, (p, normal(1000))),
        "jvp_garch": ("jvp", programs.garch, (p, normal(1000))),
        "vmap_garch": ("vmap", programs.garch, (p, normal((64, 1000)))),
        "vmap_logreg": ("vmap", programs.logreg, (normal(25) / 10, *examples)),
    }


def _transformed(library: Any, kind: str, f: Function, count: int) -> Function:
    """plait.ad and JAX give these the same names and meanings."""
    if kind == "jvp":
        return lambda p, *rest: library.jvp(lambda p: f(p, *rest), (p,), (p,))[1]
    if kind == "vmap":
        return library.vmap(library.grad(f), (None, *[0] * (count - 1)))  # type: ignore[no-any-return]
    return getattr(library, kind)(f)  # type: ignore[no-any-return]


def _plait(case: str) -> Job:
    from plait import ad

    kind, f, args = _cases()[case]
    return warmed_up(functools.partial(_transformed(ad, kind, f, len(args)), *args))


def _jax(case: str) -> Job:
    import jax

    jax.config.update("jax_enable_x64", True)
    kind, f, args = _cases()[case]
    kind = "jacfwd" if kind == "jacobian" else kind
    compiled, given = (
        jax.jit(_transformed(jax, kind, _for_jax()[f], len(args))),
        jax.device_put(args),
    )
    return lambda: compiled(*given).block_until_ready()


BENCHMARK = Benchmark(
    cases=list(_cases()),
    sides={"jax": _jax, "plait": _plait},
    ratios=[("plait", "jax")],
    shows_first_call=False,
)
