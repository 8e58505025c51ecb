"""Products, linear algebra, transforms and polynomials. Importing a module registers its rules."""

from . import _matmul

__all__ = ["_matmul"]
