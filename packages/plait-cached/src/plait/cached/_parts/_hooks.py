"""What derived code calls when it is timed, or has parts.

A closure may outlive the call that made it, or be called in an inner gradient. So each hook asks
the innermost tape what to do, and otherwise leaves the work to the general tier.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from plait.compiler import Declined

from .._general import iterate, state
from ._columns import Deferred, columns_of, endless, plain_items
from ._scopes import Position
from ._sites import OnTrial, Site, Stopped
from ._steps import Ran, stepped

__all__ = [
    "Ran",
    "calling",
    "deferred",
    "endless",
    "enter",
    "leave",
    "looping",
    "reach",
    "rows",
    "steps",
]

_UNTIMED = nullcontext()
_MOST_MISSES = 2


class Stopping(Declined):
    """A part is given up because its runs keep stopping."""


def calling(function: Position) -> AbstractContextManager[None]:
    tape = state.tape
    profile = tape.parts and tape.parts.profile
    return profile.calling(function, tape.entries) if profile else _UNTIMED


def reach(position: Position) -> None:
    parts = state.tape.parts
    if parts and parts.profile:
        parts.profile.reach(position, sys._getframe(1))


def looping(position: Position, source: Any) -> Any:
    """Note what a `for` loop first goes through, and give it."""
    profile = state.tape.parts and state.tape.parts.profile
    if profile and position not in profile.columns:
        profile.columns[position] = columns_of(source)
    return plain_items(source)


def enter(number: int) -> Any:
    """Run a span, and give its result. Whatever is false asks the general tier to run it."""
    if (site := _site(number)) is None:
        return None
    found = site.enter(state.tape, sys._getframe(1))
    site.served += type(found) is tuple
    return found


def leave(number: int, entered: Any, value: Any = None) -> Any:
    """End a span that the general tier has run. One that raises is not counted as a miss."""
    if entered is None or (site := _site(number)) is None:
        return value
    if type(entered) is OnTrial:
        site.judge(entered, sys._getframe(1), value)
    else:
        _count_miss(site, entered)
    return value


def steps(number: int, source: Any) -> Any:
    site = _site(number)
    return iterate(plain_items(source)) if site is None else stepped(site, state.tape, source)


def deferred(f: Any, /, *args: Any, **kwargs: Any) -> Deferred:
    return Deferred(f, args, kwargs)


def rows(fields: tuple[str, ...], f: Any, /, **kwargs: Any) -> Deferred:
    return Deferred(f, (), kwargs, fields)


def _site(number: int) -> Site | None:
    parts = state.tape.parts
    site: Site | None = parts and parts.sites.get(number)
    return site if site is not None and site.failure is None else None


def _count_miss(site: Site, stopped: Stopped) -> None:
    site.missed += 1
    if site.missed >= _MOST_MISSES and site.missed * site.terms.impatience > site.served:
        site.failure = Stopping(stopped.reason)
