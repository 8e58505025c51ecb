"""The private parts of `scipy.sparse`."""

from typing import Any

from .lookup import find


def dictionary_of(matrix: Any) -> Any:
    """Give the dict of a matrix in DOK format. Its public methods would drop or move a value."""
    return find(matrix, "_dict")
