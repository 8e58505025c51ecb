"""Filters and geometric transforms, in the image and in what else they are given."""

import numpy as np
import pytest
from scipy import ndimage

from plait import ad
from plait.rules import NoRuleError
from plait.rules.scipy import ndimage as stand_ins

from ..checks import ENGINE
from .directions import GENERAL, check_along, random

IMAGE, VOLUME = random(4, 5), random(3, 4, 2)
COMPLEX = IMAGE + 1j * random(4, 5, seed=1)
FILTER_MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
MODES = [*FILTER_MODES, "grid-constant", "grid-wrap"]


@pytest.mark.parametrize("mode", FILTER_MODES)
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("correlate1d", (4,), {"origin": -2, "axis": 0}),
        ("convolve1d", (13,), {"origin": 1}),
        ("correlate", (3, 2), {"origin": (1, -1)}),
        ("convolve", (2, 4), {"origin": (0, 1)}),
    ],
)
def test_correlations(name, shape, options, mode):
    def f(image, weights, cval):
        return getattr(stand_ins, name)(image, weights, mode=mode, cval=cval, **options)

    check_along(f, IMAGE, random(*shape), 0.4, backend=ENGINE, order=1 + (mode == "constant"))


def into_its_own_input(image):
    image = image * 2
    assert ndimage.gaussian_filter(image, 0.7, output=image) is image
    return image


def into_a_buffer(image, distance):
    buffer = np.empty((2, 4, 5))
    ndimage.shift(image, distance, buffer[0])
    ndimage.correlate(image, [[1, 2], [3, 4]], buffer[1])
    return buffer


CALLS = {
    "complex": (ndimage.correlate, COMPLEX, COMPLEX[:2, :3]),
    "complex weights": (ndimage.convolve1d, IMAGE, COMPLEX[0]),
    "axes": (lambda x, w: ndimage.convolve(x, w, origin=(0, 1), axes=(2, 0)), VOLUME, random(3, 2)),
    "gaussian": (lambda x, s: ndimage.gaussian_filter(x, (s, 0.6), order=(0, 1)), IMAGE, 0.8),
    "gaussian_laplace": (ndimage.gaussian_laplace, IMAGE, 0.8),
    "gaussian_gradient_magnitude": (ndimage.gaussian_gradient_magnitude, IMAGE, 0.8),
    "uniform": (lambda x: ndimage.uniform_filter(x, (2, 3), mode=("wrap", "nearest")), IMAGE),
    "edges": (lambda x: ndimage.sobel(x) + ndimage.prewitt(x, 0) * ndimage.laplace(x), IMAGE),
    "in place": (into_its_own_input, IMAGE),
    "output": (into_a_buffer, IMAGE, 0.3),
    "shift": (lambda x, s: ndimage.shift(x, [s, -1.2], mode="nearest"), COMPLEX, 0.3),
    "zoom": (lambda x: ndimage.zoom(x, (1.7, 0.7, 1), order=2), VOLUME),
    "zoom of cells": (lambda x: ndimage.zoom(x, 1.5, mode="grid-wrap", grid_mode=True), IMAGE),
    "no zoom": (lambda x: ndimage.zoom(x, 1), IMAGE),
    "affine": (ndimage.affine_transform, IMAGE, np.eye(2) + random(2, 2) / 9, random(2) / 3),
    "diagonal": (lambda x, m: ndimage.affine_transform(x, m, 0.3, (3, 6)), IMAGE, np.r_[0.8, 0.6]),
    "homogeneous": (ndimage.affine_transform, IMAGE, np.eye(2, 3) + random(2, 3) / 9),
    "rotate": (ndimage.rotate, IMAGE, 25.0),
    "rotate planes": (
        lambda x, a: ndimage.rotate(x, a, (-1, 1), False, order=1),
        random(2, 4, 3),
        25.0,
    ),
    "quarter turn": (lambda x: ndimage.rotate(x, 90), IMAGE),
    "one row": (lambda x, s: ndimage.shift(x, s, mode="reflect"), IMAGE[:1], 0.3),
    "integers": (lambda s: ndimage.shift(np.eye(4, dtype="u1"), s, float, order=1), 0.3),
    "empty": (lambda x: ndimage.gaussian_filter(x, 1.0), np.ones((0, 3))),
}


@pytest.mark.filterwarnings("ignore:The behavior of affine_transform")
@pytest.mark.parametrize("name", CALLS)
def test_scipys_own_functions(name):
    check_along(*CALLS[name], order=2 if name in ("gaussian", "rotate") else 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_sampling_inside_and_far_outside(order, mode):
    def f(image, points, cval):
        return stand_ins.map_coordinates(image, points, None, order, mode, cval)

    points = 2 + random(2, 40) * np.geomspace(0.5, 15, 40)
    check_along(f, IMAGE, points, 0.4, backend=ENGINE, order=1 + (order == 3))


@pytest.mark.parametrize("mode", MODES)
def test_the_prefilter_of_long_and_short_axes(mode):
    check_along(
        lambda x: stand_ins.spline_filter(x, 5, mode=mode), random(40, 3), backend=ENGINE, order=1
    )


@pytest.mark.parametrize(
    "f",
    [
        lambda s: stand_ins.shift(IMAGE, [s, 0.2], mode="grid-constant"),
        lambda s: stand_ins.rotate(VOLUME, 50 * s),
        lambda s: stand_ins.affine_transform(IMAGE, [[1, s], [0, 0.9]], (0.1, s)),
        lambda s: stand_ins.zoom(IMAGE * s, 1.5, order=0),
        lambda s: stand_ins.uniform_filter1d(IMAGE, 3, mode="constant", cval=s),
        lambda s: stand_ins.shift(IMAGE, 1.4, mode="grid-constant", cval=s),
    ],
)
def test_the_stand_ins_serve_tracker(f):
    check_along(f, 0.31, backend=ENGINE)


def test_registration_can_start_from_no_shift():
    ramp = np.arange(5.0)
    assert ad.grad(lambda s: ndimage.shift(ramp, s, order=1).sum(), backend=GENERAL)(0.0) == -5


def test_points_that_are_masked_out_do_not_spoil_the_gradient():
    def f(points):
        return np.nansum(ndimage.map_coordinates(np.arange(5.0), [points], order=1, cval=np.nan))

    np.testing.assert_array_equal(ad.grad(f, backend=GENERAL)(np.r_[1.5, -2, np.inf]), [1, 0, 0])


def test_single_precision_is_kept():
    def f(x):
        return np.sum(ndimage.rotate(ndimage.gaussian_filter(x, 1.0), 10) ** 2)

    value, gradient = ad.value_and_grad(f, backend=GENERAL)(IMAGE.astype("f4"))
    assert value.dtype == gradient.dtype == "f4"
    np.testing.assert_allclose(gradient, ad.grad(f, backend=GENERAL)(IMAGE), atol=1e-5)


@pytest.mark.parametrize("f", [ndimage.shift, ndimage.gaussian_filter])
def test_a_result_that_is_rounded_is_refused(f):
    with pytest.raises(NoRuleError, match=r"test_ndimage.py.* rounded to uint8.*astype\(float\)"):
        ad.grad(lambda s: 1.0 * f(np.eye(4, dtype="u1"), s).sum(), backend=GENERAL)(0.7)
