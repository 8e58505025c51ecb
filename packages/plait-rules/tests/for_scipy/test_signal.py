"""scipy.signal: the rules against SciPy's values and differences, and the code built on them."""

import itertools

import numpy as np
import pytest
import scipy.signal as sig

from plait import ad
from plait.cached import Cached
from plait.rules import NoRuleError
from plait.rules.scipy import signal

from ..cases import R, case, table
from ..checks import ENGINE

RNG = np.random.default_rng(0)
GENERAL = Cached(native=False)
MODES = ("full", "same", "valid")


def draw(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


def like(x):
    return draw(*np.shape(x)) if np.iscomplexobj(x) else RNG.normal(size=np.shape(x))


def joined(result):
    return np.concatenate([*map(np.ravel, result)]) if isinstance(result, tuple) else result


def assert_slopes(f, args, *, reference=None, engine=ENGINE):
    """Compare the value, and the slope along a random direction in each argument."""
    reference = reference or f
    y, pullback = ad.vjp(lambda *args: joined(f(*args)), *args, backend=engine)
    expected = joined(reference(*args))
    assert np.shape(y) == np.shape(expected)
    np.testing.assert_allclose(y, expected, rtol=1e-10, atol=1e-12)
    dy = like(y)
    for at, dx in enumerate(pullback(dy)):
        step = 1e-6 * like(args[at])
        up, down = (
            joined(reference(*args[:at], args[at] + s, *args[at + 1 :])) for s in (step, -step)
        )
        assert np.shape(dx) == np.shape(args[at])
        slope = pytest.approx(np.vdot(dy, up - down).real / 2, rel=1e-5, abs=1e-13)
        assert np.vdot(dx, step).real == slope


def assert_rule(name, call, *args):
    ours, theirs = (getattr(module, name) for module in (signal, sig))
    assert_slopes(lambda *a: call(ours, *a), args, reference=lambda *a: call(theirs, *a))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_convolutions(name, mode):
    shapes = [((), ()), ((7,), (4,)), ((3,), (6,)), ((5, 4), (2, 3)), ((2, 1, 2), (3, 4, 2))]
    for (first, second), method in itertools.product(shapes, ("direct", "fft")):
        assert_rule(name, lambda f, a, b, m=method: f(a, b, mode, m), draw(*first), draw(*second))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["fftconvolve", "oaconvolve"])
def test_convolutions_along_some_axes(name, mode):
    for first, second, axes in [
        ((40,), (4,), None),
        ((3, 6), (1, 2), -1),
        ((1, 6), (3, 2), [1]),
        ((1, 6), (4, 2), None),
        ((3, 2, 4), (4, 2, 5), (2, 0)),
    ]:
        assert_rule(name, lambda f, a, b, s=axes: f(a, b, mode, s), draw(*first), draw(*second))


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_convolutions_of_images(name, boundary):
    for shape, mode in itertools.product([(2, 3), (3, 4), (6, 11)], MODES):
        arguments = draw(3, 4), draw(*shape), draw()
        assert_rule(name, lambda f, a, b, c, m=mode: f(a, b, m, boundary, c), *arguments)


def test_an_unknown_boundary_is_refused():
    with pytest.raises(NoRuleError, match="boundary='reflect'"):
        ENGINE.vjp(lambda x: signal.convolve2d(x, x, boundary="reflect"), np.eye(2))


@pytest.mark.parametrize(("zeros", "poles"), [(1, 1), (3, 1), (1, 3), (2, 4), (4, 2), (3, 3)])
def test_lfilter(zeros, poles):
    b, a, order = draw(zeros), draw(poles) + 3 * np.eye(poles)[0], max(zeros, poles) - 1
    assert_rule("lfilter", lambda f, *args: f(*args), b, a, draw(2, 7))
    assert_rule("lfilter", lambda f, *args: f(*args), b.real, a.real, draw(2))
    for x, zi in [(draw(6, 2), draw(order, 1)), (draw(2), draw(order))] if order else []:
        assert_rule("lfilter", lambda f, b, a, x, zi: f(b, a, x, 0, zi), b, a, x, zi)


def test_lfilter_takes_numbers_and_lists():
    assert_rule("lfilter", lambda f, b, a: f(b, a, np.arange(4)), 0.5, 2.0)
    assert_rule("lfilter", lambda f, p: f([p], [1, p - 1], [1, 2, 3], zi=[p]), 0.3)


def test_sosfilt():
    def sections(p):
        return np.where(np.arange(6) == 3, 1, p / 3)

    assert_rule("sosfilt", lambda f, p, x: f(sections(p), x), draw(3, 6), draw(2, 7))
    assert_rule("sosfilt", lambda f, p, x: f(sections(p), x), draw(6).real, draw(7))
    arguments = draw(2, 6), draw(5, 3), draw(2, 2, 3)
    assert_rule("sosfilt", lambda f, p, x, zi: f(sections(p), x, 0, zi), *arguments)


@pytest.mark.parametrize(
    "mode",
    [
        "constant",
        "wrap",
        "edge",
        "smooth",
        "symmetric",
        "reflect",
        "antisymmetric",
        "antireflect",
        "line",
    ],
)
def test_upfirdn(mode):
    for taps, up, down in [(1, 1, 1), (4, 3, 2), (5, 2, 4), (2, 5, 1), (14, 1, 2), (2, 2, 7)]:
        arguments = draw(taps), draw(5, 2), 0.5
        assert_rule("upfirdn", lambda f, h, x, c: f(h, x, up, down, 0, mode, c), *arguments)  # noqa: B023
        assert_rule("upfirdn", lambda f, h, x: f(h, x, up, down, mode=mode), draw(taps), draw(4))  # noqa: B023


def _sosfilt(p, x, zi):
    return signal.sosfilt(np.where(np.arange(6) == 3, 1, p / 3), x, zi=zi)


test_to_second_order = table(
    case(
        signal.lfilter,
        R(2),
        R(2, then=lambda a: a + np.array([3, 0])),
        R(3),
        0,
        R(1),
        dtypes=["float32"],
    ),
    case(_sosfilt, R(2, 6), R(3), R(2, 2), dtypes=["float64"]),
    case(signal.upfirdn, R(3), R(3), 2, 3, dtypes=["float32"]),
    case(signal.fftconvolve, R(3), R(2), "same", dtypes=["float32"]),
    case(signal.correlate2d, R(2, 2), R(1, 2), "same", "symm", dtypes=["float32"]),
)


WAVE, TIMES = np.cos(np.arange(40) ** 1.5), np.linspace(0, 2, 8)
B, A = sig.butter(2, 0.3)
SLIDING = sig.ShortTimeFFT(sig.windows.hann(16), hop=8, fs=10)

IN_THE_SIGNAL = {
    "filtfilt": lambda x: sig.filtfilt(B, A, x),
    "resample": lambda x: (sig.resample(x, 25), sig.resample_poly(x, 3, 2, padtype="line")),
    "decimate": lambda x: sig.decimate(x, 2, n=4),
    "welch": lambda x: (sig.welch(x, nperseg=20)[1], sig.periodogram(x)[1]),
    "csd": lambda x: (sig.csd(x, WAVE, nperseg=20)[1], sig.coherence(x, WAVE**2, nperseg=20)[1]),
    "stft": lambda x: sig.istft(sig.stft(x, nperseg=16)[2] ** 2)[1],
    "spectrogram": lambda x: (sig.spectrogram(x, nperseg=16)[2], SLIDING.stft(x)),
    "hilbert": lambda x: sig.hilbert(sig.detrend(x)),
    "savgol_filter": lambda x: sig.savgol_filter(x, 7, 2),
}
IN_THE_DESIGN = {
    "butter": (lambda c: sig.filtfilt(*sig.butter(4, c[0]), WAVE), [0.3]),
    "cheby1": (
        lambda c: sig.sosfiltfilt(sig.cheby1(2, c[0], c[1:], "band", output="sos"), WAVE),
        [1, 0.2, 0.5],
    ),
    "firwin": (lambda c: sig.freqz(sig.firwin(9, c[0]), worN=8)[1], [0.3]),
    # At these values SciPy's code takes a short cut.
    "filtfilt with a[0] of 1": (lambda a: sig.filtfilt(B, a, WAVE), A),
    "lfiltic with a[0] of 1": (lambda a: sig.lfiltic(B, a, [1.0, 2.0], [3.0]), A),
    "lsim with no input": (lambda u: sig.lsim(([1], [1, 2.0]), u, TIMES)[1], np.zeros(8)),
    "step with a gain of 0": (lambda p: sig.step(([p[0], 1], [1, 2, p[1]]), T=TIMES)[1], [0, 3]),
    "bode with a gain of 0": (lambda p: sig.bode(([p[0], 1], [1, p[1]]), TIMES)[2], [0, 3]),
    "tf2zpk with a constant 0": (lambda p: sig.tf2zpk([0, 1, p[0]], [1, 2, 3])[0][:1], [1]),
}


def _gain(zeros, poles):
    return np.sum(np.abs(sig.freqz(*sig.zpk2tf(zeros, poles, 2.0), worN=4)[1]))


def _energy(pole):
    return np.sum(sig.lfilter(*sig.zpk2tf([], [pole, np.conj(pole)], 2.0), WAVE) ** 2)


AT_CONJUGATE_ROOTS = {
    "poles that move apart": lambda x: _gain([0.5], x[:2] + 1j * x[2:]),
    "zeros that move apart": lambda x: _gain(x[:2] + 1j * x[2:], [0.5]),
    "poles that move as a pair": lambda x: _energy(x[0] + 1j * x[2]),
}


@pytest.mark.parametrize("name", AT_CONJUGATE_ROOTS)
def test_coefficients_from_conjugate_roots(name):
    f, x = AT_CONJUGATE_ROOTS[name], np.array([0.3, 0.3, 0.5, -0.5])
    # SciPy compares only the imaginary parts, so each step must move those.
    steps = 1e-6 * np.random.default_rng(0).normal(size=(4, 4))
    expected = [(f(x + step) - f(x - step)) / 2 for step in steps]
    np.testing.assert_allclose(steps @ ad.grad(f, backend=GENERAL)(x), expected, rtol=1e-6)


@pytest.mark.parametrize("output", ["ba", "sos"])
def test_a_design_runs_once(output, capsys):
    def total(cutoff):
        print("run")
        return np.sum(sig.butter(4, cutoff, output=output))

    ad.grad(total, backend=GENERAL)(0.3)
    assert capsys.readouterr().out == "run\n"


@pytest.mark.parametrize("name", IN_THE_SIGNAL)
def test_cached_follows_scipys_code(name):
    assert_slopes(IN_THE_SIGNAL[name], [WAVE], engine=GENERAL)


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
@pytest.mark.parametrize("name", IN_THE_DESIGN)
def test_designs_and_systems(name):
    f, x = IN_THE_DESIGN[name]
    assert_slopes(f, [np.array(x, float)], engine=GENERAL)


@pytest.mark.parametrize("padding", ["zeros", "edge", "even", "odd"])
@pytest.mark.parametrize("mode", ["onesided", "centered"])
def test_segments_are_scipys(padding, mode):
    sliding = sig.ShortTimeFFT(np.arange(1.0, 6), hop=3, fs=2, fft_mode=mode, mfft=8)

    def f(x):
        return (
            sliding.stft(x, padding=padding, axis=0),
            sliding.stft_detrend(x.T, "linear", 1, 3, k_offset=-4, padding=padding),
            sliding.stft_detrend(x[:, 0], lambda s: s - s.mean(), 0, 2, padding=padding),
            sig.stft(x, nperseg=5, noverlap=2, detrend="linear", axis=0, padded=False)[2],
            sig.spectrogram(x.T, nperseg=4, nfft=7, return_onesided=mode == "onesided")[2],
        )

    assert_slopes(f, [WAVE[:26].reshape(13, 2)], engine=GENERAL)


def test_a_chirp_is_refused_where_it_changes_formula():
    def f(top):
        return sig.chirp(TIMES, 1.0, 2, top, "log", phi=30)

    assert_slopes(f, [3.0], engine=GENERAL)
    with pytest.raises(NoRuleError, match="where f0 equals f1"):
        GENERAL.vjp(f, 1.0)
