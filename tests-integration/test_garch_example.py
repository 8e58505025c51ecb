"""The GARCH example recovers the parameters of its simulation, and draws its plot."""

import runpy
import sys
from pathlib import Path

import numpy as np
from scipy import optimize

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "garch.py"


def test_estimates_and_standard_errors_match_a_fit_by_finite_differences(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["garch.py", "--days=1500", f"--plot={tmp_path / 'fit.png'}"])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    truth, estimates, errors = (np.array([float(row[at]) for row in rows]) for at in (2, 4, 7))
    assert (abs(estimates - truth) < 3 * errors).all()
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

    returns, _ = example["simulate"](truth, 1500, np.random.default_rng(0))

    def slope(point):
        return optimize.approx_fprime(point, example["negative_log_likelihood"], 1e-6, returns)

    covariance = np.linalg.inv(optimize.approx_fprime(estimates, slope, 1e-5))
    assert (abs(covariance @ slope(estimates)) < 0.05 * errors).all()
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=0.05)
