"""Rules for large tables, which pass over each row whose gradient is all zeros."""

from dataclasses import dataclass

from .._kernels import descend_rows
from .._rule import Array, Memory, Sparse
from .adam import Adam
from .adaptive import AdaGrad
from .descent import Descent


@dataclass(frozen=True)
class SparseDescent(Sparse, Descent):
    """`Descent` that visits only the rows that have a gradient.

    >>> SparseDescent()
    SparseDescent(lr=0.1)
    """

    def _descend_rows(self, memory: Memory, x: Array, ids: Array, dx: Array, t: int) -> None:
        descend_rows(x, ids, dx, self.lr)


@dataclass(frozen=True)
class SparseAdaGrad(Sparse, AdaGrad):
    """`AdaGrad` that visits only the rows that have a gradient.

    >>> SparseAdaGrad()
    SparseAdaGrad(lr=0.01, eps=1e-10)
    """


@dataclass(frozen=True)
class SparseAdam(Sparse, Adam):
    """`Adam` in which a row and its moments change only in steps that give it a gradient.

    >>> SparseAdam()
    SparseAdam(lr=0.001, betas=(0.9, 0.999), eps=1e-08)
    """
