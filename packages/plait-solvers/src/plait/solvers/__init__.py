"""The derivatives of solutions: of ODEs, integrals, equations, optimisations and fits.

Once this package is installed, SciPy's solvers have rules, and nothing need be imported.
`implicit` gives such a rule to a solver of your own.
"""

from ._implicit import implicit

__all__ = ["implicit"]
