"""The derived code that a tape runs in place of the usual, and what its hooks find there."""

import ast
import functools
import time
import weakref
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from plait.rules.source import find_definition, with_room

from .._general import Rewriter, derived_code, is_derived
from . import _hooks
from ._profile import Profile
from ._rewriting import Entering, Timing
from ._scopes import Scope, scopes_in
from ._sites import Site


class Source(NamedTuple):
    """A function's definition, and the functions in it that may have parts."""

    code: weakref.ref[CodeType]
    definition: ast.AST
    scopes: list[Scope]


class Plan:
    """Gives each of the user's functions its hooks.

    Args:
        sources: By the identity of their code. A profile adds those that it meets.
        profile: If there is one, every statement is timed, and there are no parts.

    Attributes:
        is_one_pass: The backward pass is run at once, and only once.
    """

    def __init__(
        self, sources: dict[int, Source], sites: Iterable[Site] = (), profile: Profile | None = None
    ) -> None:
        self._sources, self.profile = sources, profile
        self.is_one_pass = False
        self.sites = {site.number: site for site in sites}
        self._codes: dict[int, tuple[weakref.ref[CodeType], CodeType | None]] = {}

    def code_for(self, f: FunctionType) -> CodeType | None:
        """The code to run for a function, or None for its usual derived code."""
        original = f.__code__
        found = self._codes.get(id(original))
        if found is None or found[0]() is not original:
            start = time.perf_counter()
            try:
                code = None if is_derived(original) else self._derive(f)
            except (SyntaxError, RecursionError):  # The hooks nest it too deeply for Python.
                code = None
            if self.profile is not None:
                self.profile.leave_out(time.perf_counter() - start)
            forget = functools.partial(self._codes.pop, id(original))
            found = self._codes[id(original)] = weakref.ref(original, forget), code
        return found[1]

    @with_room
    def _derive(self, f: FunctionType) -> CodeType | None:
        source = self._sources.get(id(f.__code__))
        if source is None or source.code() is not f.__code__:
            if self.profile is None or (definition := find_definition(f)) is None:
                return None
            scopes = scopes_in(definition, f.__code__.co_filename)
            source = self._sources[id(f.__code__)] = Source(
                weakref.ref(f.__code__), definition, scopes
            )
        rewriter: Callable[[Any, Any], Rewriter]
        if self.profile is not None:
            rewriter = functools.partial(Timing, scopes=source.scopes)
        elif sites := [site for site in self.sites.values() if site.span.scope in source.scopes]:
            rewriter = functools.partial(Entering, sites=sites)
        else:
            return None
        return derived_code(f, source.definition, rewriter, _hooks)
