"""The private parts of `scipy.signal`."""

from typing import Any

from .lookup import routine


def segment_transform() -> Any:
    """Give the function that cuts up and transforms a signal for `stft` and `spectrogram`.

    It is None if this SciPy has no such function. SciPy's code is then followed, more slowly.
    """
    parameters = ["x", "win", "detrend_func", "nperseg", "noverlap", "nfft", "sides"]
    return routine("scipy.signal._spectral_py", "_fft_helper", parameters)
