"""Sort every function that NumPy lets an engine see. Run this file to write docs/coverage.md."""

# ruff: noqa: E501 (A row of a Markdown table cannot be wrapped.)

import importlib
import pkgutil
import textwrap
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import scipy
from numpy.testing import overrides

from plait.rules import rule_for
from plait.rules import scipy as stand_ins
from plait.rules.engine import NonDifferentiable

PAGE = Path(__file__).parents[3] / "docs" / "coverage.md"
VERSION = "NumPy " + ".".join(np.__version__.split(".")[:2])
SCIPY_VERSION = "SciPy " + ".".join(scipy.__version__.split(".")[:2])

# NumPy lists only the functions of the modules that have been imported.
MODULES = ["numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "numpy.lib.scimath"]
MODULES += ["numpy.polynomial.polynomial", "numpy.strings", "numpy.char", "numpy.lib.recfunctions"]

DIFFERENTIATED, CONSTANT = "Differentiated", "Constant"
REASONS = {
    "They work on text.": "strings.* char.*",
    "They work on dates.": "busday_count busday_offset datetime_as_string is_busday isnat",
    "They work on structured arrays, which do not train.": "lib.recfunctions.*",
    "They read text or bytes, and see an array only as `like=`.": (
        "frombuffer fromfile fromstring genfromtxt loadtxt"
    ),
    "It hands plain indices to a callback, and sees an array only as `like=`.": "fromfunction",
}

# SciPy's functions and classes that need no rule of their own, since Cached follows their Python to
# routines that have one. The rule table cannot show these. Name only what a test differentiates.
FOLLOWED = {
    "sparse": "diags kronsum spdiags",
    "sparse.linalg": "expm inv matrix_power",
    "interpolate": """Akima1DInterpolator BPoly BarycentricInterpolator CubicHermiteSpline CubicSpline
        PPoly PchipInterpolator RegularGridInterpolator interp1d interpn make_splrep
        pchip_interpolate splantider splder""",
    "ndimage": """gaussian_filter gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace
        laplace prewitt sobel uniform_filter""",
    "signal": """ShortTimeFFT bode butter cheby1 coherence csd decimate detrend filtfilt firwin freqz
        hilbert istft periodogram resample resample_poly savgol_filter sosfiltfilt spectrogram step
        stft tf2zpk welch""",
    "spatial.distance": "cosine euclidean",
    "spatial.transform": "Rotation Slerp",
}


def functions():
    """Each public function by its name under ``numpy``. One with two names is listed once."""
    modules = [importlib.import_module(name) for name in MODULES]
    listed = overrides.get_overridable_numpy_array_functions()
    listed |= overrides.get_overridable_numpy_ufuncs()
    found = {}
    for f in listed:
        if not f.__name__.startswith("_") and (home := _home(f, modules)) is not None:
            found[f"{home.__name__}.{f.__name__}".removeprefix("numpy.")] = getattr(
                home, f.__name__, f
            )
    return dict(sorted(found.items()))


def _home(f, modules):
    if isinstance(f, np.ufunc):  # Those that no module shows are parts of other functions.
        return next((m for m in modules if getattr(m, f.__name__, None) is f), None)
    return importlib.import_module(f.__module__)


def verdict(name, f):
    """What becomes of a function: a heading, a reason for having no rule, or None."""
    if (rule := rule_for(f)) is not None:
        return CONSTANT if isinstance(rule, NonDifferentiable) else DIFFERENTIATED
    for reason, patterns in REASONS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return reason
    return None


def scipy_modules():
    """SciPy's modules that have rules: those that `plait.rules.scipy` has under the same name."""
    found = pkgutil.walk_packages(stand_ins.__path__, f"{stand_ins.__name__}.")
    names = [info.name.removeprefix(f"{stand_ins.__name__}.") for info in found]
    names = {name for name in names if "._" not in f".{name}"} | FOLLOWED.keys()
    return sorted(name for name in names if sorted_by_engine(name))


def sorted_by_engine(module):
    """Give a heading and public names, for each way in which a module of SciPy's is served."""
    theirs = importlib.import_module(f"scipy.{module}")
    try:
        shared = importlib.import_module(f"{stand_ins.__name__}.{module}").__all__
    except ModuleNotFoundError:
        shared = []
    followed = FOLLOWED.get(module, "").split()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        members = {name: getattr(theirs, name) for name in [*theirs.__all__, *followed]}
    everywhere = {name for name in shared if callable(getattr(theirs, name, None))}
    on_cached = {*followed}
    for name, member in members.items():
        if _has_rule(member):
            (everywhere if isinstance(member, np.ufunc | type(np.sum)) else on_cached).add(name)
        elif isinstance(member, type):
            methods = member.__init__, vars(member).get("__call__")
            on_cached |= {name} if any(map(_has_rule, methods)) else set()
    groups = {"Both engines:": everywhere, "Cached only:": on_cached - everywhere}
    return [(heading, sorted(names)) for heading, names in groups.items() if names]


def _has_rule(f):
    """Those of plait-solvers, which may or may not be installed, are listed by their stand-ins."""
    rule = rule_for(f)
    if rule is None or isinstance(rule, NonDifferentiable):
        return False
    return "plait.solvers" not in str(getattr(rule.body, "__module__", ""))


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 100)


def render():
    verdicts = {name: verdict(name, f) for name, f in functions().items()}

    def having(wanted):
        return [name for name, found in verdicts.items() if found == wanted]

    parts = [INTRODUCTION.format(version=VERSION)]
    for heading, meaning in [
        (DIFFERENTIATED, "Each has a rule, or is built from functions that have."),
        (CONSTANT, "These give plain values, through which no gradient flows."),
    ]:
        parts += [f"## {heading}", meaning, listing(having(heading))]
    parts += ["## No rule", "These have no use for a value that needs a gradient."]
    for reason, patterns in REASONS.items():
        parts += [reason, listing(patterns.split())]
    parts += [SCIPY.format(version=SCIPY_VERSION)]
    for module in scipy_modules():
        parts += [f"### scipy.{module}"]
        parts += [f"**{heading}**\n{listing(names)}" for heading, names in sorted_by_engine(module)]
        parts += [NOTES[module]] if module in NOTES else []
    return "\n\n".join([*parts, LIMITS]) + "\n"


INTRODUCTION = """\
<!-- Written by packages/plait-rules/tests/coverage_page.py. Change that file, and run it. -->

# Coverage

This page sorts every function and ufunc that `numpy.testing.overrides` lists in {version}. Names
are under `numpy`. Operators, array methods and ufunc methods such as `np.add.reduce` follow the
functions, and Cached also differentiates `math` and `cmath`. For anything else,
[write a rule](writing-a-rule.md)."""

SCIPY = """\
## SciPy

These need the extra `plait-rules[scipy]`, and the names are those of {version}. Cached differentiates
SciPy's own functions. It also follows any other that is written in Python, as far as compiled code that has no rule.
Tracker sees only SciPy's ufuncs, so import the others from the module of the same name under `plait.rules.scipy`.
[Everyday SciPy](scipy.md) and [Solvers](solvers.md) say which arguments may need a gradient."""

NOTES = {
    "special": """\
Some slopes have no closed form: those in the order of a Bessel function, in the shapes of the incomplete
gamma and beta functions and of the distributions built on them, in the parameters of hypergeometric
functions, orthogonal polynomials and incomplete elliptic integrals, and in the power of `zeta`. They are
measured by differences of SciPy's function, with a step that is chosen for each element. That takes nine
or more evaluations, and usually gives ten digits. A slope that is neither known to six digits nor
negligible beside the function's value is an error. The native tier does not compile these slopes.""",
    "stats": """\
A distribution of one variable has `pdf` or `pmf`, `cdf`, `sf`, the logarithm of each, `ppf` and `isf`,
frozen or not, in every argument. Those of several variables have `pdf` and `logpdf`. Tracker has only
the distributions listed above, and of `betabinom` and `truncnorm` only the densities. Cached has all of
SciPy's, but for those under [Limits](#limits), and follows SciPy's own code for other methods, such as
`mean`, as far as that is written in Python. The common distributions [compile to machine code](native.md#distributions).

The slopes are right at the values where SciPy changes formula, such as shape 0 of `genextreme` or power
0 of `yeojohnson`. At the end of a parameter's range, as in `binom.pmf(k, n, 0)`, the slope is the one
from inside the range.""",
}

LIMITS = """\
## Limits

| Function | Limit |
|---|---|
| `cholesky`, `eigh`, `eigvalsh` | They read one triangle, so the gradient is zero in the other. Pass `(a + a.T) / 2` for a symmetric gradient |
| `eigh`, `eig`, `svd` | At a repeated value, a smooth function of the matrix gets [the limit of the gradients nearby](meanings.md#repeated-eigenvalues-and-trimmed-zeros). A result that depends on the choice of vectors is an error |
| `eig`, `eigvals` | A defective matrix is an error, unless the result is smooth there, as `np.poly` is |
| `svd`, `qr` | Where a full factor has several extra columns, only a function of the space that they span has a derivative |
| `svd` | A result that depends on the phase of a wide complex matrix's vectors is an error |
| `qr` | `mode="raw"` and linearly dependent leading columns are errors |
| `pinv`, `lstsq` | The rank is held as it was found |
| `sqrtm`, `logm`, `fractional_matrix_power` | A singular matrix is an error, except for `sqrtm` of one whose rank cannot rise, such as `x @ x.T` |
| `multivariate_normal`, `multivariate_t` | The rank of a singular covariance is held as it was found |
| `interp` | Knots that do not increase are an error |
| `roots` | A repeated root is an error, unless the result is smooth there, as a sum over all the roots is |
| `np.poly1d` | It may be an argument, but polynomial arithmetic then gives an array of coefficients |
| `numpy.polynomial` | Each `*val` and `*vander` has a rule. NumPy does not show them to Tracker, which differentiates `*val` in `x` alone: coefficients that need a gradient, `*vander` and classes such as `Polynomial` are errors there |
| `polygamma`, `yn`, `kn`, `expn`, `bdtr`, `nbdtr`, `spherical_*`, `eval_*` | A whole order, count or degree has no derivative. `yv` and `kv` take any order |
| `irwinhall`, `ksone`, `kstwo`, `levy_stable`, `poisson_binom`, `studentized_range` | These distributions are errors. So are the tails and quantiles of `genhyperbolic` and `geninvgauss`, and the upper tail of `dpareto_lognorm` |
| `pmean`, `power_divergence` | The slope in the power is an error at the values where SciPy changes formula |
| The far tail of a distribution | Where SciPy's own formula overflows or loses its digits, the slope does too, and may be NaN. Use `logpdf` and `logsf` |
| `scipy.linalg` | Options that a rule does not handle, such as `pivoting` in `qr`, are errors. So are real and complex matrices in one matrix equation, and a stack of matrices for `lstsq`, `lu_factor`, `lu_solve` or `solve_banded`. `check_finite` may go unchecked |"""

if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
