import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import devices, nn
from plait.nn._kernels._dense import dense

from ..twins import fenced, run


def test_every_float16_converts_as_in_numpy():
    halves = fenced((2**16 - 1,), np.float16)
    halves.view(np.uint16)[:] = np.arange(halves.size)
    singles = devices.extend.convert(halves, np.float32)
    np.testing.assert_array_equal(singles, halves.astype(np.float32), strict=True)
    with np.errstate(all="ignore"):
        ties = ((singles[1:] + singles[:-1]) / 2).reshape(2, -1)
        for x in (ties, ties.T, ties[:, ::3], 3 * ties):
            found = devices.extend.convert(x, np.float16)
            np.testing.assert_array_equal(found, x.astype(np.float16), strict=True)


@pytest.mark.parametrize(("given", "stored"), [(np.float16, np.float16), (np.float32, bfloat16)])
def test_16_bit_parameters_are_served_in_float32(given, stored):
    rng = np.random.default_rng(0)
    x, weight = (
        nn.init.normal(rng, (5, 40)).astype(given),
        nn.init.normal(rng, (40, 30)).astype(stored),
    )
    y, _ = run(dense, x, weight, None, "relu", False)
    exact, _ = dense(*devices.f32((x, weight)), None, "relu", False)
    np.testing.assert_array_equal(y, exact.astype(given), strict=True)
