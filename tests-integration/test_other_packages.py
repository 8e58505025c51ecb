"""Other people's packages, differentiated as they stand."""

import numpy as np
import pandas as pd
import pvlib
import pytest
import statsmodels.api as sm
from filterpy import kalman
from filterpy.common import Q_discrete_white_noise
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from plait import ad
from plait.rules import NoRuleError

POINT = np.array([0.5, 0.3, 0.8])
RANDOM = np.random.default_rng(0)
DESIGN = sm.add_constant(RANDOM.normal(size=(20, 2)))
NOISE, COUNTS = RANDOM.normal(size=20), RANDOM.poisson(2, 20)

SITE = pvlib.location.Location(45, 5, altitude=0)
HOURS = pd.date_range("2024-06-01 07:00", periods=8, freq="h", tz="UTC")
SKY = SITE.get_clearsky(HOURS, model="simplified_solis")


def energy_of_a_roof(x):
    system = pvlib.pvsystem.PVSystem(
        surface_tilt=60 * x[0],
        surface_azimuth=400 * x[1],
        module_parameters={"pdc0": 240 * x[2], "gamma_pdc": -0.004},
        inverter_parameters={"pdc0": 300},
        temperature_model_parameters={"a": -3.47, "b": -0.0594, "deltaT": 3},
    )
    chain = pvlib.modelchain.ModelChain(
        system, SITE, aoi_model="physical", spectral_model="no_loss"
    )
    return chain.run_model(SKY).results.ac.sum()


def greatest_power_of_a_cell(x):
    light, heat = SKY.ghi * x[0], 25 + x[1]
    circuit = pvlib.pvsystem.calcparams_desoto(light, heat, 0.003, 1.6, 5.1, 8e-10, 380, x[2])
    return pvlib.pvsystem.singlediode(*circuit).p_mp.sum()


def _likelihood_of(tracker):
    total = 0.0
    for reading in NOISE[:4]:
        tracker.predict()
        tracker.update(np.array([reading]))
        total += tracker.log_likelihood
    return total


def kalman_filter(x):
    tracker = kalman.KalmanFilter(2, 1)
    tracker.F, tracker.H = np.array([[1, x[0]], [0, 1]]), np.array([[1.0, 0]])
    tracker.R *= x[1]
    tracker.Q = Q_discrete_white_noise(2, x[0], x[2])
    return _likelihood_of(tracker)


def unscented_filter(x):
    def swing(state, dt):
        return np.array([state[0] + dt * state[1], state[1] - x[0] * np.sin(state[0])])

    points = kalman.MerweScaledSigmaPoints(2, 0.5, 2.0, 1.0)
    tracker = kalman.UnscentedKalmanFilter(2, 1, 0.1, lambda state: state[:1], swing, points)
    tracker.R *= x[1]
    tracker.Q *= x[2]
    return _likelihood_of(tracker)


def sum_of_kernels(x):
    kernel = x[0] * kernels.Matern(x[1:], nu=1.5) + kernels.RationalQuadratic(x[0], x[1])
    points = DESIGN[:, 1:]
    return NOISE @ kernel(points) @ NOISE + kernel(points[:3], points[3:5]).sum()


@pytest.mark.parametrize(
    "f",
    [energy_of_a_roof, greatest_power_of_a_cell, kalman_filter, unscented_filter, sum_of_kernels],
)
@pytest.mark.filterwarnings("ignore:.*dayofyear is deprecated")
def test_a_gradient_matches_differences(f):
    value, gradient = ad.value_and_grad(f)(POINT)
    assert value == pytest.approx(f(POINT), rel=1e-12)
    expected = [(f(POINT + step) - f(POINT - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-7)


REGRESSIONS = {
    "OLS": sm.OLS(NOISE, DESIGN),
    "Logit": sm.Logit(pd.Series(NOISE > 0), pd.DataFrame(DESIGN)),
    "GLM": sm.GLM(COUNTS, DESIGN, sm.families.Poisson()),
    "NegativeBinomial": sm.NegativeBinomial(COUNTS, DESIGN[:, :2]),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_the_gradient_of_a_log_likelihood_is_the_models_own_score(name):
    model = REGRESSIONS[name]
    np.testing.assert_allclose(ad.grad(model.loglike)(POINT), model.score(POINT), rtol=1e-9)


def test_the_gradient_of_a_gaussian_process_is_its_own():
    kernel = 1.0 * kernels.RBF() + kernels.WhiteKernel()
    process = GaussianProcessRegressor(kernel, optimizer=None).fit(DESIGN[:, 1:], NOISE)
    _, expected = process.log_marginal_likelihood(POINT, eval_gradient=True)
    np.testing.assert_allclose(ad.grad(process.log_marginal_likelihood)(POINT), expected, 1e-9)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_compiled_filter_is_refused_by_name(has_run):
    """A filter that has run keeps views of the matrices, into which the parameters then go."""
    model = sm.tsa.SARIMAX(NOISE, order=(1, 0, 1))
    if has_run:
        model.loglike(POINT)
    with pytest.raises(NoRuleError, match=r"statespace\.d(Statespace|KalmanFilter)"):
        ad.grad(model.loglike)(POINT)
