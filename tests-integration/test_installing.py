"""Each package does real work with only what it declares, outside the checkout."""

import os
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = [path.name.removeprefix("plait-") for path in ROOT.glob("packages/plait-*")]

GRADIENT = """
import numpy as np
from plait import ad

def f(x):
    y = x * x
    y[0] = 7.0
    return y.sum()

assert np.allclose(ad.grad(f{})(np.array([1.0, 2.0])), [0, 4])
"""

TRAINING = """
import numpy as np
from plait import ad, nn, optimisers

x = np.random.default_rng(0).normal(size=(64, 6, 6, 1)).astype(np.float32)
y = (x.mean(axis=(1, 2, 3)) > 0).astype(int)
model = nn.Chain(nn.Conv((3, 3), 1, 4, rng=0), nn.BatchNorm(4), nn.flatten, nn.Dense(64, 2, rng=0))
state = optimisers.setup(optimisers.Adam(0.02), model)
for _ in range(60):
    grads = ad.grad(lambda m: nn.losses.logit_cross_entropy(m(x), y))(model)
    optimisers.step(state, model, grads)
assert np.mean(model(x).argmax(axis=1) == y) > 0.9
"""

JOBS = {
    "functors": "from plait.functors import fmap; assert fmap(abs, {'a': [-1]}) == {'a': [1]}",
    "devices": """
import numpy as np
from plait import devices
assert devices.f32([np.ones(2)])[0].dtype == np.float32
try:
    devices.gpu(np.ones(2))
except devices.DeviceError as error:
    assert "plait-gpu" in str(error)
else:
    raise AssertionError
""",
    "rules": """
import numpy as np
from plait import rules
rules.check_rrule(np.linalg.solve, np.eye(2) + 0.1, np.ones(2))
""",
    "ad": GRADIENT.format(", backend=ad.FiniteDiff()")
    + """
try:
    ad.grad(f)(np.ones(2))
except ImportError as error:
    assert "plait-tracker" in str(error)
else:
    raise AssertionError
""",
    "tracker": GRADIENT.format(""),
    "cached": GRADIENT.format("")
    + """
from plait.cached import Cached, Declined
try:
    ad.grad(f, backend=Cached(native=True))(np.ones(2))
except (Declined, ImportError) as error:
    assert "plait-cached[native]" in str(error)
else:
    raise AssertionError
""",
    "nn": """
import numpy as np
from plait import nn
model = nn.Chain(nn.Embedding(5, 8, rng=0), nn.TransformerBlock(8, 2, 16, rng=0), nn.softmax)
assert np.allclose(model(np.array([[1, 2, 3]])).sum(axis=-1), 1)
""",
    "optimisers": """
import numpy as np
from plait import optimisers
x = np.ones(2)
state = optimisers.setup(optimisers.Adam(0.1), x)
for _ in range(200):
    optimisers.step(state, x, 2 * (x - 3))
assert np.allclose(x, 3, atol=0.01)
""",
    "train": """
import numpy as np
from plait import ad, nn, optimisers, train
x = np.linspace(0, 1, 8)[:, None]
model, other = (nn.Dense(1, 1, dtype=float, rng=seed) for seed in range(2))
loss = lambda model, x, y: nn.losses.mse(model(x), y)
data, rule = train.DataLoader((x, 2 * x), 4), optimisers.Descent(0.4)
train.fit(loss, model, data, rule, epochs=60, backend=ad.FiniteDiff())
train.save("model.safetensors", model)
train.load("model.safetensors", other)
assert np.allclose(other.weight, 2, atol=0.01)
""",
    "jit": """
import ctypes
from plait import jit
code = jit.load_module("define i32 @seven() { ret i32 7 }")
assert ctypes.CFUNCTYPE(ctypes.c_int32)(code.address("seven"))() == 7
assert jit.team_board()[0]
""",
    "compiler": """
import pathlib
import runpy
import numpy as np
from plait import ad, compiler
pathlib.Path("model.py").write_text("def f(x): return x @ x")
f, args = runpy.run_path("model.py")["f"], (np.array([1.0, 2.0]),)
program = compiler.build_program(f, args, {}, (0,))
launcher = compiler.Launcher(program, lambda _, leaves: leaves, ad.vjp)
value, (gradient,) = launcher.run(args, *launcher.fetch(f, args, {}))
assert value == 5 and gradient.tolist() == [2, 4]
""",
    "cpu": """
import numpy as np
from plait import devices
add = devices.kernel("add")(lambda x, y: None)
x = np.linspace(-2, 2, 100_000, dtype=np.float32)
assert np.array_equal(add(x, x), 2 * x)
""",
    "gpu": """
import numpy as np
from plait import devices
try:
    devices.gpu(np.ones(2))
except devices.DeviceError as error:
    assert "CuPy" in str(error) and "cuda12" in str(error)
else:
    raise AssertionError
""",
    "solvers tracker": """
from plait import ad
from plait.rules.scipy.optimize import brentq
assert abs(ad.grad(lambda a: brentq(lambda z: z * z - a, 0, 5))(4.0) - 0.25) < 1e-9
""",
    "nn optimisers cached": TRAINING,
    "nn optimisers tracker train cached gpu": TRAINING,
}


EXTRA_JOBS = {
    "cached[native]": "from plait.cached import Cached"
    + GRADIENT.format(", backend=Cached(native=True)"),
    "rules[scipy]": """
import numpy as np
from plait import rules
from plait.rules.scipy import special
rules.check_rrule(special.logsumexp, np.array([0.5, 2.0]))
""",
}


def with_siblings(names, extra=None):
    found = set(names)
    for name in names:
        project = tomllib.loads((ROOT / f"packages/plait-{name}/pyproject.toml").read_text())
        extras = project["project"].get("optional-dependencies", {})
        needs = " ".join([*project["project"]["dependencies"], *extras.get(extra, [])])
        found |= with_siblings(re.findall(r"plait-(\w+)", needs))
    return found


@pytest.mark.parametrize("names", JOBS)
def test_a_job_runs_with_only_the_packages_it_needs(names, wheels, new_environment):
    environment, needed = new_environment(), with_siblings(names.split())
    environment.install(*(wheels[name] for name in needed))
    installed = environment.installed()
    assert {name for name in installed if "plait" in name} == {f"plait-{name}" for name in needed}
    assert ("numba" in installed) == (names == "cpu")
    environment.execute(JOBS[names])


@pytest.mark.parametrize("requirement", EXTRA_JOBS)
def test_an_extra_brings_all_that_its_job_needs(requirement, wheels, new_environment):
    name, _, extra = requirement.partition("[")
    environment, siblings = new_environment(), with_siblings([name], extra[:-1]) - {name}
    environment.install(f"{wheels[name]}[{extra}", *(wheels[sibling] for sibling in siblings))
    assert "numba" not in environment.installed()
    environment.execute(EXTRA_JOBS[requirement])


def test_solvers_are_refused_without_their_package(wheels, new_environment):
    environment = new_environment()
    environment.install("scipy", *(wheels[name] for name in with_siblings(["cached", "tracker"])))
    environment.execute("""
from plait import ad, rules
from plait.rules.scipy import optimize
from scipy.optimize import newton
for backend in ("cached", "tracker"):
    for solve in (newton, optimize.newton):
        try:
            ad.grad(lambda a: solve(lambda z: z**3 - a, 2.0, lambda z: 12), backend=backend)(8.0)
        except rules.NoRuleError as error:
            assert "plait-solvers" in str(error)
        else:
            raise AssertionError
""")


def test_the_demo_runs_when_installed_from_a_git_url(clone, new_environment):
    environment, url = new_environment(), f"git+{clone.as_uri()}#subdirectory=packages"
    environment.install(f"{url}/plait-train", f"{url}/plait-tracker", "scikit-learn")
    shutil.copytree(ROOT / "tools/demo", environment.folder / "demo")
    output = environment.run(environment.python, "-m", "demo", "--backend", "tracker")
    assert float(re.search(r"Test accuracy: (\S+)", output)[1]) >= 0.97


def install_lines():
    patterns = ("README.md", "docs/**/*.md", "docs/examples/*.py", "packages/*/README.md")
    texts = [path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern)]
    lines = re.findall(r"(?:uv )?pip install [^`\n]*", "\n".join(texts))
    return sorted({re.sub(r" +# .*", "", line) for line in lines})


def installs_plait(line):
    return re.search(r"packages/|git\+file|install \"?\.", line)


@pytest.mark.parametrize("line", [*filter(installs_plait, install_lines())])
def test_a_line_that_installs_plait_works_as_written(line, clone, new_environment):
    assert not re.search(r"[ \"']plait(?!\S+ @ git)", line), "This would look for plait on PyPI."
    environment = new_environment("--seed")
    environment.run("bash", "-c", line, cwd=clone)
    names = re.findall(r"packages/plait-(\w+)", line) or PACKAGES
    environment.execute("\n".join(f"import plait.{name}" for name in names))


def test_the_whole_runs_the_first_example_however_it_is_given(wheels, new_environment):
    environment = new_environment()
    environment.install(wheels["plait"])
    assert {name for name in environment.installed() if "plait" in name} == {"plait"}
    example = (ROOT / "README.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    printed = example.rpartition("  # ")[2].strip()
    assert environment.execute(example).strip() == printed
    assert environment.run(environment.python, "-c", example).strip() == printed
    if os.name == "posix":
        assert printed in environment.paste(example.rpartition("  # ")[0])
    for job in (JOBS["cpu"], JOBS["solvers tracker"], EXTRA_JOBS["cached[native]"]):
        environment.execute(job)


def test_the_whole_declares_what_its_packages_do():
    def project(folder):
        return tomllib.loads((folder / "pyproject.toml").read_text())["project"]

    whole, needs, extras, points = project(ROOT), set(), {}, {}
    for package in (project(ROOT / f"packages/plait-{name}") for name in PACKAGES):
        assert package["version"] == whole["version"]
        optional = package.get("optional-dependencies", {})
        for need in [*package["dependencies"], *[x for xs in optional.values() for x in xs]]:
            assert "plait" not in need or need.endswith(f"=={whole['version']}")
        needs |= {need for need in package["dependencies"] if "plait" not in need}
        extras |= optional
        for group, entries in package.get("entry-points", {}).items():
            points.setdefault(group, {}).update(entries)
    del extras["native"]  # The whole always has this, and the next two.
    needs |= {*extras.pop("scipy"), *extras.pop("bfloat16")}
    assert (needs, extras) == (set(whole["dependencies"]), whole["optional-dependencies"])
    assert points == whole["entry-points"]


@pytest.mark.parametrize("line", [line for line in install_lines() if not installs_plait(line)])
def test_any_other_install_line_resolves_on_the_index(line, new_environment):
    assert "plait" not in line, "This would look for plait on PyPI."
    requirements = shlex.split(line.partition(" install ")[2], comments=True)
    new_environment().install("--dry-run", *requirements)
