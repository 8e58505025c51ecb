"""The SEIR example recovers the parameters of its simulation, and draws its plot."""

import runpy
import sys
from pathlib import Path

import numpy as np
from scipy import integrate, optimize

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "seir.py"


def test_estimates_and_standard_errors_match_fishers_information(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "argv", ["seir.py", f"--plot={tmp_path / 'fit.png'}"])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    truth, estimates, errors = (np.array([float(row[at]) for row in rows]) for at in (-6, -4, -1))
    assert (abs(estimates - truth) < 3 * errors).all()
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

    def tightly(*args, **options):  # At the example's tolerance, differences are 5% off.
        return integrate.solve_ivp(*args, **options | {"rtol": 1e-11})

    def cases(parameters):
        return example["daily_cases"](np.log(parameters))

    example["daily_cases"].__globals__["solve_ivp"] = tightly
    slopes = optimize.approx_fprime(estimates, cases, 1e-5 * estimates)
    information = slopes.T @ (slopes / cases(estimates)[:, None])
    np.testing.assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), rtol=0.02)
