import numpy as np
import pytest

from plait import ad


def rows_then_columns(x):
    a = x.reshape(2, 3) * 1.0
    for i in range(2):
        for j in range(1, 3):
            a[i][j] = a[i][j] * a[i][j - 1]
    return a


def swap(x):
    x[0], x[1] = x[1], x[0] * x[1]
    return x


def view_made_before_the_write(x):
    tail = x[2:]
    x[3] = x[0] * x[1]
    return tail


def copy_made_by_reshape(x):
    a = x.reshape(2, 3).T
    a[0, 0] = 2.0
    flat = a.reshape(-1)
    flat[1] = 5.0
    return a * flat.reshape(3, 2)


def through_flat(x):
    a = np.ones_like(x, shape=(3, 3))
    a.flat[::4] = x[:3]
    a.flat[1] *= a.flat[4]
    return a


def halves_of_complex(x):
    z = np.zeros_like(x, dtype=complex)
    real = z.real
    z.imag = x * x
    real[1:] = x[:-1]
    z *= 1 + 1j
    return np.abs(z) + real


def zero_dimensional(x):
    total = np.zeros_like(x, shape=())
    alias = total[...]
    for value in x:
        total += value * value
    total[None][0] *= x[0]
    return alias


def masked(x):
    x[x > 1.0] = 0.5 * x[x > 1.0] ** 2
    x[x < 0.4] = x[-1]
    return x


def list_of_values(x):
    y = np.empty(4, like=x)
    y[:2], y[2:] = [x[0] * x[1], 1.0], (x[2], x[2])
    return y * [x[3], 2.0, 3.0, x[4]]


def pieces_of_a_split(x):
    left, right = np.split(x, 2)
    left *= right
    return x


def many_views_deep(x):
    y = x
    for _ in range(1500):
        y = y[::-1]
    y[0] = y[1] * y[2]
    return x


def narrowing_write(x):
    y = np.zeros_like(x, dtype=complex)
    y[:] = x
    y[::2] += 1j * x[1::2]
    return (y * y).imag


def matrix_product_in_place(x):
    a = x[:4].reshape(2, 2)
    a @= a
    return x


def iterated_rows(x):
    for row in x.reshape(3, 2):
        row /= row.sum()
    return x


def order_in_memory(x):
    a = x.reshape(2, 3).T
    a[0] *= x[1]
    b = np.copy(x.reshape(3, 2), order="F")
    b[0, 0] = 1.0
    b[1] = a[2]
    b.T.reshape(-1)[1] = x[0]
    return a.ravel("K") * (b * 2).flatten("A")


PROGRAMS = [
    order_in_memory,
    rows_then_columns,
    swap,
    view_made_before_the_write,
    copy_made_by_reshape,
    through_flat,
    halves_of_complex,
    zero_dimensional,
    masked,
    list_of_values,
    pieces_of_a_split,
    many_views_deep,
    narrowing_write,
    matrix_product_in_place,
    iterated_rows,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_writes_mean_what_they_do_in_numpy(program):
    def f(x):
        y = program(x)
        return np.sum(np.sin(y + np.arange(np.size(y)).reshape(np.shape(y))))

    x, v = np.array([0.3, 0.7, 1.1, 1.6, 0.9, 1.3]), np.cos(np.arange(6))
    value, gradient = ad.value_and_grad(f)(x)
    assert value == pytest.approx(f(x.copy()), rel=1e-13)
    np.testing.assert_allclose(gradient, ad.grad(f, backend=ad.FiniteDiff())(x), atol=1e-7)
    expected = (ad.grad(f)(x + 1e-6 * v) - ad.grad(f)(x - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(ad.hvp(f, x, v), expected, atol=1e-6)


def test_a_failed_write_changes_nothing():
    def f(x):
        with pytest.raises(IndexError):
            x[5] = 1.0
        with pytest.raises(ValueError, match="broadcast"):
            x += np.ones((2, 2))
        with pytest.raises(TypeError, match="cast"):
            x *= 1j
        return np.sum(x * x)

    assert ad.grad(f)(np.array([1.0, 2.0])).tolist() == [2.0, 4.0]


def test_an_outer_value_written_into_an_inner_buffer_keeps_its_gradient():
    def outer(a):
        def inner(x):
            y = np.zeros_like(x)
            y[0] = x[0]
            y[1] = a * a
            return y[0] * y[1]

        return ad.grad(inner)(np.ones(2))[0]

    assert ad.grad(outer)(3.0) == 6.0


def test_a_leaked_array_acts_as_a_plain_one_and_cannot_spoil_the_pullback():
    leaked = []

    def f(x):
        leaked.append(np.exp(x))
        return leaked[0].sum()

    _, pullback = ad.vjp(f, np.zeros(2))
    leaked[0][0] = 7.0
    assert type(leaked[0] * 2) is np.ndarray
    assert np.asarray(leaked[0]).tolist() == [7.0, 1.0]
    assert pullback(1.0)[0].tolist() == [1.0, 1.0]
