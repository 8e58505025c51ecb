import numpy as np

from ...checks import assert_gradient
from ...tables import cases, check


@cases(
    lambda m: np.real(m),
    lambda m: (np.imag(m), m.real * m.imag),
    lambda m: np.conjugate(m) * m,
    lambda m: m.conj(),
    lambda m: np.sign(m) * m,
    lambda m: np.angle(m) * m,
    lambda m: np.angle(m, deg=True) * m,
    lambda x: np.real(x) * np.conj(x) + np.imag(x),
    lambda m: np.real_if_close(m),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


def test_the_gradient_of_a_real_loss_points_uphill_in_both_parts():
    assert_gradient(lambda z: 2 * z.real + 3 * z.imag, [1 + 1j], [2 + 3j])


def test_sign_and_angle_are_flat_at_zero():
    assert_gradient(lambda z: np.sign(z).imag + np.angle(z), [0j], [0])


def test_real_if_close_drops_a_negligible_imaginary_part():
    assert_gradient(lambda z: np.real_if_close(z) ** 2, [3 + 1e-20j], [6])
