import numpy as np
import pytest

from plait import devices
from plait.gpu import _launch

from ..twins import check_kernel, each_dtype, each_layout


@each_dtype
@each_layout
@pytest.mark.parametrize("shape", [(1, 1), (19, 10), (3, 1000)], ids=str)
@pytest.mark.parametrize("integer", [np.uint8, np.int32, np.int64])
def test_losses_and_their_gradients(integer, shape, layout, dtype, rng):
    logits = 5 * rng.standard_normal(shape, dtype)
    labels = rng.integers(min(shape[1], 256), size=shape[0], dtype=integer)
    _, probabilities = check_kernel("cross_entropy", logits, labels, transform=layout)
    for dlosses in (np.array(0.3, dtype), rng.standard_normal(shape[0], dtype)):
        check_kernel("cross_entropy_gradient", dlosses, probabilities, labels, transform=layout)


@each_dtype
def test_infinite_and_nan_logits(dtype):
    inf = np.inf
    logits = [[inf, 0, 1], [inf, 0, inf], [-inf, -inf, -inf], [0, -inf, 1], [np.nan, 0, 1]]
    for label in range(3):
        check_kernel("cross_entropy", np.array(logits, dtype), np.full(5, label))


def test_more_rows_than_warps_are_covered(monkeypatch, rng):
    monkeypatch.setattr(_launch, "_MOST_BLOCKS", 2)
    check_kernel("cross_entropy", rng.standard_normal((50, 3)), rng.integers(3, size=50))


@each_dtype
def test_a_row_with_no_cotangent_gets_zeros_even_from_nan(dtype):
    arguments = np.array([0, 1], dtype), np.full((2, 3), np.nan, dtype), np.array([2, 0])
    dlogits = devices.cpu(check_kernel("cross_entropy_gradient", *arguments))
    assert (dlogits[0] == 0).all() and np.isnan(dlogits[1]).all()
