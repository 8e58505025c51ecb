"""Complex values in machine code."""

import cmath

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached, Declined, build_rrule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal

HAMILTONIAN = normal(3, 3, seed=1) + 1j * normal(3, 3, seed=2)


def evolves(pulse):
    psi = np.eye(3, dtype=complex)[0]
    for amplitude in pulse:
        slope = -1j * ((HAMILTONIAN + amplitude * HAMILTONIAN.conj().T) @ psi)
        psi = psi + 0.1 * slope
    return 1 - abs(psi[-1]) ** 2 + np.vdot(psi, HAMILTONIAN @ psi).real


def has_python_numbers(x):
    total, turn = 0, 1 + 0j
    for value in x:
        turn *= cmath.exp(complex(0.1, float(value)))
        total += turn**3 / (2j - value) + turn.conjugate()
    return abs(total) + total.imag


def is_elementwise(x):
    z = x * np.exp(1j * x[::-1]) + np.array([1j, 2, x[0], 0.5 - 1j])
    w = np.where(x > 0, np.log(z) / np.sin(z), 1 / np.cos(z) - x)
    return np.sum(np.angle(w) * np.abs(z)) + np.mean(w * z).imag


def writes(x):
    z = np.zeros((2, 4), dtype=np.complex128)
    z[0] = x
    z[1] = [1j, x[0], 2, x[1] * 1j]
    row = z[1]
    row *= 1j * z[0] + 1
    z[:, 1:] += z[:, :-1].conj()
    z.imag[0, 0] = x[2]
    z[1, 2] -= z[0, 0]
    return np.sum(np.abs(z) ** 3) + sum(row).real


def has_products(x):
    a = np.outer(x[:3], HAMILTONIAN[0]) @ HAMILTONIAN
    b = np.concatenate([a.T, np.dot(a, a.real)]).reshape(3, 6)
    return np.trace(a).imag + np.abs(x[:3] @ b).sum() + (rules.stop_gradient(a) * a).sum().real


@pytest.mark.parametrize("f", [evolves, has_python_numbers, is_elementwise, writes, has_products])
def test_complex_arithmetic_is_compiled(f):
    x = normal(4)
    assert_tiers_agree(f, x)
    assert "python(" not in build_rrule(f, x, native=True).source()


def test_the_rest_is_called_back():
    def f(u):
        for _ in range(3):
            spectrum = np.fft.rfft(u * u)
            u = u + 0.1 * np.fft.irfft(1j * spectrum / np.sqrt(1 + spectrum), len(u))
        return np.sum(u**4)

    assert_tiers_agree(f, normal(6))


@pytest.mark.parametrize(
    "z", [0.5 - 2j, np.complex64(1 + 1j), np.array(2j + 1), HAMILTONIAN.T[::2]], ids=repr
)
def test_a_complex_argument_has_the_general_tiers_gradient(z):
    def f(tree):
        w = tree["z"] * (tree["z"] + 1j)
        return np.sum(abs(w) ** 2 + w.imag), w

    assert_tiers_agree(f, {"z": z}, has_aux=True, tolerance=1e-6)


def test_a_quotient_stays_in_range():
    def f(x):
        return ((x[0] + 1j * x[1]) / (x[2] + 1j * x[3])).real

    for scale in (1e-200, 1e200):
        value, gradient = ad.value_and_grad(f, backend=Cached(native=True))(scale * np.arange(1, 5))
        assert_trees_close((value, gradient * scale), ad.value_and_grad(f)(np.arange(1.0, 5)))


def test_dividing_pythons_numbers_by_zero_raises():
    with pytest.raises(ZeroDivisionError):
        ad.grad(lambda x: abs(1 / complex(x, x)), backend=Cached(native=True))(0.0)


def test_a_write_to_the_callers_complex_array_is_left_to_the_general_tier():
    def f(x, z):
        z[0] = 2j
        return x * abs(z[0])

    with pytest.raises(Declined, match="complex array of the caller's"):
        build_rrule(f, 1.0, np.zeros(2, complex), native=True)
    assert ad.grad(f, backend=GENERAL)(1.0, np.zeros(2, complex)) == 2


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_complex_constant_may_be_replaced_by_a_real_one(shape):
    def f(x):
        return np.sum(np.abs(x * data) ** 2)

    gradient = ad.grad(f, backend=Cached(native=True))
    for data in (np.full(shape, 1 + 2j), np.full(shape, 3.0), np.full(shape, 2j, np.complex64)):
        np.testing.assert_allclose(gradient(np.ones(3)), 2 * np.abs(data) ** 2 * np.ones(3))


POWERS = {
    "on the cut": lambda x: (-(x**2) + 0j) ** 0.3,
    "negative": lambda x: (x + 1j) ** -2,
    "active exponent": lambda x: (1j * np.arange(1, 5)) ** x[0],
    "real base": lambda x: np.e ** (1j * x) + x ** (0.5 + 1j),
    "Python's": lambda x: complex(x[0], x[1]) ** float(x[2]),
    "single": lambda x: np.float32(2) ** (x.astype(np.float32) * 1j),
}


@pytest.mark.parametrize("power", POWERS.values(), ids=POWERS)
def test_any_power(power):
    def f(x):
        z = power(x)
        return np.sum(z.real * z.imag), z

    tolerance = 1e-6 if power is POWERS["single"] else 1e-10
    assert_tiers_agree(f, normal(4), has_aux=True, tolerance=tolerance)


def test_a_power_of_zero_is_left_to_the_general_tier():
    def f(x):
        return np.sum(abs((1j * np.arange(3)) ** 0.5 + x) ** 2)

    found = ad.value_and_grad(f, backend=Cached(native=True))(normal(3))
    assert_trees_close(found, ad.value_and_grad(f, backend=GENERAL)(normal(3)))
