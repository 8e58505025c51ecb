"""The solvers of `scipy.integrate`, for every engine. Their rules are in plait-solvers."""

from scipy import integrate

from ._offer import shared_names
from ._solver import stand_in

dblquad = stand_in(integrate.dblquad)
nquad = stand_in(integrate.nquad)
odeint = stand_in(integrate.odeint)
quad = stand_in(integrate.quad)
quad_vec = stand_in(integrate.quad_vec)
solve_bvp = stand_in(integrate.solve_bvp)
solve_ivp = stand_in(integrate.solve_ivp)
tanhsinh = stand_in(integrate.tanhsinh)
tplquad = stand_in(integrate.tplquad)

__all__ = shared_names(globals(), integrate)
