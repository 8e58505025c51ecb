"""The project's jobs. Run one with `python tools/run.py NAME`."""

import platform
import re
import tomllib
from pathlib import Path
from typing import Any

import nox

ROOT = Path(__file__).parent
PROJECTS = {
    path.parent.name: tomllib.loads(path.read_text())
    for path in sorted(ROOT.glob("packages/*/pyproject.toml"))
}
EVERYTHING = [name for name in PROJECTS if name != "plait-gpu"]
TESTING = ["pytest", "hypothesis"]
# What the manual's examples import.
MANUAL = ["scikit-learn", "matplotlib", "mpi4py", "mpich", "pandas", "ml-dtypes"]
OTHERS = ["filterpy", "pvlib", "statsmodels"]  # The tests differentiate their code as it stands.
TORCH = "torch==2.13.0"
READING_PYTHON = [  # The tests of what differs from one version of Python to the next.
    "plait-functors",
    "plait-rules/tests/interface",
    "plait-ad",
    "plait-tracker/tests/test_refusals.py",
    "plait-cached/tests/general",
    "plait-cached/tests/test_edited_source.py",
    "plait-cached/tests/test_long_chains.py",
    "plait-nn/tests/test_teachers.py",
    "plait-train/tests/test_same_run.py",
]

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"


def install(session: nox.Session, *requirements: str) -> None:
    """Install requirements. plait's packages, and the siblings they need, come from here."""
    siblings: dict[str, str] = {}
    others: list[str] = []
    pending = list(requirements)
    while pending:
        requirement = pending.pop()
        name, extras = re.findall(r"^([\w.-]+)(\[.*\])?", requirement)[0]
        if name not in PROJECTS:
            others.append(requirement)
        elif extras or name not in siblings:
            siblings[name] = extras
            project = PROJECTS[name]["project"]
            optional = project["optional-dependencies"][extras[1:-1]] if extras else []
            pending += [need for need in project["dependencies"] + optional if "plait" in need]
    paths = [f"--editable={ROOT / 'packages' / name}{extras}" for name, extras in siblings.items()]
    session.install(*paths, *others)


def pytest(session: nox.Session, *arguments: str, env: dict[str, str] | None = None) -> None:
    """Run tests on every core. BLAS gets one thread, since idle ones spin."""
    session.install("pytest-xdist")
    compiled = str(session.cache_dir)  # So that the tests leave the user's own caches alone.
    variables = {"PLAIT_CACHE_DIR": compiled, "NUMBA_CACHE_DIR": compiled, **(env or {})}
    variables["OPENBLAS_NUM_THREADS"] = "1"
    session.run("pytest", "-q", "-n", "auto", *arguments, *session.posargs, env=variables)


def needs_of_tests(package: str) -> list[str]:
    project: dict[str, Any] = PROJECTS[package]
    return [package, *project["dependency-groups"]["test"]]


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, and that each package imports only what it may."""
    install(session, *PROJECTS, "ruff==0.17.*", "import-linter==2.18.*")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")


@nox.session
def types(session: nox.Session) -> None:
    """Check the types of all the source, strictly."""
    install(session, *PROJECTS, "mypy==2.5.*", "nox")
    session.run("mypy")


def _add_package_session(package: str) -> None:
    def run(session: nox.Session) -> None:
        install(session, *needs_of_tests(package))
        pytest(session, f"packages/{package}")

    run.__doc__ = f"Test {package}, installed with only what it declares."
    nox.session(name=package.removeprefix("plait-"))(run)


for _package in EVERYTHING:
    _add_package_session(_package)


@nox.session
def integration(session: nox.Session) -> None:
    """Test the packages together and apart, the examples, and the code in the manual."""
    install(session, *PROJECTS, *TESTING, *MANUAL, *OTHERS, "uv")
    apart = [f"--ignore=tests-integration/{name}" for name in ("parity", "distributed")]
    pytest(session, "tests-integration", *apart)


@nox.session(venv_backend="venv")
def parity(session: nox.Session) -> None:
    """Compare layers, losses, optimisers and pretrained models with PyTorch."""
    install(
        session,
        *EVERYTHING,
        *TESTING,
        TORCH,
        "huggingface_hub",
        "ml-dtypes",
        "tokenizers>=1",
        "scikit-learn",
        "pillow",
    )
    lora = "tests-integration/parity/test_lora.py"
    pytest(session, "tests-integration/parity", f"--ignore={lora}")
    session.install("transformers>=5")  # Only now, since it brings an older tokenizers.
    pytest(session, lora, "-n", "0")  # Importing it is most of the work.


@nox.session
def distributed(session: nox.Session) -> None:
    """Train on two and three MPI ranks of this machine."""
    install(session, "plait-train[mpi]", "plait-tracker", "plait-cached", "mpich", *TESTING)
    pytest(session, "tests-integration/distributed")


@nox.session(name="gpu-host")
def gpu_host(session: nox.Session) -> None:
    """Test plait-gpu with no GPU: compile its kernels, and run them on a simulated card."""
    install(session, *needs_of_tests("plait-gpu"), "cupy-cuda13x>=14", "nvidia-cuda-nvrtc==13.*")
    pytest(session, "packages/plait-gpu", env={"PLAIT_TEST_GPU": "simulated"})


@nox.session(default=False, venv_backend="venv")
def gpu(session: nox.Session) -> None:
    """Run the same tests on a card with a driver for CUDA 13, and time it beside PyTorch."""
    install(session, *needs_of_tests("plait-gpu")[1:], "plait-gpu[cuda13]", TORCH)
    session.run("python", "-m", "tools.card", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/, and fail on any warning."""
    install(
        session,
        *PROJECTS,
        "mkdocs<2",
        "mkdocs-material",
        "mkdocstrings[python]",
        "ruff",
    )
    session.run("mkdocs", "build", "--strict", *session.posargs)


def _test_packages(session: nox.Session, *pins: str, env: dict[str, str] | None = None) -> None:
    needs = {need for package in EVERYTHING for need in needs_of_tests(package)}
    install(session, *sorted(needs - {"plait-cpu"}), *pins)
    others = [f"packages/{package}" for package in EVERYTHING if package != "plait-cpu"]
    pytest(session, *others, env=env)
    install(session, *PROJECTS, *MANUAL, *pins)
    pytest(session, "packages/plait-cpu", "tests-integration/test_manual.py", env=env)


@nox.session(python="3.14")
def newest(session: nox.Session) -> None:
    """Test the packages on the newest Python, with the newest libraries that it can have."""
    _test_packages(session)


@nox.session(python="3.13")
def between(session: nox.Session) -> None:
    """Test the code that reads bytecode, frames or syntax trees, on a Python between the two."""
    install(session, *needs_of_tests("plait-cached"), "plait-train")
    pytest(session, *(f"packages/{path}" for path in READING_PYTHON))


@nox.session(python="3.11")
def oldest(session: nox.Session) -> None:
    """Test the packages at the lowest NumPy declared, with kernels compiled for AVX2 alone."""
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    _test_packages(session, "numpy==2.1.3", env=avx2 if platform.machine() == "x86_64" else None)


@nox.session(default=False)
def record(session: nox.Session) -> None:
    """Rewrite the list of public names, after one has been added."""
    install(session, *PROJECTS, "scipy")
    session.run("python", "tools/public_names.py")


@nox.session(default=False)
def demo(session: nox.Session) -> None:
    """Fit a SciPy model, and train a small convolutional network on images."""
    install(session, *EVERYTHING, "scikit-learn")
    session.chdir(session.invoked_from)  # So that --data may be a relative path.
    session.run("python", "-m", "tools.demo", *session.posargs, env={"PYTHONPATH": str(ROOT)})


@nox.session(default=False, venv_backend="venv")
def bench(session: nox.Session) -> None:
    """Time plait beside PyTorch, JAX and autograd."""
    peers = TORCH, "jax", "diffrax", "optax", "autograd"
    extras = ["transformers>=5", "ml-dtypes"] if "lora" in session.posargs else []
    install(session, *EVERYTHING, *peers, *extras, "scipy", "matplotlib")
    session.run("python", "-m", "tools.bench", *session.posargs)
