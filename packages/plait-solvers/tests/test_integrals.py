import numpy as np
import pytest
from scipy import integrate, special

from .checks import Table, gradient, refused

case = Table()


def gaussian(x):
    return np.sqrt(np.pi) / (2 * x[0]) * (special.erf(x[0] * x[2]) - special.erf(x[0] * x[1]))


@case([0.8, -0.3, 1.5], gaussian, over=("quad", "quad_vec"))
def with_moving_limits(x, sp, name):
    return getattr(sp, name)(lambda t, a: np.exp(-((a * t) ** 2)), x[1], x[2], args=(x[0],))[0]


@case([0.8, 1.5, -0.3], gaussian, order=1)
def with_the_limits_reversed(x, sp):
    return sp.quad(lambda t: np.exp(-((x[0] * t) ** 2)), x[1], x[2])[0]


@case([2, 0.5], lambda x: np.exp(-x[0] * x[1]) / x[0] + np.exp(x[0] * x[1]) / x[0])
def to_infinity(x, sp):
    upper = sp.quad(lambda t: np.exp(-x[0] * t), x[1], np.inf)[0]
    return upper + sp.quad(lambda t: np.exp(x[0] * t), -np.inf, x[1])[0]


@case([2, 0.5], lambda x: np.sqrt(np.pi / x[0]) * x[1], order=1)
def over_the_whole_line(x, sp):
    return sp.quad(lambda t: t * np.exp(-x[0] * (t - x[1]) ** 2), -np.inf, np.inf)[0]


@case([0], lambda x: (x[0] + x[0] ** 2) * (1 - np.cos(60)) / 60)
def of_zero_with_a_derivative_that_oscillates(x, sp):
    return sp.quad(lambda t: (x[0] + x[0] ** 2) * np.sin(60 * t), 0, 1)[0]


@case([0.7], lambda x: x[0] ** 2 - x[0], order=2)
def over_an_empty_range(x, sp):
    return sp.quad(lambda t: 2 * t - 1, 0.7, x[0])[0] + 0.49 - 0.7


@case([0.5, 2], lambda x: x[1] ** x[0] / x[0], 1e-5, order=1)
def singular_at_a_fixed_limit(x, sp):
    return sp.quad(lambda t: t ** (x[0] - 1), 0, x[1])[0]


@case([0.15], lambda x: 1 / x[0], 1e-4, order=1)
def nearly_divergent(x, sp):
    return sp.quad(lambda t: (1 - t) ** (x[0] - 1), 0, 1)[0]


@case([1.1], lambda x: np.sqrt(2) * special.ellipk(np.sin(x[0] / 2) ** 2), 1e-5, order=1)
def singular_at_a_moving_limit(x, sp):
    amplitude = x[0]
    return sp.quad(lambda t: 1 / np.sqrt(np.cos(t) - np.cos(amplitude)), 0, amplitude)[0]


@case([1.3], lambda x: x[0] ** 1.2 / 1.2 + np.pi * x[0] ** 2 / 4, 1e-5)
def with_a_root_at_a_moving_limit(x, sp):
    a = x[0]
    return sp.quad(lambda t: (a - t) ** 0.2 + np.sqrt(a * a - t * t), 0, a)[0]


@case([1.3], lambda x: x[0] ** 1.2 / 1.2, 1e-5, order=1)
def with_a_root_at_a_limit_that_is_written_twice(x, sp):
    return sp.quad(lambda t: (x[0] - t) ** 0.2, 0, x[0])[0]


@case([1e-3], lambda x: special.sici(90)[1] - special.sici(3 * x[0])[1], 1e-5, order=1)
def with_a_cosine_weight_and_a_steep_moving_limit(x, sp):
    return sp.quad(lambda t: 1 / t, x[0], 30, weight="cos", wvar=3)[0]


@case([1, 2], lambda x: x.sum() / 2, order=1, tracker=False)
def with_an_array_for_args(x, sp):
    return sp.dblquad(lambda v, u, a, b: a * u + b * v, 0, 1, 0, 1, args=x)[0]


@case([2, 3, 0.8], lambda x: 0.3 * x[0] + (x[2] - 0.3) * x[1], order=1)
def with_a_jump_at_a_fixed_place(x, sp):
    return sp.quad(lambda t: x[0] if t < 0.3 else x[1], 0, x[2], points=[0.3])[0]


@case([0.3], lambda x: (x[0] ** 2 + (1 - x[0]) ** 2) / 2, 1e-5, order=1)
def with_a_kink(x, sp):
    return sp.quad(lambda t: abs(t - x[0]), 0, 1)[0]


@case([0.77], lambda x: 2 - 2 * x[0], 1e-5, order=1, tracker=False)
def with_a_steep_edge_at_one_of_the_points(x, sp):
    return sp.quad(lambda t: np.tanh(1e5 * (t - x[0])), 0, 2, points=[x[0]])[0]


@case([300.0], lambda x: x[0] * np.sqrt(np.pi), 1e-5, order=1)
def of_a_narrow_peak(x, sp):
    return sp.quad(lambda t: t * np.exp(-((t - x[0]) ** 2)), 0, 1e4, points=[290, 310])[0]


@case([0.5, 3], lambda x: (x[0] + x[1]) / (x[0] ** 2 + x[1] ** 2), 1e-5, order=1)
def with_fourier_weights(x, sp):
    parts = [
        sp.quad(lambda t: np.exp(-x[0] * t), 0, np.inf, weight=w, wvar=x[1]) for w in ("cos", "sin")
    ]
    return parts[0][0] + parts[1][0]


@case([2, 7, 1.3], lambda x: x[0] * np.sin(x[1] * x[2]) / x[1], 1e-5)
def with_a_cosine_weight_and_a_moving_limit(x, sp):
    return sp.quad(lambda t: x[0], 0, x[2], weight="cos", wvar=x[1])[0]


@case(
    [-0.5, 0.7, 2],
    lambda x: special.beta(x[0] + 2, x[1] + 1) * x[2] ** (x[0] + x[1] + 2),
    1e-5,
    order=1,
)
def with_an_algebraic_weight(x, sp):
    return sp.quad(lambda t: t, 0, x[2], weight="alg", wvar=(x[0], x[1]))[0]


@case([0.5, 2], lambda x: x[1] * (0.5 + x[0] + x[0] ** 2 * np.log(1 / x[0] - 1)), 1e-5, order=1)
def as_a_principal_value(x, sp):
    return sp.quad(lambda t: x[1] * t**2, 0, 1, weight="cauchy", wvar=x[0])[0]


@case([2], lambda x: (np.sin(x[0]) + 1 - np.cos(x[0])) / x[0], order=1)
def of_a_complex_function(x, sp):
    z = sp.quad(lambda t: np.exp(1j * x[0] * t), 0, 1, complex_func=True)[0]
    return z.real + z.imag


@case([1, 2, 0.7], lambda x: np.sum((x[2] ** (x[:2] + 1) / (x[:2] + 1)) ** 2), 1e-5, order=1)
def of_a_vector(x, sp):
    return np.sum(sp.quad_vec(lambda t: t ** x[:2], 0, x[2])[0] ** 2)


@case([1.5, 0.5, 2], lambda x: np.sum(np.exp(-x[:2] * x[2]) / x[:2]), 1e-5)
def by_tanhsinh_for_many_at_once(x, sp):
    return sp.tanhsinh(lambda t, k: np.exp(-k * t), x[2], np.inf, args=(x[:2],)).integral.sum()


@case([1.5, 2, 3], lambda x: np.sum(x[0] * np.log(x[1:]) - np.log(x[0])), 1e-5, order=1)
def by_tanhsinh_in_logarithms(x, sp):
    return sp.tanhsinh(lambda t: (x[0] - 1) * np.log(t), 0, x[1:], log=True).integral.real.sum()


@case([0.7, 1.2], lambda x: x[0] ** 3 * x[1] ** 4 / 8, 1e-5)
def over_a_triangle(x, sp):
    return sp.dblquad(lambda v, u, a: a * u * v, 0, x[1], 0, lambda u: x[0] * u, args=(x[0],))[0]


@case([1.3], lambda x: np.pi * x[0] ** 2, 1e-5, order=1, tracker=False)
def over_a_disc(x, sp):
    def chord(u, radius):
        return -np.sqrt(radius**2 - u**2), np.sqrt(radius**2 - u**2)

    return sp.nquad(lambda v, u, radius: 1.0, [chord, (-x[0], x[0])], args=(x[0],))[0]


@case([0.5], lambda x: x[0] / 2, 1e-5, order=1, tracker=False)
def over_a_prism(x, sp):
    return sp.tplquad(lambda w, v, u: 1.0, 0, 1, 0, lambda u: u, 0, lambda u, v: x[0])[0]


test_integrals = case.as_test()


@pytest.mark.parametrize(
    "f", [lambda t, a: 1.0 * (t < a), lambda t, a: t + np.floor(t / a), lambda t, a: np.sign(t - a)]
)
def test_a_jump_that_moves_is_an_error(f):
    with refused("jumps near 0.6.*Make that place a limit"):
        gradient(lambda x: integrate.quad(f, 0, 1, args=(x[0],))[0], [0.6])


def test_a_failure_still_warns_and_is_an_error():
    with pytest.warns(integrate.IntegrationWarning), refused("failed"):
        gradient(lambda x: integrate.quad(lambda t: x[0] / t, 0, 1)[0], [1.0])


def test_a_weight_in_nquad_is_an_error_even_where_the_integral_is_zero():
    options = {"weight": "cos", "wvar": 3}
    with refused("has a weight"):
        gradient(lambda x: integrate.nquad(lambda t: x[0] * t, [(0, 1)], opts=options)[0], [0.0])


@pytest.mark.parametrize("f", [lambda t, a: np.sqrt(a + t**2), lambda t, a: (a + t) ** -0.5])
def test_a_derivative_that_diverges_is_an_error(f):
    with refused("did not converge"):
        gradient(lambda x: integrate.quad(f, 0, 1, args=(x[0],))[0], [0.0])
