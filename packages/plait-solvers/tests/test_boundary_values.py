import numpy as np
from scipy import integrate

from plait import ad

from .checks import CACHED, Table, gradient, refused

case = Table()
MESH = np.linspace(0, 1, 5)


def pinned(first, last):
    return [first[0], last[0]]


@case([2, 1.5, 0.4], lambda x: np.sinh(x[0] * x[2]) / np.sinh(x[0] * x[1]), 1e-4)
def with_a_moving_end(x, sp):
    found = sp.solve_bvp(
        lambda t, y: np.stack([y[1], x[0] ** 2 * y[0]]),
        lambda first, last: np.stack([first[0], last[0] - 1]),
        x[1] * MESH,
        np.zeros((2, 5)),
    )
    return found.sol(x[2])[0]


@case([0], lambda x: -x[0] * (1 / 40 - np.sin(40) / 1600), 1e-3, order=1)
def with_a_flat_solution_whose_derivative_oscillates(x, sp):
    def rates(t, y):
        return np.stack([y[1], x[0] * np.sin(40 * t)])

    found = sp.solve_bvp(rates, lambda a, b: np.stack(pinned(a, b)), MESH, np.zeros((2, 5)))
    return found.y[1, 0] + found.yp[0, 0] - found.sol(0, 1)[0]


@case([1.2], lambda x: np.pi / x[0], 1e-4, order=1, tracker=False)
def for_an_eigenvalue(x, sp):
    guess = np.array([np.sin(np.pi * MESH), np.cos(np.pi * MESH)])
    found = sp.solve_bvp(
        lambda t, y, p: np.vstack([y[1], -((p[0] * x[0]) ** 2) * y[0]]),
        lambda first, last, p: np.array([*pinned(first, last), first[1] - 1]),
        *(MESH, guess, [2.5]),
    )
    return found.p[0]


@case([1.5], lambda x: x[0] / np.sinh(x[0]), 1e-4, order=1, tracker=False)
def in_a_sphere(x, sp):
    found = sp.solve_bvp(
        lambda r, y: np.vstack([y[1], x[0] ** 2 * y[0]]),
        lambda centre, surface: np.array([centre[1], surface[0] - 1]),
        *(MESH, np.ones((2, 5)) * [[1], [0]]),
        S=[[0, 0], [0, -2]],
    )
    return found.y[0, 0]


@case([2.0], lambda x: np.cos(x[0]), 1e-4, order=1, tracker=False)
def with_complex_states(x, sp):
    found = sp.solve_bvp(
        lambda t, y: 1j * x[0] * y, lambda a, b: a - 1, MESH, np.ones((1, 5), complex)
    )
    return found.y[0, -1].real


@case([0.0], lambda x: 0.3 * x[0], 1e-3, order=1, tracker=False)
def with_a_jump_at_a_fixed_place(x, sp):
    return sp.solve_bvp(lambda t, y: [x[0] * (t < 0.3)], lambda a, b: a, MESH, [0 * MESH]).y[0, -1]


@case([0.33], lambda x: 1 - 2 * x[0], 1e-3, order=1, tracker=False)
def with_a_smoothed_jump_below_the_tolerance(x, sp):
    def rates(t, y):
        return [1e-4 * np.tanh(1e5 * (t - x[0]))]

    return 1e4 * sp.solve_bvp(rates, lambda a, b: a, MESH, [0 * MESH]).y[0, -1]


test_solutions = case.as_test()


def test_only_the_second_derivative_through_a_kink_that_moves_is_an_error():
    def area(x):
        def ramp(t, y):
            return [np.maximum(t - x[0], 0)]

        return integrate.solve_bvp(ramp, lambda a, b: a, MESH, [0 * MESH]).y[0, -1]

    np.testing.assert_allclose(gradient(area, [0.33]), -0.67, rtol=1e-2)
    with refused("a kink is enough"):
        ad.hessian(area, backend=CACHED)(np.array([0.33]))


def test_a_failure_is_an_error():
    def solve(x):
        def bratu(t, y):
            return np.vstack([y[1], -x[0] * np.exp(y[0])])

        return integrate.solve_bvp(bratu, pinned, MESH, np.zeros((2, 5)), max_nodes=6).y[1, 0]

    with refused("failed"):
        gradient(solve, [3.4])
