"""Depthwise convolution. The items are the strips of all lines of all images.

`lines` lists the neighbours of each line, as in `_windows`. An image has `height` lines of `width`
pixels, which make `across` strips. It reads from an image of `image_size` floats, whose lines have
`length` pixels and `before` of padding.
"""

from collections.abc import Callable

from .._registers import STRIP
from .._simd._language import Floats, Ints, inline
from .._simd._memory import fill, given, prefetch
from .._simd._parts import rows_of
from .._simd._strips import DEPTH, strip, strip_of_weight_gradient

_CACHE_LINE = 16


@inline
def _look_ahead(line: Floats, origin: int, pixels: int, channels: int, c: int) -> None:
    """Prefetch a share of the next strip, since the hardware cannot follow a strided order."""
    ahead = line + ((origin + pixels) * channels + pixels * c)
    for at in range(0, pixels * DEPTH, _CACHE_LINE):
        prefetch(ahead + at)


def convolve(taps: int, stride: int, backward: bool) -> Callable[..., None]:
    """Make the convolution for a window of this width, or with `backward` its transpose."""
    convolve_strip = strip(taps, stride, backward=backward)
    span = STRIP // stride if backward else STRIP * stride

    def run(
        start: int,
        stop: int,
        scratch: Floats,
        lines: Ints,
        height: int,
        width: int,
        across: int,
        channels: int,
        image_size: int,
        length: int,
        before: int,
        source: Floats,
        weight: Floats,
        bias: Floats,
        floor: float,
        result: Floats,
    ) -> None:
        for item in range(start, stop):
            row, left = item // across, item % across * STRIP
            image, line = divmod(row, height)
            origin = left * stride - before
            if backward:  # A strip begins where a window does.
                origin, left = (left + before) // stride, left - before % stride
            newest = source + (image * image_size + lines[lines[line + 1] - 2])
            for c in range(0, channels, DEPTH):
                _look_ahead(newest, origin + taps // 2, span, channels, c)
                _look_ahead(result + row * width * channels, left, STRIP, channels, c)
                convolve_strip(
                    source + (image * image_size + c),
                    length,
                    origin,
                    result + (row * width * channels + c),
                    width,
                    left,
                    lines + lines[line],
                    lines[line + 1] - lines[line],
                    channels,
                    channels - c,
                    weight + c,
                    bias + c if given(bias) else bias,
                    floor,
                )

    return run


def weight_gradient(taps: int, stride: int) -> Callable[..., None]:
    correlate_strip = strip_of_weight_gradient(taps, stride)

    def run(
        start: int,
        stop: int,
        scratch: Floats,
        parts: int,
        strips: int,
        size: int,
        sums: Floats,
        lines: Ints,
        height: int,
        width: int,
        across: int,
        channels: int,
        image_size: int,
        length: int,
        before: int,
        x: Floats,
        dz: Floats,
    ) -> None:
        """Give each part's share of the gradient, which has `size` floats."""
        for part in range(start, stop):
            first, last = rows_of(part, parts, strips)
            fill(sums + part * size, 0.0, size)
            for item in range(first, last):
                row, left = item // across, item % across * STRIP
                image, line = divmod(row, height)
                newest = x + (image * image_size + lines[lines[line + 1] - 2])
                for c in range(0, channels, DEPTH):
                    _look_ahead(newest, left * stride, STRIP * stride, channels, c)
                    _look_ahead(dz + row * width * channels, left, STRIP, channels, c)
                    correlate_strip(
                        x + (image * image_size + c),
                        length,
                        left * stride - before,
                        dz + (row * width * channels + c),
                        width,
                        left,
                        lines + lines[line],
                        lines[line + 1] - lines[line],
                        channels,
                        channels - c,
                        sums + (part * size + c),
                    )

    return run
