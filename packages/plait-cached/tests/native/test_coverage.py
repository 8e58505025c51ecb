"""Every pure function of docs/coverage.md works on real numbers inside a compiled loop."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

from .comparing import assert_tiers_agree

PAGE = Path(__file__).parents[4] / "docs" / "coverage.md"
PICKS = np.array([2, 0, 2, 1])
BITS = np.array([5, 200], np.uint8)

LEFT_OUT = {
    "It writes in place.": "copyto fill_diagonal place put put_along_axis putmask",
    "Its result is complex.": """
        fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn fft.ihfft fft.rfft fft.rfft2
        fft.rfftn sort_complex linalg.eig linalg.eigvals roots
    """,
    "It writes a file.": "save savetxt savez savez_compressed",
    "It gives text.": "array2string array_repr array_str einsum_path",
    "It asks where an array lies in memory.": "may_share_memory shares_memory",
}


def spd(x):
    return x @ x.T + np.eye(len(x))


# For each way to call a function, the functions. `x` is 3 by 3, with elements between 0 and 1.
CALLS = [
    (
        lambda f, x: f(x),
        """
        absolute arccos arcsin arcsinh arctan arctanh cbrt ceil conjugate cos cosh deg2rad degrees
        exp exp2 expm1 fabs floor log log10 log1p log2 negative positive rad2deg radians reciprocal
        rint sign sin sinc sinh sqrt square tan tanh trunc isfinite isinf isnan logical_not signbit
        amax amin max min mean median prod ptp std sum var average cumprod cumsum nancumprod
        nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar all any argmax argmin argsort
        count_nonzero flatnonzero nonzero around round fix modf nan_to_num real
        array asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d copy
        column_stack concatenate dstack hstack stack vstack diag diagflat diagonal diff flip fliplr
        flipud matrix_transpose ravel rot90 sort squeeze trace transpose trapezoid tril triu
        linalg.det linalg.diagonal linalg.inv linalg.matrix_norm linalg.matrix_transpose
        linalg.norm linalg.slogdet linalg.trace linalg.vector_norm
        diag_indices_from iscomplexobj isrealobj ndim ones_like shape size zeros_like
        angle asfortranarray corrcoef cov ediff1d fft.fftshift fft.hfft fft.ifftshift fft.irfft
        frexp gradient histogram histogram_bin_edges i0 imag nanmedian real_if_close require
        spacing unique unique_all unique_counts unique_inverse unique_values unstack unwrap
        lib.scimath.arccos lib.scimath.arcsin lib.scimath.arctanh lib.scimath.log
        lib.scimath.log10 lib.scimath.log2 lib.scimath.sqrt
        linalg.cond linalg.pinv linalg.qr linalg.svd linalg.svdvals linalg.matrix_rank
        argwhere iscomplex isneginf isposinf isreal lexsort nanargmax nanargmin
        tril_indices_from triu_indices_from
        """,
    ),
    (
        lambda f, x: f(x, x[::-1].T),
        """
        add arctan2 copysign divide divmod float_power floor_divide fmax fmin fmod heaviside hypot
        logaddexp logaddexp2 maximum minimum multiply nextafter power remainder subtract
        equal greater greater_equal less less_equal logical_and logical_or logical_xor not_equal
        allclose isclose array_equal array_equiv isin append broadcast_arrays
        cross dot inner kron matmul tensordot vdot vecdot
        linalg.cross linalg.lstsq linalg.matmul linalg.solve linalg.tensordot linalg.vecdot
        lib.scimath.logn lib.scimath.power
        """,
    ),
    (
        lambda f, x: f(x[0], x[:, 0]),
        """
        convolve correlate meshgrid outer linalg.outer polyadd polydiv polymul polysub polyval
        intersect1d setdiff1d setxor1d union1d histogram2d
        """,
    ),
    (lambda f, x: f(x[0]), "cumulative_prod cumulative_sum poly polyder polyint trim_zeros vander"),
    (lambda f, x: f(x, x[0]), "matvec linalg.tensorsolve"),
    (
        lambda f, x: f(x, 1),
        """
        array_split argpartition delete expand_dims ldexp linalg.tensorinv pad partition roll
        rollaxis take
        """,
    ),
    (lambda f, x: f(x, 3), "full_like hsplit linalg.matrix_power repeat split tile vsplit"),
    (lambda f, x: f(x, 0, 1), "moveaxis swapaxes"),
    (lambda f, x: f(x, (1, 9)), "reshape resize"),
    (lambda f, x: f(x, 0.3), "nanpercentile nanquantile percentile quantile"),
    (lambda f, x: f(x[0, 0], 2, 4), "geomspace linspace logspace"),
    (lambda f, x: f(spd(x)), "linalg.cholesky linalg.eigh linalg.eigvalsh"),
    (lambda f, x: f(len(x)) * x, "eye identity ones tri zeros"),
    (lambda f, x: f(PICKS), "bitwise_count invert ix_"),
    (
        lambda f, x: f(PICKS, PICKS[::-1]),
        "bitwise_and bitwise_or bitwise_xor gcd lcm left_shift right_shift",
    ),
    (lambda f, x: f(x[0] > 0.5, x[1]), "compress extract"),
    (
        lambda f, x: f(x[0], x[1], x),
        "polynomial.polynomial.polygrid2d polynomial.polynomial.polyval2d",
    ),
    (lambda f, x: f(x, s=(3, 4), axes=(0, 1)), "fft.irfft2 fft.irfftn"),
    (lambda f, x: f(3).shape, "empty ndarray"),
    (lambda f, x: f(x).shape, "empty_like"),
    (lambda f, x: x.astype(f(x)), "common_type min_scalar_type result_type"),
    (lambda f, x: f(x.dtype, np.float32), "can_cast"),
    (lambda f, x: f(lambda row, k: np.sort(row)[:k] * x[0, 0], 0, x, 2), "apply_along_axis"),
    (lambda f, x: f(lambda a, axis: np.sum(a * a, axis), x, [0, 1]), "apply_over_axes"),
    (lambda f, x: f(x, [x < 0.3, x > 0.6], [lambda a: a * a, np.sin, 2]), "piecewise"),
    (lambda f, x: f((item**2 for item in x[0]), float, len(x)), "fromiter"),
    (lambda f, x: f(x[0, 0], 3), "arange"),
    (lambda f, x: f(np.square(x), np.float32), "astype"),
    (lambda f, x: f(PICKS[1:], x[0]), "bincount"),
    (lambda f, x: f([[x, x[:, :1]], [x[0], 1.0]]), "block"),
    (lambda f, x: f(x, (2, 3, 3)), "broadcast_to"),
    (lambda f, x: f(PICKS[1:], x), "choose"),
    (lambda f, x: f(x, 0.2, x[0]), "clip"),
    (lambda f, x: f(x, np.sort(x[0] + 0.01)), "digitize"),
    (lambda f, x: f(x[None], 3), "dsplit"),
    (lambda f, x: f("ij,kj", x, x), "einsum"),
    (lambda f, x: f((2, 3), x[0]), "full"),
    (lambda f, x: f(x[:, :2], 2, weights=x[0]), "histogramdd"),
    (lambda f, x: f(x, 1, x[0], 0), "insert"),
    (lambda f, x: f(x[1], np.sort(x[0]), x[2]), "interp"),
    (lambda f, x: f(x, 2, 1), "lib.stride_tricks.sliding_window_view"),
    (lambda f, x: f([x, x.T, x[0]]), "linalg.multi_dot"),
    (lambda f, x: f(x > 0.5), "packbits"),
    (lambda f, x: f(x[0], x[1], 1), "polyfit"),
    (lambda f, x: f((PICKS, PICKS), x.shape), "ravel_multi_index"),
    (lambda f, x: f(np.sort(x[0]), x[1]), "searchsorted"),
    (lambda f, x: f([x > 0.6, x > 0.3], [x, x * x], 2), "select"),
    (lambda f, x: f(x, PICKS[None], 1), "take_along_axis"),
    (lambda f, x: f(BITS), "unpackbits"),
    (lambda f, x: f(PICKS, x.shape), "unravel_index"),
    (lambda f, x: f(x + 1), "arccosh"),
    (lambda f, x: f(x[0], x), "vecmat"),
    (lambda f, x: f(x > 0.5, x, x * x), "where"),
]
ROWS = {name: call for call, names in CALLS for name in names.split()}
PER_PROGRAM = (
    8  # A program is written again for each callback in it, so a few at a time is quickest.
)


def function_named(name):
    """Give None for a function that this version of NumPy lacks."""
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), np)


def flattened(result):
    if isinstance(result, (tuple, list)):
        return [flat for part in result for flat in flattened(part)]
    return [np.ravel(result)]


def in_a_loop(xs, rows):
    """A total in which every element of every result has a weight of its own."""
    total = 0.0
    for x in xs:
        flat = np.concatenate([x[0], *[part for call, f in rows for part in flattened(call(f, x))]])
        total += flat @ np.arange(1, len(flat) + 1)
    return total


def test_every_function_has_a_row_or_a_reason():
    listed = PAGE.read_text().partition("## Differentiated")[2].partition("## No rule")[0]
    left_out = " ".join(LEFT_OUT.values()).split()
    assert sorted([*ROWS, *left_out]) == sorted([*re.findall(r"`(\S+)`", listed), "ndarray"])


NAMES = [name for name in ROWS if function_named(name)]
BATCHES = [NAMES[at : at + PER_PROGRAM] for at in range(0, len(NAMES), PER_PROGRAM)]


@pytest.mark.parametrize("names", BATCHES, ids=" ".join)
def test_works_inside_a_compiled_loop(names):
    rows = tuple((ROWS[name], function_named(name)) for name in names)
    xs = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 3))
    assert_tiers_agree(in_a_loop, xs, rows, tolerance=1e-9)
