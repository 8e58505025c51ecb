"""A package from outside extends plait by being installed."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "plait-example-plugin"

PROGRAM = """
from scipy.special import struve
from plait import ad
print(f"{ad.grad(lambda x: struve(0, x))(1.0):.6f}")
"""


def test_the_example_adds_a_rule_a_layer_and_an_optimiser(wheels, new_environment):
    environment = new_environment()
    needed = [path for name, path in wheels.items() if name not in ("train", "cpu", "gpu")]
    environment.install(*needed, "scipy", "pytest")
    assert "struve has no derivative rule" in environment.execute(PROGRAM, succeeds=False)
    environment.install(*needed, EXAMPLE)
    assert environment.execute(PROGRAM).strip() == "0.438162"  # 2 / pi - H1(1)
    shutil.copytree(EXAMPLE / "tests", environment.folder / "tests")
    environment.run(environment.python, "-m", "pytest", "tests")


@pytest.mark.parametrize(
    ("group", "program"),
    [
        ("rules", "from plait import ad; ad.grad(lambda x: x * x)(1.0)"),
        ("backends", "from plait import ad; ad.grad(abs, backend='faulty')(1.0)"),
        ("kernels", "from plait import nn; import numpy as np; nn.Dense(1, 1)(np.ones(1, 'f'))"),
    ],
)
def test_a_plugin_that_fails_to_load_is_named(group, program, wheels, new_environment):
    environment = new_environment()
    environment.install(
        *(wheels[n] for n in ("functors", "devices", "rules", "ad", "tracker", "nn"))
    )
    (environment.folder / "faulty.py").write_text("import a_missing_library")
    (info := environment.folder / "faulty-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: faulty\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[plait.{group}]\nfaulty = faulty\n")
    message = environment.execute(program, succeeds=False).splitlines()[-1]
    assert "plug-in 'faulty'" in message
    assert "a_missing_library" in message
