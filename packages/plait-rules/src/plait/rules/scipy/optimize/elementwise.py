"""The solvers of `scipy.optimize.elementwise`, for every engine."""

from scipy.optimize import elementwise

from .._offer import shared_names
from .._solver import stand_in

bracket_minimum = stand_in(elementwise.bracket_minimum)
bracket_root = stand_in(elementwise.bracket_root)
find_minimum = stand_in(elementwise.find_minimum)
find_root = stand_in(elementwise.find_root)

__all__ = shared_names(globals(), elementwise)
