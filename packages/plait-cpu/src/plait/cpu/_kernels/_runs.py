"""Runs of outputs along one axis of a convolution, all of which meet the same taps.

A product needs every row to have the same depth. Padding makes that so, at the cost of a copy of
the image. Cutting an axis into its borders and its interior makes it so for each part.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ._windows import Slide


class Run(NamedTuple):
    """Output ``i`` of the run meets its tap ``j`` at ``first + i * per_output + j * per_tap``."""

    outputs: range
    taps: range
    first: int
    per_output: int
    per_tap: int

    def margins(self, size: int) -> tuple[int, int]:
        """Give how far it reads before and after an axis of this size."""
        across = (len(self.taps) - 1) * self.per_tap
        low = self.first + min(0, across)
        high = self.first + (len(self.outputs) - 1) * self.per_output + max(0, across)
        return max(0, -low), max(0, high + 1 - size)

    def shifted(self, distance: int) -> "Run":
        return self._replace(first=self.first + distance)

    def within(self, size: int) -> list["Run"]:
        """Cut it into runs that keep only the taps inside an axis, without any that have none."""
        starts = self.first + self.per_output * np.arange(len(self.outputs))
        if self.per_tap < 0:
            starts = size - 1 - starts  # Seen from the other end, the taps go forwards.
        gap = abs(self.per_tap)
        limits = np.clip(-(np.stack([starts, starts - size], axis=1) // gap), 0, len(self.taps))
        changes = np.flatnonzero(np.diff(limits, axis=0).any(axis=1)) + 1
        parts = []
        for start, stop in itertools.pairwise([0, *changes.tolist(), len(self.outputs)]):
            low, high = limits[start].tolist()
            if low < high:
                first = self.first + start * self.per_output + low * self.per_tap
                outputs, taps = self.outputs[start:stop], self.taps[low:high]
                parts.append(self._replace(outputs=outputs, taps=taps, first=first))
        return parts


def forward_run(slide: Slide) -> Run:
    """The places of the window, which read the input."""
    return Run(range(slide.places), range(slide.taps), -slide.before, slide.stride, slide.dilation)


def backward_runs(slide: Slide) -> list[Run]:
    """The inputs that are a stride apart meet the same taps, and read the output's cotangent."""
    common = math.gcd(slide.stride, slide.dilation)
    runs = []
    for first in range(min(slide.stride, slide.size)):
        for tap in range(slide.taps):
            place, skipped = divmod(first + slide.before - tap * slide.dilation, slide.stride)
            if not skipped:
                inputs = range(first, slide.size, slide.stride)
                taps = range(tap, slide.taps, slide.stride // common)
                runs.append(Run(inputs, taps, place, 1, -(slide.dilation // common)))
                break
    return runs
