"""The entry point. Each family of rules is loaded when a program has imported its part of SciPy."""

from plait import rules

_FAMILIES = {
    "scipy.integrate": ("initial_values", "boundary_values", "integrals"),
    "scipy.linalg": ("riccati",),
    "scipy.optimize": ("roots", "minima", "fits"),
    "scipy.optimize.elementwise": ("elementwise",),
    "scipy.sparse.linalg": ("iterative",),
}

for _library, _modules in _FAMILIES.items():
    for _module in _modules:
        rules.load_with(_library, f"plait.solvers._scipy.{_module}")

rules.load_with("scipy.integrate", "plait.solvers._native.initial_values")
rules.load_with("scipy.integrate", "plait.solvers._native.integrals")
rules.load_with("scipy.optimize", "plait.solvers._native.roots")
