from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait import cpu
from plait.cpu._kernels import _conv, _winograd
from plait.cpu._runtime._plans import forget_plans
from plait.nn._kernels import _conv as kernels

from ..twins import Arrays, channels, check


@pytest.fixture(scope="module", autouse=True)
def at_any_size():
    with mock.patch.multiple(_winograd, _LEAST_WORK=0, _LEAST_SAVING=-np.inf):
        forget_plans()
        yield
    forget_plans()


def check_all(x, weight, dz, bias, padding, *, direct):
    settings = (1, 1), padding, (1, 1), 1
    with mock.patch.object(_conv, "padded", wraps=_conv.padded) as padded:
        check(kernels.conv, x, weight, bias, *settings, "relu", False)
        check(kernels.conv_input_gradient, dz, weight, x.shape, *settings)
        check(kernels.conv_weight_gradient, dz, x, weight.shape[:2], *settings)
    assert padded.call_count == (3 if direct else 0)


margins = st.tuples(st.integers(0, 5), st.integers(0, 5))
windows = st.sampled_from([(3, 3), (4, 4), (5, 5), (7, 7), (9, 9), (2, 2), (3, 7), (11, 4)])
sizes = st.tuples(st.integers(5, 13), st.integers(5, 13))


@given(windows, sizes, st.tuples(margins, margins), channels, channels)
def test_all_three_products_match_their_twins(window, sizes, padding, inputs, outputs):
    new = Arrays(inputs, "layouts")
    sizes = np.maximum(sizes, window).tolist()
    places = np.add(sizes, np.sum(padding, axis=1)) - window + 1
    x, weight, dz = new(2, *sizes, inputs), new(*window, inputs, outputs), new(2, *places, outputs)
    check_all(x, weight, dz, new.maybe(outputs), padding, direct=False)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("batch", "size", "taps", "inputs", "outputs"),
    [(9, 27, 3, 20, 70), (1, 9, 3, 200, 150), (5, 22, 3, 135, 140), (4, 19, 7, 41, 20)],
)
def test_every_way_of_sharing_the_work_covers_it(threads, batch, size, taps, inputs, outputs):
    cpu.set_threads(threads)
    new = Arrays()
    x, dz = new(batch, size, size, inputs), new(batch, size, size, outputs)
    weight, padding = new(taps, taps, inputs, outputs), ((taps // 2, taps // 2),) * 2
    check_all(x, weight, dz, new(outputs), padding, direct=False)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(fault):
    new = Arrays()
    x, dz = new(1, 12, 12, 4).copy(), new(1, 12, 12, 5).copy()
    x[0, 5, 6, 1] = dz[0, 3, 3, 2] = fault
    check_all(x, new(3, 3, 4, 5), dz, None, ((1, 1), (1, 1)), direct=True)
