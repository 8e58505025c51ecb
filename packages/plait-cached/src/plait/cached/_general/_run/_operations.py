"""Everything that derived code calls. `rule.source()` shows this module as ``ops``."""

from builtins import slice

from .._record._calls import callee
from ._attributes import attribute, attributes, method
from ._classes import class_maker, exception
from ._contexts import context
from ._items import getitem, is_in, is_not_in, items, key, keys, mapping, read_place, update
from ._iteration import iterate, unpack, unpack_each
from ._matching import Matcher
from ._operators import OPERATORS, comparable
from ._special import chosen, tested, truth
from ._text import formatted, joined

__all__ = [
    "Matcher",
    "attribute",
    "attributes",
    "callee",
    "chosen",
    "class_maker",
    "comparable",
    "context",
    "exception",
    "formatted",
    "getitem",
    "is_in",
    "is_not_in",
    "items",
    "iterate",
    "joined",
    "key",
    "keys",
    "mapping",
    "method",
    "read_place",
    "slice",
    "tested",
    "truth",
    "unpack",
    "unpack_each",
    "update",
]

globals().update(OPERATORS, and_=OPERATORS["and"], or_=OPERATORS["or"])
