"""The rules built so far, by code object and argument types."""

import functools
import weakref
from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from plait.ad.engine import Transformed
from plait.devices.extend import loading_lock

from ._general import derived_count
from ._signature import Signature
from ._tiers import Tiers

_MOST_FOR_ONE_FUNCTION = 256  # A dict that grows is a new type at each call.

_rules: dict[int, dict[Hashable, Tiers]] = {}  # By the identity of the code.
_builds = 0


class CacheInfo(NamedTuple):
    """What `cache_info` gives."""

    builds: int
    rules: int
    functions: int


def cache_info() -> CacheInfo:
    """Count the rules built in this process, in a named tuple.

    - ``builds``: how many have been built, each for one function's code and argument types.
    - ``rules``: how many of them are held now. A rule goes when its function's code does.
    - ``functions``: how many functions have been derived from source, callees included.

    >>> from plait import ad
    >>> def loss_for(target):
    ...     return lambda x: (x - target) ** 2
    >>> before = cache_info().builds
    >>> [ad.grad(loss_for(target), backend="cached")(1.0) for target in (0.0, 3.0)]
    [2.0, -4.0]
    >>> cache_info().builds - before
    1
    """
    with loading_lock:
        return CacheInfo(_builds, sum(map(len, list(_rules.values()))), derived_count())


def function_in(f: Any) -> Any:
    """The Python function that a method, partial, derivative or object runs, or else ``f``."""
    while type(f) is not FunctionType:
        if isinstance(f, MethodType):
            f = f.__func__
        elif type(f) is Transformed:
            f = f.function
        elif isinstance(f, functools.partial):
            f = f.func
        elif type(type(f).__call__) is FunctionType:
            f = type(f).__call__
        else:
            break
    return f


def code_of(f: Any) -> Any:
    """What a function has in common with every other closure of the same code."""
    function = function_in(f)
    return function.__code__ if type(function) is FunctionType else type(function)


def transforms_of(f: Any) -> list[str]:
    """What `plait.ad` has done to a function, the last thing first."""
    return [f.kind, *transforms_of(f.function)] if type(f) is Transformed else []


def tiers_for(
    f: Any, signature: Signature, argnums: tuple[int, ...], has_aux: bool, memory: float | None
) -> Tiers:
    """Find the rule for a call, or begin one."""
    code, key = code_of(f), ((signature, *transforms_of(f)), argnums, has_aux, memory)
    try:
        return _rules[id(code)][key]
    except KeyError:
        return _build(code, key)


def _build(code: Any, key: tuple[Any, ...]) -> Tiers:
    global _builds
    with loading_lock:
        if id(code) not in _rules:
            _rules[id(code)] = {}
            weakref.finalize(code, _rules.pop, id(code), None).atexit = False
        rules = _rules[id(code)]
        if key not in rules:
            if len(rules) >= _MOST_FOR_ONE_FUNCTION:
                del rules[next(iter(rules))]
            rules[key] = Tiers(*key[1:])
            _builds += 1
        return rules[key]
