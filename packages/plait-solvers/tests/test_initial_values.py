import numpy as np
import pytest
from scipy import integrate, linalg, sparse, special
from scipy.integrate import solve_ivp

from plait import ad

from .checks import CACHED, Table, assert_close, differences, gradient, refused

case = Table()
METHODS = ("RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA")
FINE = {"rtol": 1e-6, "atol": 1e-9}
TIMES = np.array([0.0, 0.4, 1.1, 2.0])


def relaxed(x, t, start=2.0):
    return x[0] / x[1] + (start - x[0] / x[1]) * np.exp(-x[1] * t)


@case([2, 1], lambda x: relaxed(x, 10), 1e-3, over=METHODS)
def from_an_equilibrium(x, sp, method):
    return sp.solve_ivp(lambda t, y: x[0] - x[1] * y, (0, 10), [2.0], method).y[0, -1]


@case([0, 0], lambda x: (x[0] * (1 - np.cos(3)) + x[1] * (3 - np.sin(3)) - 1) ** 2, 1e-3)
def with_controls_at_zero(x, sp):
    def spring(t, y):
        return [y[1], x[0] + x[1] * t - y[0]]

    return (sp.solve_ivp(spring, (0, 3), [0.0, 0.0]).y[0, -1] - 1) ** 2


@case([0], lambda x: x[0] ** 2 * np.sqrt(np.pi) / 5 + x[0], 1e-3)
def with_a_pulse_that_only_the_second_derivative_sees(x, sp):
    def rate(t, y):
        return [x[0] ** 2 * np.exp(-25 * (t - 1.3) ** 2) + x[0] / 3]

    return sp.solve_ivp(rate, (0, 3), [0.0]).y[0, -1]


@case(np.zeros(5), lambda x: x @ np.diff(np.exp(np.arange(6.0) - 5)), 1e-3, order=1)
def with_piecewise_constant_controls_at_zero(x, sp):
    return sp.solve_ivp(lambda t, y: x[min(int(t), 4)] - y, (0, 5), [0.0]).y[0, -1]


@case([0.7, 0.1], lambda x: np.exp(-x[0] - 2 * x[1]), 1e-4)
def with_a_jump_at_a_fixed_time(x, sp):
    return sp.solve_ivp(lambda t, y: -x[int(t >= 1)] * y, (0, 3), [1.0], **FINE).y[0, -1]


@case([7.7], lambda x: np.exp(0.1 * x[0] - 5), 2e-3, order=1)
def with_a_smoothed_jump_that_moves(x, sp):
    def decay(t, y):
        return -y * (0.2 + 0.05 * np.tanh(300 * (t - x[0])))

    return sp.solve_ivp(decay, (0, 20), [1.0]).y[0, -1]


@case([0.1], lambda x: 3 * x[0], 2e-3, order=1, tracker=False)
def with_a_smoothed_jump_at_a_state(x, sp):
    return sp.solve_ivp(lambda t, y: 1 + np.tanh(1e4 * (y - 1)) / 2, (0, 3), x).y[0, -1]


@case([0.5, 2], lambda x: x[0] ** 2 / (2 * x[1]), 1e-4, order=1)
def with_a_kink(x, sp):
    def rates(t, y):
        return [-x[1], np.maximum(0, y[0])]

    return sp.solve_ivp(rates, (0, 1), [x[0], 0.0], **FINE).y[1, -1]


@case([0.2, 1.5, 3, 0.8], lambda x: x[2] * np.exp(-x[3] * (x[1] ** 2 - x[0] ** 2) / 2), 1e-5)
def in_the_span_and_the_start(x, sp):
    solution = sp.solve_ivp(lambda t, y, k: -k * t * y, (x[0], x[1]), [x[2]], args=(x[3],), **FINE)
    return solution.y[0, -1] + solution.t[-1] - x[1] + solution.t[0] - x[0]


@case([1, 0.5], lambda x: relaxed(x, -2), 1e-5, order=1)
def backward_in_time(x, sp):
    return sp.solve_ivp(lambda t, y: x[0] - x[1] * y, (0, -2), [2.0], **FINE).y[0, -1]


@case([1, 0.8, 0.9], lambda x: relaxed(x, x[2] * TIMES) @ (1 + x[2] * TIMES), 1e-5)
def at_chosen_times(x, sp):
    found = sp.solve_ivp(lambda t, y: x[0] - x[1] * y, (0, 2), [2.0], t_eval=x[2] * TIMES, **FINE)
    return found.y[0] @ (1 + found.t)


@case([1, 0.8, 0.9], lambda x: relaxed(x, x[2]) * relaxed(x, TIMES).sum(), 1e-4, over=METHODS[::2])
def by_dense_output(x, sp, method):
    found = sp.solve_ivp(
        lambda t, y: x[0] - x[1] * y, (0, 2), [2.0], method, dense_output=True, **FINE
    )
    assert isinstance(found.sol, integrate.OdeSolution)
    return found.sol(x[2])[0] * found.sol(TIMES).sum()


@case([1, 0.8], lambda x: relaxed(x, np.arange(3)).sum(), 1e-4, order=1)
def with_integers_for_times_and_start(x, sp):
    return sp.solve_ivp(lambda t, y: x[0] - x[1] * y, (0, 2), [2], t_eval=range(3), **FINE).y.sum()


@case([0.7, 0.3], lambda x: x[1], 1e-5, order=1)
def of_a_total_that_is_conserved(x, sp):
    def rates(t, y):
        flow = x[0] * y[0] * y[1]
        return [-flow, 0.1 * flow, 0.9 * flow]

    return sp.solve_ivp(rates, (0, 9), [1.0, x[1], -1.0], **FINE).y[:, -1].sum()


def ground(t, y, *_):
    return y[0]


ground.terminal, ground.direction = True, -1


@case([10, 9.8], lambda x: 2 * np.sqrt(2 * x[0] / x[1]) - 2 * np.sqrt(2 * x[0] * x[1]), 1e-4)
def at_a_terminal_event(x, sp):
    fall = sp.solve_ivp(lambda t, y: [y[1], -x[1]], (0, 5), [x[0], 0.0], events=ground)
    return fall.t_events[0][0] + fall.t[-1] + fall.y_events[0][0, 1] + fall.y[1, -1]


@case([2, 0.3], lambda x: (np.pi + 2 * np.arcsin(x[1])) / x[0] + np.pi / x[0], 1e-4, order=1)
def at_repeated_events_with_a_level(x, sp):
    events = [lambda t, y: y[0] - 5, lambda t, y: y[0] - x[1]]
    found = sp.solve_ivp(
        lambda t, y: [x[0] * np.cos(x[0] * t)], (0, 4), [0.0], events=events, **FINE
    )
    return found.t_events[1][0] + found.t_events[1][2]


@case([2, 0.7], lambda x: np.sqrt(2 * x[0] / 9.8) * (1 + 2 * x[1] + 2 * x[1] ** 2), 1e-4, order=1)
def bouncing(x, sp):
    t, y = 0.0, [x[0], 0.0]
    for _ in range(3):
        flight = sp.solve_ivp(lambda t, y: [y[1], -9.8], (t, 9), y, events=ground, max_step=0.2)
        t, y = flight.t[-1], [0.0, -x[1] * flight.y[1, -1]]
    return t


@case([0.7, 0.1, 1.2], lambda x: np.exp(-x[0] * x[2] - x[1] * (3 - x[2])), 1e-4, order=1)
def split_at_a_jump_that_moves(x, sp):
    def decay(t, y):
        return -(x[0] if t < x[2] else x[1]) * y

    middle = sp.solve_ivp(decay, (0, x[2]), [1.0], **FINE).y[:, -1]
    return sp.solve_ivp(decay, (x[2], 3), middle, **FINE).y[0, -1]


def intermediate(x, t):
    return x[0] / (x[1] - x[0]) * (np.exp(-x[0] * t) - np.exp(-x[1] * t))


@case([1e5, 0.5], lambda x: np.log(x[0]) * intermediate(x, 2), 1e-4, order=1, over=METHODS[3:])
def stiff(x, sp, method):
    def reactions(t, y):
        return [-x[0] * y[0], x[0] * y[0] - x[1] * y[1]]

    return np.log(x[0]) * sp.solve_ivp(reactions, (0, 2), [1, 0], method, **FINE).y[1, -1]


@case([2, 0.5], lambda x: intermediate(x, TIMES) @ TIMES, 1e-5, over=("y first", "t first"))
def by_odeint(x, sp, order):
    def reactions(y, t, first, second):
        y = y if order == "y first" else t
        return [-first * y[0], first * y[0] - second * y[1]]

    options = {"tfirst": order == "t first", "full_output": True, **FINE}
    return sp.odeint(reactions, [1, 0], TIMES, tuple(x), **options)[0][:, 1] @ TIMES


@case([0.5, 3], lambda x: x[1] * np.exp(-x[0] * 2 * x[1]), 1e-5, order=1)
def by_odeint_in_its_times(x, sp):
    return sp.odeint(lambda y, t: -x[0] * y, x[1], [x[1], 2 * x[1], 3 * x[1]])[-1, 0]


@case([0, 1], lambda x: np.exp(-0.1) * (x[0] + x[1]) * 0.01, 1e-4, order=1)
def by_odeint_with_brief_doses_at_critical_times(x, sp):
    def rate(y, t):
        return np.exp(-t / 1000) * (x[0] * (20 < t < 20.01) + x[1] * (50 < t < 50.01)) - y / 1000

    times = [0, 20, 20.005, 20.01, 50, 50.005, 50.01, 100]
    return sp.odeint(rate, 0, times, tcrit=times[1:-1], atol=1e-12)[-1, 0]


@case([0], lambda x: 0.11 * x[0], 2e-2, order=1, tracker=False)
def with_a_pulse_of_no_height_that_max_step_allows_for(x, sp):
    return sp.solve_ivp(lambda t, y: x * (1.28 < t < 1.39), (0, 12), [0.0], max_step=0.1).y[0, -1]


@case([1.3, 0.2], lambda x: np.exp(-2 * x[1]) * np.cos(2 * x[0]), 1e-5, order=1)
def complex_and_vectorized(x, sp):
    def turn(t, y):
        return (1j * x[0] - x[1]) * y[:, :]

    return np.real(sp.solve_ivp(turn, (0, 2), [1 + 0j], vectorized=True, **FINE).y[0, -1])


@case(
    [3e-7, 1e6], lambda x: x[1] * special.expit(20 * x[0] * x[1] - np.log(x[1] - 1)), 1e-4, order=1
)
def with_parameters_of_far_apart_sizes(x, sp):
    return sp.solve_ivp(lambda t, y: x[0] * y * (x[1] - y), (0, 20), [1.0], **FINE).y[0, -1]


@case([1.5], lambda x: -30 * x[0], 1e-4, order=1)
def decayed_by_many_orders(x, sp):
    return np.log(
        sp.solve_ivp(lambda t, y: -x[0] * y, (0, 30), [1.0], rtol=1e-6, atol=1e-30).y[0, -1]
    )


test_solutions = case.as_test()


@pytest.mark.parametrize("hint", ["jac", "jac_sparsity"])
def test_diffusion_is_stable(hint):
    size = 30
    laplacian = sparse.diags([1.0, -2, 1], [-1, 0, 1], (size, size), "csr") * size**2
    start = np.sin(np.linspace(0, 3, size)) ** 3

    def heat(x):
        options = {hint: 2.0 * laplacian, "method": "BDF", **FINE}
        return solve_ivp(lambda t, y: x[0] * (laplacian @ y), (0, 0.3), x[1] * start, **options).y[
            9, -1
        ]

    def exact(x):
        return (linalg.expm(0.3 * x[0] * laplacian.toarray()) @ start)[9] * x[1]

    x = np.array([2.0, 1.5])
    assert_close(gradient(heat, x), differences(exact, x), 1e-4)


def test_robertsons_reactions_agree_with_differences_of_a_tight_solve():
    def product(x, **tolerances):
        def rates(t, y):
            slow, fast, middling = x[0] * y[0], x[1] * y[1] ** 2, x[2] * y[1] * y[2]
            return [middling - slow, slow - middling - fast, fast]

        return solve_ivp(rates, (0, 100), [1.0, 0, 0], "LSODA", **tolerances).y[2, -1]

    x = np.array([0.04, 3e7, 1e4])
    expected = differences(lambda x: product(x, rtol=1e-11, atol=1e-15), x)
    found = gradient(lambda x: product(x, rtol=1e-5, atol=1e-10), x)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_calls_of_the_right_side_do_not_grow_with_the_parameters(capsys):
    def calls(count):
        def solve(x):
            def rates(t, y):
                print(end=".")
                return [y[1], -np.mean(x) * np.sin(y[0])]

            return solve_ivp(rates, (0, 10), [1.0, 0.0], **FINE).y[0, -1]

        solve(np.ones(count))
        alone = len(capsys.readouterr().out)
        slopes = gradient(solve, np.ones(count))
        return len(capsys.readouterr().out) / alone, slopes.sum()

    (few, total), (many, same_total) = calls(3), calls(3000)
    assert many <= 1.1 * few < 10
    np.testing.assert_allclose(total, same_total, rtol=1e-6)


def test_the_result_is_scipys_own():
    def solve(x):
        result = solve_ivp(lambda t, y: -x[0] * y, (0, 1), [1.0])
        return result.y[0, -1] * result.nfev, result

    x = np.array([0.5])
    slope, found = ad.grad(solve, has_aux=True, backend=CACHED)(x)
    expected = solve(x)[1]
    assert type(found) is type(expected)
    np.testing.assert_equal(dict(found), dict(expected))
    np.testing.assert_allclose(slope, -np.exp(-0.5) * expected.nfev, rtol=1e-4)


@pytest.mark.parametrize(
    "rate",
    [
        lambda t, y, x: -(x[0] if t < x[1] else 0.1) * y,
        lambda t, y, x: -np.where(y > 0.7, x[0], 0.1),
        lambda t, y, x: -x[0] - 0.5 * (y > 0),
        lambda t, y, x: -x[0] * y + 1e-3 * np.sign(t - x[1]),
        lambda t, y, x: -y * np.array([0.7, 0.1])[np.searchsorted(x[1:], t)],
    ],
    ids=["at a time", "at a state", "at a state of zero", "a small one", "by a table"],
)
def test_a_jump_that_moves_is_an_error(rate):
    with refused("jumps near t = .*Stop there"):
        gradient(lambda x: solve_ivp(rate, (0, 3), [1.0], args=(x,)).y[0, -1], [0.7, 1.0])


def test_the_second_derivative_through_a_kink_that_moves_is_an_error():
    with refused("a kink is enough"):
        ad.hessian(lambda x: with_a_kink(x, integrate), backend=CACHED)(np.array([0.5, 2.0]))


def test_a_failed_solve_is_an_error_only_if_it_is_used():
    def blow_up(x):
        return solve_ivp(lambda t, y: x[0] * y**2, (0, 5), [1.0])

    with refused("failed.*step size"):
        gradient(lambda x: blow_up(x).y[0, -1], [1.0])
    assert gradient(lambda x: blow_up(x).y[0, -1] if blow_up(x).success else 3 * x[0], [1.0]) == 3


def test_a_failure_of_odeint_still_warns_and_is_an_error():
    with pytest.warns(integrate.ODEintWarning), refused("failed.*Excess work"):
        gradient(lambda x: integrate.odeint(lambda y, t: -x * y, 1, [0, 50], mxstep=3)[1, 0], [1.0])


def test_dense_output_outside_the_span_is_an_error():
    with refused("outside t_span"):
        gradient(lambda x: solve_ivp(lambda t, y: x, (0, 1), [0], dense_output=True).sol(2)[0], [1])


def test_a_second_derivative_in_float32_under_a_tight_tolerance():
    def end(rate):
        return integrate.odeint(lambda y, t: -rate * y, 1.0, [0, 2], rtol=1e-11, atol=1e-11)[-1, 0]

    assert ad.hessian(end)(np.float32(0.5)) == pytest.approx(4 / np.e, rel=1e-5)
