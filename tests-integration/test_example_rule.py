"""A package from outside adds a rule by being installed."""

from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "plait-example-rule"

PROGRAM = """
from scipy.special import struve
from plait import ad
print(f"{ad.grad(lambda x: struve(0, x))(1.0):.6f}")
"""


def test_installing_the_example_gives_struve_a_gradient(wheels, new_environment):
    environment = new_environment()
    needed = [wheels[name] for name in ("functors", "devices", "rules", "ad", "tracker")]
    environment.install(*needed, "scipy", "pytest", "hypothesis")
    assert "struve has no derivative rule" in environment.execute(PROGRAM, succeeds=False)
    environment.install(*needed, EXAMPLE)
    assert environment.execute(PROGRAM).strip() == "0.438162"  # 2 / pi - H1(1)
    environment.run(environment.python, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLE / "tests")
