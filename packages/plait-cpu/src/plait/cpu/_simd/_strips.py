"""The register tiles of a depthwise convolution: `DEPTH` channels of a strip of pixels in a line.

The window's width and stride are compiled in, so that a pixel is loaded once for all the taps that
meet it. A pixel outside its line is read as zeros and never written, so nothing is padded.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from .._registers import STRIP, registers
from ._internals import cgutils
from ._language import I64, LANES, VECTOR, Builder, Floats, Ints, broadcast, instruction
from ._memory import Mover, advance, first_lanes, given, whole_or_masked
from ._vectors import at_least, fma

DEPTH = registers().panel // 2
"""The channels that are done together. The strip then takes half of the registers."""

_VECTORS = DEPTH // LANES
_SPARE = ir.ArrayType(VECTOR, _VECTORS)

Pixel = list[Any]  # Its vectors.
Link = tuple[int, int, int]  # A pixel read, a pixel of the strip, and the tap that joins them.


def _links(taps: int, stride: int, *, backward: bool) -> list[Link]:
    pairs = list(itertools.product(range(STRIP), range(taps)))
    if backward:
        return sorted(((p - tap) // stride, p, tap) for p, tap in pairs if (p - tap) % stride == 0)
    return sorted((p * stride + tap, p, tap) for p, tap in pairs)


class _Channels:
    """Emits the moves of one pixel's channels, all or only the first `count`."""

    def __init__(self, builder: Builder, count: Any | None) -> None:
        self.builder, self.movers = builder, {}
        for first in range(0, DEPTH, LANES):
            mask = count and first_lanes(builder, builder.sub(count, I64(first)))
            self.movers[first] = Mover(builder, mask)
        spare = cgutils.global_constant(builder, "zeros", _SPARE(None))
        self.zeros = builder.bitcast(spare, ir.FloatType().as_pointer())

    def read(self, source: Any) -> Pixel:
        return [each.read(advance(self.builder, source, at)) for at, each in self.movers.items()]

    def write(self, destination: Any, pixel: Pixel) -> None:
        for (at, each), value in zip(self.movers.items(), pixel, strict=True):
            each.write(advance(self.builder, destination, at), value)

    def fma(self, a: Pixel, b: Pixel, c: Pixel) -> Pixel:
        return list(map(functools.partial(fma, self.builder), a, b, c))


def _whole_or_masked(builder: Builder, count: Any) -> Iterator[_Channels]:
    for last in whole_or_masked(builder, builder.sub(count, I64(DEPTH - LANES))):
        yield _Channels(builder, None if last.mask is None else count)


class _Line(NamedTuple):
    """The address of a line of `length` pixels, and the pixel from which a strip counts."""

    start: Any
    length: Any
    origin: Any
    channels: Any

    def place(self, builder: Builder, pixel: int, outside: Any) -> Any:
        inside = builder.icmp_unsigned("<", builder.add(self.origin, I64(pixel)), self.length)
        first = advance(builder, self.start, builder.mul(self.origin, self.channels))
        pointer = advance(builder, first, builder.mul(self.channels, I64(pixel)))
        return builder.select(inside, pointer, builder.bitcast(outside, pointer.type))

    def reader(self, moves: _Channels) -> Callable[[int], Pixel]:
        """Give a function that loads a pixel when it is first asked for, to spare registers."""
        return functools.cache(lambda at: moves.read(self.place(moves.builder, at, moves.zeros)))


def _each_line(
    builder: Builder, first: _Line, neighbours: Any, words: Any, weight: Any, taps: int
) -> Iterator[tuple[_Line, list[Any]]]:
    """Emit the loop over the lines that are read. Give one, and the addresses of its taps."""
    with cgutils.for_range_slice(builder, I64(0), words, I64(2)) as (at, _):
        pair = advance(builder, neighbours, at)
        offset, tap = builder.load(pair), builder.load(advance(builder, pair, 1))
        places = [advance(builder, weight, builder.mul(tap, first.channels))]
        while len(places) < taps:
            places.append(advance(builder, places[-1], first.channels))
        yield first._replace(start=advance(builder, first.start, offset)), places


def strip(taps: int, stride: int, *, backward: bool) -> Callable[..., Any]:
    """Make the instruction that writes a strip of a convolution, or of its input's cotangent.

    `neighbours` has `words` words: the offset of each line to read, and the number of its first
    tap. `count` channels remain.
    """

    @instruction
    def convolve_strip(
        builder: Builder,
        source: Floats,
        source_length: int,
        source_origin: int,
        result: Floats,
        result_length: int,
        result_origin: int,
        neighbours: Ints,
        words: int,
        channels: int,
        count: int,
        weight: Floats,
        bias: Floats,
        floor: float,
    ) -> None:
        first = _Line(source, source_length, source_origin, channels)
        written = _Line(result, result_length, result_origin, channels)
        waste, floors = cgutils.alloca_once(builder, _SPARE), broadcast(builder, floor)
        for moves in _whole_or_masked(builder, count):
            shift = moves.read(builder.select(given(builder, bias), bias, moves.zeros))
            slots = [[cgutils.alloca_once_value(builder, x) for x in shift] for _ in range(STRIP)]
            for line, places in _each_line(builder, first, neighbours, words, weight, taps):
                read, weights = line.reader(moves), list(map(moves.read, places))
                sums = [list(map(builder.load, own)) for own in slots]
                for at, pixel, tap in _links(taps, stride, backward=backward):
                    sums[pixel] = moves.fma(read(at), weights[tap], sums[pixel])
                for slot, x in zip(itertools.chain(*slots), itertools.chain(*sums), strict=True):
                    builder.store(x, slot)
            for pixel, own in enumerate(slots):
                values = [at_least(builder, builder.load(slot), floors) for slot in own]
                moves.write(written.place(builder, pixel, waste), values)

    return convolve_strip


def strip_of_weight_gradient(taps: int, stride: int) -> Callable[..., Any]:
    """Make the instruction that adds a strip's share to the cotangent of the weight."""

    @instruction
    def correlate_strip(
        builder: Builder,
        x: Floats,
        x_length: int,
        x_origin: int,
        dz: Floats,
        dz_length: int,
        dz_origin: int,
        neighbours: Ints,
        words: int,
        channels: int,
        count: int,
        dweight: Floats,
    ) -> None:
        first = _Line(x, x_length, x_origin, channels)
        own = _Line(dz, dz_length, dz_origin, channels)
        for moves in _whole_or_masked(builder, count):
            cotangents = list(map(own.reader(moves), range(STRIP)))
            for line, places in _each_line(builder, first, neighbours, words, dweight, taps):
                read, sums = line.reader(moves), [[VECTOR(None)] * _VECTORS] * taps
                for at, pixel, tap in _links(taps, stride, backward=False):
                    sums[tap] = moves.fma(read(at), cotangents[pixel], sums[tap])
                for place, summed in zip(places, sums, strict=True):
                    moves.write(place, list(map(builder.fadd, moves.read(place), summed)))

    return correlate_strip
