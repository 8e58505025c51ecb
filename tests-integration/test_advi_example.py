"""The variational inference example recovers a posterior that is known in closed form."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from plait import ad, functors
from plait.cached import cache_info

advi = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/advi.py")))
MODEL = advi.Regression.simulated(np.random.default_rng(0))
MEAN, PRECISION = MODEL.posterior()
COVARIANCE = np.linalg.inv(PRECISION)

engines = pytest.mark.parametrize("backend", ["tracker", "cached"])


@engines
@pytest.mark.parametrize(
    ("family", "best"),
    [(advi.FullRank, COVARIANCE), (advi.MeanField, np.diag(1 / np.diag(PRECISION)))],
    ids=["full rank", "mean field"],
)
def test_recovers_the_best_gaussian_of_its_family(backend, family, best):
    q = advi.fit(family, MODEL, backend, np.random.default_rng(1))
    deviation = np.sqrt(np.diag(best))
    assert np.abs((q.mean - MEAN) / deviation).max() < 0.15
    assert np.abs((q.factor @ q.factor.T - best) / np.outer(deviation, deviation)).max() < 0.1


@engines
def test_the_estimator_has_no_noise_at_the_posterior(backend):
    factor = np.linalg.cholesky(COVARIANCE)
    exact = advi.FullRank(MEAN, np.log(np.diag(factor)), factor / np.diag(factor)[:, None])
    objective = advi.negative_elbo(MODEL, np.arange(200), np.random.default_rng(2))
    for leaf in functors.fleaves(ad.grad(objective, backend=backend)(exact)):
        np.testing.assert_allclose(leaf, 0, atol=1e-10)


def test_nothing_is_built_after_the_first_step():
    steps = advi.iterates(advi.FullRank.standard(3), MODEL, "cached", np.random.default_rng(3), 50)
    assert len({cache_info().builds for _ in steps}) == 1
