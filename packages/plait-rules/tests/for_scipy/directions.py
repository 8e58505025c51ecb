"""A quick check for large tables of cases: two derivatives, each along one random direction."""

import numpy as np

from plait import ad, functors
from plait.cached import Cached

GENERAL = Cached(native=False)


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def check_along(f, *args, backend=GENERAL, order=2, step=1e-6, rtol=2e-6):
    """Compare the value of ``f`` with SciPy's, and its derivatives with central differences."""
    rng = np.random.default_rng(1)

    def like(x):
        draw = rng.standard_normal((2, *np.shape(x)))
        return draw[0] + 1j * draw[1] if np.iscomplexobj(x) else draw[0]

    def dot(these, those):
        pairs = zip(functors.fleaves(these), functors.fleaves(those), strict=True)
        return sum(np.sum(np.real(np.conjugate(a) * b)) for a, b in pairs)

    expected = f(*args)
    for mine, theirs in zip(
        *map(functors.fleaves, (ad.vjp(f, *args, backend=backend)[0], expected)), strict=True
    ):
        np.testing.assert_array_equal(mine, theirs, strict=True)
    weights, direction = functors.fmap(like, expected), [*map(like, args)]

    def loss(args):
        y = f(*args)
        return dot(weights, y) + dot(y, y) / 8

    def slope(args):
        return dot(direction, ad.grad(loss, backend=backend)(args))

    for g in (loss, slope)[:order]:
        gradient = ad.grad(g, backend=backend)([*args])
        for at, change in enumerate(map(like, args)):
            ahead, behind = [
                g([*args[:at], args[at] + h * change, *args[at + 1 :]]) for h in (step, -step)
            ]
            found = 0.0 if gradient[at] is None else dot(change, gradient[at])
            noise = 1e-14 * (1 + abs(ahead)) / step
            np.testing.assert_allclose(
                found, (ahead - behind) / (2 * step), rtol, noise, err_msg=f"{g.__name__}, {at}"
            )
