"""Tables in which a case is a call, and `R` stands for a random array in each dtype tried."""

import numpy as np
import pytest

from plait import functors

from .checks import check_at

REAL = ("float64", "float32")
ALL = (*REAL, "complex128")


class R:
    """A random array, passed through ``then``. A real one stays real among complex others."""

    def __init__(self, *shape, then=None, real=False):
        self.shape, self.then, self.real = shape, then, real

    def __repr__(self):
        return f"R{list(self.shape)}"

    def draw(self, rng, dtype):
        x = rng.standard_normal(self.shape)
        if dtype == "complex128" and not self.real:
            x = x + 1j * rng.standard_normal(self.shape)
        x = np.asarray(x if self.then is None else self.then(x))
        return x.astype(dtype) if dtype == "float32" else x


def adjoint(a):
    return np.conjugate(np.swapaxes(a, -1, -2))


def positive_definite(a):
    """Its triangles differ, so that a rule that reads the wrong one is caught."""
    return a @ adjoint(a) + a.shape[-1] * np.eye(a.shape[-1]) + 0.1 * np.triu(a, 1)


def well_conditioned(a):
    return a + 4 * np.eye(*a.shape[-2:])


def case(f, *args, dtypes=ALL, **kwargs):
    return f, args, kwargs, dtypes


def table(*cases):
    """Make a test that runs each case in each of its dtypes, to second order."""
    rows = [
        pytest.param(f, args, kwargs, dtype, id=f"{f.__name__}{_brief(args, kwargs)}-{dtype}")
        for f, args, kwargs, dtypes in cases
        for dtype in dtypes
    ]

    @pytest.mark.parametrize(("f", "args", "kwargs", "dtype"), rows)
    def test(f, args, kwargs, dtype):
        rng = np.random.default_rng(0)
        args, kwargs = functors.fmap(
            lambda x: x.draw(rng, dtype) if isinstance(x, R) else x, (args, kwargs)
        )
        check_at(f, *args, **kwargs)

    return test


def _brief(args, kwargs):
    words = [*map(repr, args), *[f"{name}={value!r}" for name, value in kwargs.items()]]
    return f"({','.join(words)})".replace(" ", "").replace("\n", "")[:80]
