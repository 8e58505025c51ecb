"""Short-time transforms, with all their segments gathered at once.

SciPy's own code can be followed too, but takes a hundred times as long: it has a loop over the
segments, or a view of every window that there could be, whose cotangent is that large.
"""

from typing import Any

import numpy as np
from scipy import signal

from ..._define import composite, without_rule
from ..._internals.signal import segment_transform
from ..._types import Array, Function
from ..fft._transforms import STAND_INS

_PADDINGS: dict[str, dict[str, Any]] = {
    "zeros": {"mode": "constant"},
    "edge": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}
_stft_detrend = without_rule(signal.ShortTimeFFT.stft_detrend)


def _segments(x: Array, count: int, hop: int, length: int) -> Array:
    return np.take(x, hop * np.arange(count)[:, None] + np.arange(length), axis=-1)


@composite(signal.ShortTimeFFT.stft_detrend)
def stft_detrend(
    self: Any,
    x: Array,
    detr: Any,
    p0: int | None = None,
    p1: int | None = None,
    *,
    k_offset: int = 0,
    padding: str = "zeros",
    axis: int = -1,
) -> Array:
    """SciPy is given the segments as a batch of signals that have one segment each."""
    # A function of the user's may expect one segment, and SciPy has the errors for the rest.
    if callable(detr) or padding not in _PADDINGS or x.shape[axis] < self.m_num:
        return _stft_detrend(self, x, detr, p0, p1, k_offset=k_offset, padding=padding, axis=axis)
    first, last = self.p_range(x.shape[axis], p0, p1)
    start = first * self.hop - self.m_num_mid + k_offset
    stop = start + (last - first) * self.hop + self.m_num
    margins = [(0, 0)] * (x.ndim - 1) + [(max(-start, 0), max(stop - x.shape[axis], 0))]
    covered = np.pad(
        np.moveaxis(x, axis, -1)[..., max(start, 0) : stop], margins, **_PADDINGS[padding]
    )
    segments = _segments(covered, last - first, self.hop, self.m_num)
    batch = np.reshape(segments, (-1, self.m_num))
    spectra = _stft_detrend(self, batch, detr, 0, 1, k_offset=self.m_num_mid)
    return np.moveaxis(np.reshape(spectra, (*segments.shape[:-1], -1)), -1, axis % x.ndim)


def _transformed_segments(
    x: Array, win: Array, detrend_func: Function, nperseg: int, noverlap: int, nfft: int, sides: str
) -> Array:
    hop = nperseg - noverlap
    tapered = win * detrend_func(_segments(x, (x.shape[-1] - noverlap) // hop, hop, nperseg))
    if sides == "twosided":
        return STAND_INS["fft"](tapered, nfft)
    return STAND_INS["rfft"](np.real(tapered), nfft)


if (_found := segment_transform()) is not None:
    composite(_found)(_transformed_segments)
