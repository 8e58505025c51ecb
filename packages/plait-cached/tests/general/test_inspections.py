import functools

import numpy as np

from plait import ad
from plait.cached import Cached
from plait.rules.engine import inspection


@inspection
def width(x):
    return x.shape[-1]


def test_an_inspection_gives_a_constant():
    gradient = ad.grad(lambda x: x.sum() * width(x), backend=Cached(native=False))
    np.testing.assert_array_equal(gradient(np.ones(3)), [3, 3, 3])


def test_a_function_that_wraps_an_inspection_is_still_differentiated():
    @functools.wraps(width)
    def scaled(x):
        return np.sum(x * x) * width(x)

    gradient = ad.grad(scaled, backend=Cached(native=False))
    np.testing.assert_array_equal(gradient(np.ones(3)), [6, 6, 6])
