"""Which of SciPy's functions are solvers."""

import re

SOLVERS = re.compile(
    r"scipy\.(optimize|odr|_lib\._elementwise_iterative_method"
    r"|integrate\._(ivp|bvp|ode|odepack_py|quadpack_py|quad_vec|tanhsinh|cubature)"
    r"|sparse\.linalg\._(isolve|eigen))[.:]"
)
"""Matches ``module:name`` for the solvers and their parts."""
FORMULAS = re.compile(r"\._constraints:|\._numdiff:|:(rosen|approx_fprime|OdeSolution)|DenseOutput")
"""Matches what stands among the solvers, and only evaluates a formula or holds some settings."""
