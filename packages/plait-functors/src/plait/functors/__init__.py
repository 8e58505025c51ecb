"""Walk and rebuild trees of parameters.

Nodes are dicts, lists, tuples, named tuples, dataclasses, ``SimpleNamespace`` objects and classes
marked ``@functor``. Everything else, ``None`` included, is a leaf.
"""

from ._flattened import Flattened
from ._keypath import KeyPath
from ._leaves import is_array, is_bfloat16, is_sparse
from ._maps import (
    fcollect,
    fleaves,
    fleaves_with_path,
    fmap,
    fmap_trainables,
    fmap_with_path,
    fmapstructure,
    trainables,
)
from ._nodes import functor
from ._outlines import flatten
from ._stranded import check_rebuildable
from ._untrainable import check_trainable

__all__ = [
    "Flattened",
    "KeyPath",
    "check_rebuildable",
    "check_trainable",
    "fcollect",
    "flatten",
    "fleaves",
    "fleaves_with_path",
    "fmap",
    "fmap_trainables",
    "fmap_with_path",
    "fmapstructure",
    "functor",
    "is_array",
    "is_bfloat16",
    "is_sparse",
    "trainables",
]
