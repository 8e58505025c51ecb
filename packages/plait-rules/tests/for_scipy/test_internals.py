"""The private parts of the installed SciPy are where plait takes them to be."""

import numpy as np
import pytest

pytest.importorskip("scipy")

from scipy import integrate, interpolate, optimize, stats
from scipy.sparse import linalg

from plait.rules._internals import stats as _internals
from plait.rules.engine import holds_coefficients, is_solver, with_followed_calls


@pytest.mark.parametrize("name", _internals._IN_STATS)
def test_the_insides_of_functions_are_found(name):
    assert callable(_internals.inside_of(name))


def test_a_support_is_tested_with_or_without_its_ends():
    assert _internals.support_test(stats.uniform, with_ends=True)(np.float64(0))
    assert not _internals.support_test(stats.uniform, with_ends=False)(np.float64(0))


def test_a_missing_part_is_named_with_the_version_and_the_fix():
    with pytest.raises(ImportError, match=r"_support_mask, which version \d.* an earlier scipy"):
        _internals.support_test(object(), with_ends=True)


@pytest.mark.parametrize(
    "f",
    [
        *(integrate.solve_ivp, integrate.solve_bvp, integrate.ode, integrate.odeint),
        *(integrate.quad, integrate.quad_vec, integrate.tanhsinh, integrate.cubature),
        *(optimize.minimize, linalg.cg, linalg.eigsh),
    ],
)
def test_solvers_are_recognised(f):
    assert is_solver(f.__module__, f.__qualname__)


@pytest.mark.parametrize("f", [optimize.Bounds, optimize.rosen, integrate.trapezoid])
def test_formulas_are_not_taken_for_solvers(f):
    assert not is_solver(f.__module__, f.__qualname__)


@pytest.mark.parametrize("make", [interpolate.CubicSpline, interpolate.make_interp_spline])
def test_the_coefficients_of_splines_are_recognised(make):
    spline = make(np.arange(5.0), np.arange(5.0))
    names = [name for name in dir(spline) if not hasattr(type(spline), name)]
    assert any(map(holds_coefficients, [*names, *getattr(spline, "__slots__", ())]))


def test_the_call_in_a_generated_method_is_followed():
    seen = []
    stand_in = with_followed_calls(
        stats.norm._parse_args_rvs.__func__, lambda g: seen.append(g) or g
    )
    assert stand_in(stats.norm, 1.0, 2.0)[1:3] == (1.0, 2.0)
    assert len(seen) == 1
