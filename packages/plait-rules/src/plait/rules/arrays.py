"""Operations on arrays that rules, layers and engines share, and that NumPy lacks."""

from ._cotangents import conform
from ._indices import is_basic_index
from ._scalar import masked_product
from ._sparse.product import sparse_matmul

__all__ = ["conform", "is_basic_index", "masked_product", "sparse_matmul"]
