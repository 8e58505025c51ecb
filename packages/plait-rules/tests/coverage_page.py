"""Sort every function that NumPy lets an engine see. Run this file to write docs/coverage.md."""

# ruff: noqa: E501 (The lines of the page are longer than those of code.)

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
        (DIFFERENTIATED, "Each has a derivative rule, or is built from functions that do."),
        (CONSTANT, "The results of these are constants: no gradient flows through them."),
    ]:
        parts += [f"## {heading}", meaning, listing(having(heading))]
    parts += ["## No rule", "These never compute with a value that needs a gradient."]
    for reason, patterns in REASONS.items():
        parts += [reason, listing(patterns.split())]
    parts += [SCIPY.format(version=SCIPY_VERSION)]
    for module in scipy_modules():
        parts += [f"### scipy.{module}"]
        parts += [f"**{heading}**\n{listing(names)}" for heading, names in sorted_by_engine(module)]
        parts += [NOTES[module]] if module in NOTES else []
    return "\n\n".join(parts) + "\n"


INTRODUCTION = """\
<!-- Written by packages/plait-rules/tests/coverage_page.py. Change that file, and run it. -->

# Coverage

This page says which functions of NumPy and [SciPy](#scipy) have a derivative. For any other,
[write a derivative rule](writing-a-rule.md). [Limits](limits.md#numpy-and-linear-algebra) lists the arguments and options that are refused.

The NumPy lists hold every function and ufunc that `numpy.testing.overrides` names in {version}, without the prefix `numpy`.
Operators, array methods and ufunc methods such as `np.add.reduce` work like the matching functions. The default engine also
differentiates `math` and `cmath`."""

SCIPY = """\
## SciPy

These are the names in {version}. Cached, the default [engine](engines.md), differentiates them as you import them from SciPy. It also
differentiates any other function that SciPy writes in Python, unless that calls compiled code with no rule.
For Tracker, import those under "Both engines" from the module of the same name in `plait.rules.scipy`, unless they are ufuncs.
[Everyday SciPy](scipy.md) and [Solvers](solvers.md) say which arguments can be differentiated."""

NOTES = {
    "special": """\
Some derivatives have no closed form. They are those in the order of a Bessel function, in the shape parameters of the incomplete
gamma and beta functions and of the distributions built on them, in the parameters of hypergeometric
functions, orthogonal polynomials and incomplete elliptic integrals, and in the power of `zeta`. plait finds these
by finite differences of SciPy's function, with a step that is chosen for each element. That takes nine
or more evaluations, and usually gives ten digits. If it gives fewer than six, and the derivative is not
negligible beside the function's value, you get an error. These derivatives are not compiled to machine code.""",
    "stats": """\
For a distribution of one variable, frozen or not, you can differentiate `pdf` or `pmf`, `cdf`, `sf`, their logarithms, `ppf` and `isf`
in every argument. For one of several variables, you can differentiate `pdf` and `logpdf`.

Cached supports all of SciPy's distributions except [a few](limits.md#scipy), and other methods, such as `mean`, where SciPy writes
them in Python. The common distributions [compile to machine code](native.md#distributions). Tracker supports only the distributions listed
above, and for `betabinom` and `truncnorm` only their densities.

The derivatives are right at the values where SciPy changes formula, such as shape 0 of `genextreme` or power
0 of `yeojohnson`. At the end of a parameter's range, as in `binom.pmf(k, n, 0)`, you get the one-sided derivative.""",
}

if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
