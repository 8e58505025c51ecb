"""The rules for `scipy.sparse.linalg`, and stand-ins for its iterative solvers.

The rules of those solvers are in plait-solvers.
"""

from scipy.sparse import linalg

from ..._offer import shared_names
from ..._solver import stand_in
from . import _direct, _eigen, _factors, _functions  # noqa: F401

bicg = stand_in(linalg.bicg)
bicgstab = stand_in(linalg.bicgstab)
cg = stand_in(linalg.cg)
cgs = stand_in(linalg.cgs)
gcrotmk = stand_in(linalg.gcrotmk)
gmres = stand_in(linalg.gmres)
lgmres = stand_in(linalg.lgmres)
lsmr = stand_in(linalg.lsmr)
lsqr = stand_in(linalg.lsqr)
minres = stand_in(linalg.minres)
qmr = stand_in(linalg.qmr)
tfqmr = stand_in(linalg.tfqmr)

__all__ = shared_names(globals(), linalg)
