"""The solvers of `scipy.optimize`, for every engine. Their rules are in plait-solvers."""

from scipy import optimize

from .._offer import shared_names
from .._solver import stand_in
from . import elementwise

anderson = stand_in(optimize.anderson)
bisect = stand_in(optimize.bisect)
brent = stand_in(optimize.brent)
brenth = stand_in(optimize.brenth)
brentq = stand_in(optimize.brentq)
broyden1 = stand_in(optimize.broyden1)
broyden2 = stand_in(optimize.broyden2)
curve_fit = stand_in(optimize.curve_fit)
fixed_point = stand_in(optimize.fixed_point)
fmin = stand_in(optimize.fmin)
fmin_bfgs = stand_in(optimize.fmin_bfgs)
fmin_cg = stand_in(optimize.fmin_cg)
fmin_l_bfgs_b = stand_in(optimize.fmin_l_bfgs_b)
fmin_powell = stand_in(optimize.fmin_powell)
fminbound = stand_in(optimize.fminbound)
fsolve = stand_in(optimize.fsolve)
golden = stand_in(optimize.golden)
least_squares = stand_in(optimize.least_squares)
leastsq = stand_in(optimize.leastsq)
lsq_linear = stand_in(optimize.lsq_linear)
minimize = stand_in(optimize.minimize)
minimize_scalar = stand_in(optimize.minimize_scalar)
newton = stand_in(optimize.newton)
newton_krylov = stand_in(optimize.newton_krylov)
nnls = stand_in(optimize.nnls)
ridder = stand_in(optimize.ridder)
root = stand_in(optimize.root)
root_scalar = stand_in(optimize.root_scalar)
toms748 = stand_in(optimize.toms748)

__all__ = ["elementwise", *shared_names(globals(), optimize)]
