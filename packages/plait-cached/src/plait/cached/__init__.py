"""Automatic differentiation by deriving a rule from Python source, once."""

from ._backend import Cached
from ._cache import cache_info
from ._general import SourceError
from ._native import Declined
from ._rule import CachedRule, build_rrule

__all__ = ["Cached", "CachedRule", "Declined", "SourceError", "build_rrule", "cache_info"]
