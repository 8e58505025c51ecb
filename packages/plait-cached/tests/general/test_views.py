"""Arrays that are written to, through every sort of view."""

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from .programs import Table

program = Table()
WORKSPACE = np.zeros(4)


@program
def a_few_of_many_windows(x):
    y = np.sin(np.arange(160.0) * x[0]) * x[1]
    segments = sliding_window_view(y, 64)[::16]
    y[20] = x[2]
    return np.sum(segments**2 * np.arange(64)) / 1000


@program
def a_view_made_while_its_base_was_constant(x):
    out = np.zeros((2, 3))
    column, backwards = out[:, 1], out.ravel()[::-1]
    out[0] = x[:3]
    column += x[2:] ** 2
    return np.sum(column**2) + backwards @ np.arange(6.0) + backwards[4] * out.T[1, 0]


@program
def a_recurrence_through_an_old_view(x):
    y = np.ones(6)
    tail = y[1:]
    for t in range(1, 5):
        tail[t] = tail[t - 1] * x[t - 1] + tail[[0, t - 1]].sum()
    return y @ y


@program
def rows_written_while_they_are_iterated(x):
    table = np.ones((3, 4))
    for at, row in enumerate(table):
        row *= x
        table[(at + 1) % 3] += row
    return np.sum(table**2)


@program
def a_result_that_is_a_view_of_a_temporary(x):
    y = np.outer(x, x)[:, [0, 2]]
    z = np.einsum("i,j->ji", x, x**2)
    y[1:, 0] *= x[0]
    z.T[0][1] = x[3]
    return np.sum(y**2) + np.sum(z**2)


@program
def views_that_overlap_themselves(x):
    y = np.zeros(4)
    windows, repeated = sliding_window_view(y, 2), np.broadcast_to(y, (2, 4))
    y += x**2
    strided = as_strided(y, (3, 2), (8, 8))
    return np.sum(windows**2) + np.sum(repeated**3) + np.sum(strided**3)


@program
def the_parts_of_a_complex_buffer(x):
    z = np.zeros(2, complex)
    real, imaginary = z.real, z.imag
    z[:] = x[:2] + 1j * x[2:]
    z *= z
    return real @ imaginary + imaginary[0]


@program
def the_flat_iterator(x):
    y = np.zeros((2, 3))
    y.flat[1] = x[0]
    y.flat[2::2] = x[1:3]
    y.T.flat[-1] += x[3]
    return sum(v * v for v in y.flat) + np.sum(y.flat[1:3] ** 3) + np.sum(np.array(y.flat))


@program
def a_global_workspace(x):
    WORKSPACE[:] = x
    first = WORKSPACE @ WORKSPACE
    np.multiply(WORKSPACE, x, out=WORKSPACE)
    return first * WORKSPACE.sum()


@program
def memory_reached_through_a_memoryview(x):
    y = np.zeros(4)
    alias = np.asarray(memoryview(y))
    y[:] = x
    return alias @ alias


@program
def lists_masks_and_zero_dimensions(x):
    y, scalar, whole = np.zeros((2, 2)), np.zeros(()), np.zeros(2, int)
    y[0] = [x[0], x[1] ** 2]
    y[y == 0] = x[2:]
    y[0, 0], y[1, 1] = y[1, 1], y[0, 0]
    scalar[...] = x[3]
    scalar *= x[0]
    whole[0] = x[2]
    return np.sum(y**2 * [[1, 2], [3, 4]]) + scalar[()] * whole[0]


@program
def bases(x):
    return x[1:].base @ x + np.sum(np.outer(x, x)[:, [0, 1]].base ** 2)


@program
def an_array_made_read_only_after_its_writes(x):
    y = x * 1
    before = y @ y
    y[0] = 3
    y.setflags(write=False)
    return before * y.sum()


@program
def the_argument_itself(x):
    x[0] *= x[1]
    x[::-1].sort()
    x /= np.linalg.norm(x)
    return x @ np.arange(4.0)


@program
def large_arrays_that_die_and_leave_their_identity(x):
    total = 0.0
    for at in range(12):
        total += np.sum(np.full(200, x[at % 4]) ** 2) / 200
        total += np.sum(np.ones(200)[1:] * np.ones(200)[1:]) / 199
    return total


@program
def the_halves_of_a_complex_array(x):
    z = np.full(4, np.nan * 1j)
    z.real = x**2
    z.imag = x[0]
    z.imag[[1, 1, 2]] = x[1:] ** 3
    w = z * z
    w.real[1:] *= x[1:]
    w[::2].imag += x[:2]
    w.real[0] = 1.0
    return np.sum(np.sin(w.real) * w.imag)


@program
def assigning_to_flat(x):
    y = np.outer(x, x)[:, :2].T
    y.flat = x[:3] ** 2
    return np.sum(np.sin(y) * x)


@program
def views_of_an_empty_array(x):
    empty = np.zeros((4, 0))
    rows = list(empty)
    empty[...] = x[:, None]
    rows[1] += x[0]
    return np.sum(np.vstack(rows) ** 2) + x @ x


test_matches_python_and_differences = program.test()
