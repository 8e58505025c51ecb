"""Geometric transforms. Each only says where in the image its result is sampled."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..._define import composite
from ..._numpy._arguments import ensure_array
from ..._numpy._arrays._conversion import converted
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function, Shape
from .._offer import offer
from .._precision import doubles
from ._conventions import delivered, for_each_axis, framed, inexact, is_buffer
from ._prefilter import spline_filter
from ._sampling import sampled

_MARGIN = 12  # SciPy adds so many elements at each end, for the modes that its prefilter lacks.


class _Call:
    """A call of one of SciPy's transforms, whose result is yet to be given its derivatives."""

    def __init__(
        self,
        f: Function,
        geometry: dict[str, Any],
        image: Array,
        output: Any,
        order: int,
        mode: str,
        cval: Any,
        prefilter: bool,
    ) -> None:
        self._transform = functools.partial(f, mode=mode, **stop_gradient(geometry))
        self._image, self._output, self._cval = image, output, cval
        self._order, self._mode, self._is_filtered = order, mode, prefilter and order > 1
        dtype = output.dtype if is_buffer(output) else output
        settings = {"output": dtype, "order": order, "cval": cval, "prefilter": prefilter}
        self.value = inexact(f, evaluate(self._transform, image, **settings))

    def sampled_at(self, coordinates: Sequence[Array], axes: Sequence[int] | None = None) -> Array:
        """Give the result, which samples the image at these coordinates along some of its axes."""
        image, mode, cval, sources = self._image, self._mode, self._cval, None
        if mode == "constant" or not self._order:
            # Rounding decides which element is nearest, and what is inside. So SciPy is asked.
            numbers = np.reshape(np.arange(image.size), image.shape)
            sources = self._transform(numbers, order=0, cval=-1)
        if not self._order:
            nearest = np.append(np.ravel(image), cval)[sources]
            return delivered(with_derivatives_of(nearest, self.value), self._output)

        is_inside = None if sources is None else sources >= 0
        if axes is None:
            result = self._spline(self.value, image, coordinates, is_inside)
        else:
            result = self._plane_by_plane(coordinates, axes, is_inside)
        if is_inside is not None:
            result = np.where(is_inside, result, converted(ensure_array(cval), result.dtype))
        return delivered(result, self._output)

    def _spline(
        self, value: Array, table: Array, coordinates: Sequence[Array], is_inside: Any
    ) -> Array:
        mode, margin = self._mode, 0
        if self._is_filtered:
            if mode == "nearest":
                table, margin = np.pad(table, _MARGIN, "edge"), _MARGIN
            elif mode == "grid-constant":
                table, margin = framed(table, _MARGIN, self._cval), _MARGIN
            table = spline_filter(table, self._order, np.result_type(table.dtype, np.float64), mode)
        if mode == "grid-constant":
            table = framed(doubles(table), (0, 1), self._cval)
        coordinates = [doubles(x) + margin for x in coordinates]
        return sampled(value, table, coordinates, self._order, mode, is_inside)

    def _plane_by_plane(
        self, coordinates: Sequence[Array], axes: Sequence[int], is_inside: Any
    ) -> Array:
        image, value = [np.moveaxis(x, axes, (-2, -1)) for x in (self._image, self.value)]
        if is_inside is not None:
            is_inside = np.any(is_inside, axis=tuple(set(range(image.ndim)) - set(axes)))
        planes = [
            self._spline(value[at], image[at], coordinates, is_inside)
            for at in np.ndindex(image.shape[:-2])
        ]
        return np.moveaxis(np.reshape(np.stack(planes), value.shape), (-2, -1), axes)


def _grid(shape: Shape) -> Sequence[Array]:
    return np.indices(shape, float, sparse=True)


def _mapped(matrix: Array, offsets: Sequence[Any], shape: Shape) -> list[Array]:
    """Give ``matrix @ place + offsets`` at each place in an array of some shape."""
    coordinates = []
    for row, total in enumerate(offsets):
        for column, steps in enumerate(_grid(shape)):
            total = total + matrix[row, column] * steps
        coordinates.append(total)
    return coordinates


@offer(ndimage.map_coordinates, composite)
def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    geometry = {"coordinates": coordinates}
    call = _Call(ndimage.map_coordinates, geometry, input, output, order, mode, cval, prefilter)
    return call.sampled_at([*coordinates])


@offer(ndimage.shift, composite)
def shift(
    input: Array,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    call = _Call(ndimage.shift, {"shift": shift}, input, output, order, mode, cval, prefilter)
    pairs = zip(_grid(input.shape), for_each_axis(shift, input.ndim), strict=True)
    return call.sampled_at([steps - distance for steps, distance in pairs])


@offer(ndimage.zoom, composite)
def zoom(
    input: Array,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """The factor only chooses the result's shape, so no gradient flows through it."""
    geometry = {"zoom": zoom, "grid_mode": grid_mode}
    call = _Call(ndimage.zoom, geometry, input, output, order, mode, cval, prefilter)
    if prefilter and all(factor == 1 for factor in for_each_axis(zoom, input.ndim)):
        return delivered(with_derivatives_of(input, call.value), output)
    coordinates = []
    for steps, old in zip(_grid(call.value.shape), input.shape, strict=True):
        if grid_mode:
            coordinates.append((steps + 0.5) * (old / max(steps.size, 1)) - 0.5)
        else:
            coordinates.append(steps * ((old - 1) / max(steps.size - 1, 1)))
    return call.sampled_at(coordinates)


@offer(ndimage.affine_transform, composite)
def affine_transform(
    input: Array,
    matrix: Array,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    if output_shape is None and is_buffer(output):
        output_shape = output.shape
    geometry = {"matrix": matrix, "offset": offset, "output_shape": output_shape}
    call = _Call(ndimage.affine_transform, geometry, input, output, order, mode, cval, prefilter)
    if matrix.ndim == 1:
        matrix = np.diag(matrix)
    elif matrix.shape[1] == input.ndim + 1:
        offset = matrix[: input.ndim, -1]
    return call.sampled_at(_mapped(matrix, for_each_axis(offset, input.ndim), call.value.shape))


@offer(ndimage.rotate, composite)
def rotate(
    input: Array,
    angle: Any,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    geometry = {"angle": angle, "axes": axes, "reshape": reshape}
    call = _Call(ndimage.rotate, geometry, input, output, order, mode, cval, prefilter)
    axes = sorted(int(axis) % input.ndim for axis in axes)
    old, new = [np.take(x.shape, axes) for x in (input, call.value)]
    radians = np.deg2rad(doubles(angle))
    matrix = np.cos(radians) * np.eye(2) + np.sin(radians) * np.array([[0, 1], [-1, 0]])
    offsets = (old - 1) / 2 - matrix @ ((new - 1) / 2)
    return call.sampled_at(_mapped(matrix, offsets, tuple(new)), axes)
