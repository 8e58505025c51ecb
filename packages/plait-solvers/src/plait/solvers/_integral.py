"""An integral as a differentiable function, by Leibniz's rule.

Its pullback is the integral of the integrand's pullback, on a mesh of its own, plus a term for each
limit. That is an integral again, so the rule has derivatives of every order.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import rules
from plait.rules.engine import is_active

from ._call import Call
from ._engine import Constant, constant, is_needed, needed, plainly, pull
from ._jumps import survey
from ._quadrature import adaptive, by_element, rough_size
from ._types import Array, Function, Pullback
from ._vectors import joined, split


class Integrand(Constant):
    """What is integrated, and how.

    Attributes:
        density: Gives ``f(t) * dt`` as a real vector, from ``(t, dt, *leaves)``. With arrays for
            limits, ``t`` and ``dt`` are arrays too.
        points: Places where the function is known to be difficult.
        wave: The name and frequency of a cosine or sine that multiplies the function.
        expected: What the solver found, and its error. A mesh that disagrees has missed something.
    """

    def __init__(
        self,
        call: Call,
        density: Function,
        tolerance: float,
        points: Sequence[float] = (),
        wave: tuple[str, float] | None = None,
        expected: tuple[Array, Any] | None = None,
    ) -> None:
        self.call, self.density, self.points, self.wave = call, density, points, wave
        self.tolerance, self.expected = float(np.clip(tolerance, 1e-11, 1e-5)), expected
        self._mesh: Array = None  # Over [0, 1], once it is known.
        self._is_steep = False

    def with_density(self, density: Function) -> "Integrand":
        """Another integrand over the same range, which starts from the mesh of this one."""
        other = copy.copy(self)
        other.density, other.expected = density, None
        return other

    def integrate(self, a: Array, b: Array, values: Sequence[Any]) -> Array:
        """The integral, for constants."""
        on_unit = functools.partial(self._on_unit, a, b, values)
        if np.isnan(a).all() or np.isnan(b).all():
            return on_unit(0.5, np.nan)
        if self._mesh is None:
            self._is_steep = self.is_rough_at(a, b, values) or self.is_rough_at(b, a, values)
            self._mesh = np.union1d([0.0, 1.0], self._places_of_points(a, b))
        if self.wave is not None:
            return self._with_wave(a, b, values)
        for panels in (1, 32, 1024):
            self._mesh = np.union1d(self._mesh, np.linspace(0, 1, panels + 1))
            found = adaptive(lambda v: on_unit(*self._eased(v)), self._mesh, self.tolerance)
            value, size = found.value, found.size
            if found.has_converged:
                self._mesh = found.mesh
            else:
                # The panels have crowded in on a singularity, which may have no finite integral.
                plain = functools.partial(on_unit, du=1.0)
                size = np.nan_to_num(np.fmin(size, rough_size(plain)), posinf=0)
                value = by_element(plain, 0, 1, size, self.tolerance)
            if value is None:
                break
            expected, error = self.expected or (value, 0)
            if np.all(np.abs(value - expected) <= 1e-4 * size + 100 * error):
                return value
        raise self._failure()

    def is_rough_at(self, limit: Array, other: Array, values: Sequence[Any]) -> bool:
        """Tell whether the function acts as a fractional power or a logarithm at a finite limit.

        Its second derivative then grows without bound as it comes to the limit.
        """
        if not np.isfinite(limit).any() or np.all(limit == other):
            return False

        def curvature(gap: float) -> tuple[Array, Array]:
            near, middle, far = (
                self.density(_inside(limit, other, k * gap), 1.0 * np.isfinite(limit), *values)
                for k in (1, 2, 3)
            )
            noise = 1e-4 * np.abs(far - near) + 1e-12 * np.abs(far)
            return np.abs(near - 2 * middle + far) / gap**2, noise / gap**2

        (inner, noise), (outer, _) = curvature(1e-7), curvature(1e-5)
        return not np.all(inner <= 1.5 * outer + noise)

    def _with_wave(self, a: Array, b: Array, values: Sequence[Any]) -> Array:
        name, frequency = self.wave or ("", 0)
        self._mesh = np.linspace(0, 1, 17)
        samples = [self._on_unit(a, b, values, u, 1.0) for u in np.linspace(0.01, 0.5, 9)]
        size = np.mean(np.abs(samples), axis=0)
        value = by_element(
            lambda t: self.density(t, 1.0, *values),
            *(a, b, size, self.tolerance),
            weight=name,
            wvar=frequency,
        )
        if value is None:
            raise self._failure()
        return value

    def _failure(self) -> Exception:
        return self.call.error(
            "has a derivative whose integral did not converge. The function may have a "
            "peak that is hard to find, or a singularity that moves. Split the range there. If a "
            "singular limit moves, write it and the function in terms of the same variable"
        )

    def _on_unit(self, a: Array, b: Array, values: Sequence[Any], u: float, du: float) -> Array:
        t, slope = _stretched(u, a, b)
        return self.density(t, slope * du, *values)

    def _eased(self, v: Array) -> tuple[Array, Array]:
        """A map of [0, 1] that is flat at the ends, so that ``t ** -0.5`` becomes smooth."""
        return (v * v * (3 - 2 * v), 6 * v * (1 - v)) if self._is_steep else (v, 1.0)

    def _uneased(self, u: Array) -> Array:
        return 0.5 - np.sin(np.arcsin(1 - 2 * u) / 3) if self._is_steep else u

    def _places_of_points(self, a: Array, b: Array) -> Array:
        if not len(self.points):
            return np.zeros(0)
        low, high = np.zeros(len(self.points)), np.ones(len(self.points))
        for _ in range(52):
            middle = (low + high) / 2
            is_short = (_stretched(self._eased(middle)[0], a, b)[0] < self.points) == (a < b)
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return high[(high > 1e-9) & (high < 1 - 1e-9)]

    def search(self, a: Array, b: Array, values: Sequence[Any]) -> None:
        """Raise if the function has a jump that moves, and refine the mesh where it is steep."""
        mesh = np.clip(self._eased(self._mesh)[0], 1e-7, 1 - 1e-7)
        found = survey(lambda u, *xs: self._on_unit(a, b, xs, u, 1.0), mesh, lambda u: values)
        if found.moving is not None:
            place = np.ravel(_stretched(found.moving, a, b)[0])[0]
            raise self.call.error(
                f"integrates a function that jumps near {place:.6g}, at a place that depends "
                "on what is differentiated. (For a second derivative, a kink is enough.) Make "
                "that place a limit, and add the integrals on its two sides"
            )
        for centre, width in found.steep_places():
            ends = centre + width * np.outer([-1, 1], 32.0 ** np.arange(1, 8))
            ends = ends[(ends > 1e-7) & (ends < 1 - 1e-7)]
            self._mesh = np.union1d(self._mesh, self._uneased(ends))


def _stretched(u: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Map [0, 1] onto the range from ``a`` to ``b``, either of which may be infinite."""
    is_open_a, is_open_b = np.isinf(a), np.isinf(b)
    if not (is_open_a.any() or is_open_b.any()):
        return a + (b - a) * u, b - a
    start = np.where(is_open_a, np.where(is_open_b, 0, b), a)
    to_a, to_b = np.sign(a) * is_open_a, np.sign(b) * is_open_b
    length = np.where(is_open_b, start, b) - start
    t = start + length * u + to_a * (1 - u) / u + to_b * u / (1 - u)
    return t[()], (length - to_a / u**2 + to_b / (1 - u) ** 2)[()]


def _inside(limit: Array, other: Array, gap: float) -> Array:
    """A point just inside a limit, where the function has the value that the integral sees."""
    here, there = constant([limit, other])
    is_open = np.isinf(here)
    start = np.where(is_open, np.where(np.isinf(there), 0, there), here)
    length = np.where(np.isinf(there), np.sign(there) * (1 + np.abs(start)), there - start)
    step = np.where(is_open, np.sign(here), gap * length)
    return (np.where(is_open, start, limit) + step)[()]


def integral(integrand: Integrand, limits: Function, leaves: Sequence[Any]) -> Array:
    """The integral between ``limits(*leaves)``, as a differentiable function of the leaves."""
    moving = [at for at, leaf in enumerate(leaves) if is_active(leaf)]
    values, density = constant(list(leaves)), integrand.density

    def all_leaves(actives: Sequence[Any]) -> list[Any]:
        replaced = dict(zip(moving, actives, strict=True))
        return [replaced.get(at, value) for at, value in enumerate(values)]

    def ends(*leaves: Any) -> list[Array]:
        return [x[()] for x in np.broadcast_arrays(*[np.multiply(x, 1.0) for x in limits(*leaves)])]

    a, b = ends(*leaves)
    old_a, old_b = constant([a, b])

    def is_rough(limit: Array, other: Array) -> bool:
        return bool(plainly(functools.partial(integrand.is_rough_at, limit, other, values), (a, b)))

    a_moves, b_moves = map(is_active, limits(*leaves))
    if (a_moves and is_rough(old_a, old_b)) or (b_moves and is_rough(old_b, old_a)):
        if integrand.wave is not None:  # It must move with the variable.
            density, integrand.wave = _with_wave_inside(density, *integrand.wave), None
        a, b, density = old_a, old_b, _with_limits_held(density, ends, old_a, old_b)
    integrand.density = lambda t, dt, *actives: density(t, dt, *all_leaves(actives))
    return _integral(integrand, a, b, *[leaves[at] for at in moving])


def _with_wave_inside(density: Function, name: str, frequency: float) -> Function:
    return lambda t, dt, *leaves: density(t, dt, *leaves) * getattr(np, name)(frequency * t)


def _with_limits_held(density: Function, ends: Function, old_a: Array, old_b: Array) -> Function:
    """Leibniz's terms fail at a rough limit, so change the variable to hold it still."""
    is_open_a, is_open_b = np.isinf(old_a), np.isinf(old_b)
    is_closed = ~(is_open_a | is_open_b) & (old_a != old_b)
    origin = np.where(is_open_a, np.where(is_open_b, 0, old_b), old_a)[()]
    length = np.where(is_closed, old_b - origin, 1)

    def moved(t: Array, dt: Array, *leaves: Any) -> Array:
        a, b = ends(*leaves)
        start = np.where(is_open_a, np.where(is_open_b, 0, b), a)
        stretch = np.where(is_closed, (np.where(is_closed, b, start) - start) / length, 1)
        return density((start + stretch * (t - origin))[()], stretch * dt, *leaves)

    return moved


@rules.primitive
def _integral(integrand: Integrand, a: Array, b: Array, *leaves: Any) -> Array:
    with np.errstate(all="ignore"):
        return integrand.integrate(a, b, leaves)


@rules.rrule(_integral)
def _integral_rule(
    integrand: Integrand, a: Array, b: Array, *leaves: Any
) -> tuple[Array, Pullback]:
    def pulled(t: Array, dt: Array, dy: Array, *leaves: Any) -> Array:
        return joined(pull(lambda *leaves: integrand.density(t, dt, *leaves), leaves, dy))

    def pullback(dy: Array) -> tuple[Any, ...]:
        if not is_needed(dy):
            return (None,) * (3 + len(leaves))
        integrand.call.look_back()

        def at_limit(limit: Array, other: Array) -> Array:
            t = _inside(limit, other, 1e-13)
            dt = np.ones(np.shape(limit))[()]
            (slope,) = pull(lambda dt: integrand.density(t, dt, *leaves), [dt], dy)
            if integrand.wave is not None:
                slope = slope * getattr(np, integrand.wave[0])(integrand.wave[1] * t)
            return np.where(np.isinf(limit), 0, slope)

        dleaves = []
        if leaves:
            plainly(functools.partial(integrand.search, *constant([a, b, leaves])), leaves)
            total = _integral(integrand.with_density(pulled), a, b, dy, *leaves)
            dleaves = needed(split(total, constant(leaves)))
        return None, lambda: -at_limit(a, b), lambda: at_limit(b, a), *dleaves

    return _integral(integrand, a, b, *leaves), pullback
