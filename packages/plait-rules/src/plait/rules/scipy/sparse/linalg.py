"""The solvers of `scipy.sparse.linalg`, for every engine. Their rules are in plait-solvers."""

from scipy.sparse import linalg

from .._offer import shared_names
from .._solver import stand_in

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
