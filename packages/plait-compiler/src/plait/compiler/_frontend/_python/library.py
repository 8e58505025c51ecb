"""Calls of the functions that have a lowering or a rule.

The ways to compile one are, in order: its lowering, the source of its composite or of its
elementwise formulas, and a callback. If one of the first two is declined, the whole program is
written again with a callback in that place.
"""

import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from plait import rules
from plait.rules.engine import Composite, NonDifferentiable, Rule, ScalarRule, name_of
from plait.rules.native import form_of, is_subroutine

from ... import _ir as code
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._complex.values import Complex
from .._numpy import ints_as_floats, memory
from .._numpy.elementwise import builtin_rule, detached, exactly_into, with_slopes
from .._numpy.scalars import UFUNCS
from .._numpy.values import Numeric, describe, lowering_for
from .callbacks import Callbacks
from .composites import Composites
from .heap import Conflict, Mutable, made_here
from .inputs import Inputs, is_of_the_layers
from .objects import (
    Bound,
    Container,
    Maybe,
    Outside,
    has_only_fields,
    new_list,
    new_tuple,
    plain,
    storable,
)
from .subroutines import Subroutines

_HELPERS = ("plait.rules.", "plait.solvers._native.", "plait.nn.")
_WITH_OUT = frozenset({np.matmul, np.dot, np.outer, np.clip, np.sum, np.mean, np.cumsum, np.einsum})
# These write files, or look at where an array lies, and a callback is given a copy.
_IMPURE = frozenset({np.save, np.savetxt, np.savez, np.savez_compressed})
_IMPURE |= {np.may_share_memory, np.shares_memory, np.isfortran}


class Library(Composites):
    """Writes the calls that are not inlined."""

    def __init__(self, inputs: Inputs, callbacks: Callbacks) -> None:
        super().__init__(inputs)
        self._callbacks, self._subroutines = callbacks, Subroutines()

    def call_library(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if f is rules.stop_gradient:
            return checked(f, _stopped, args, kwargs)
        rule, lowering = rules.rule_for(f), lowering_for(f)
        is_plaits = lowering is None if rule is None else rule.is_builtin
        if is_plaits and isinstance(form := form_of(f), FunctionType):
            return self.call_plaits(form, args, kwargs)
        if rule is None and is_of_the_layers(f):
            return self.call_plaits(f, args, kwargs)
        if is_subroutine(f) and not kwargs:
            return self._subroutines.call(f, args, lambda given: self.call_plaits(f, given, {}))
        if self.is_in_plait and (rule is None or rule.is_builtin):
            return self._for_plait(f, rule, lowering, args, kwargs)
        if rule is None or not _can_call_back(rule):
            return self._compiled(f, rule, lowering, args, kwargs)
        call = f, code.builder().line
        if call in self._callbacks.calls or (lowering is None and type(rule) is Rule):
            return self._callbacks.call(rule, [*map(storable, args)], kwargs)
        block = code.builder().scopes[-1].block
        start, is_from_source = len(block), lowering is None and rule.is_builtin
        try:
            result = self._compiled(f, rule, lowering, args, kwargs)
        except Declined as declined:
            if is_from_source and declined.line in ("", call[1]):  # plait's code is not the user's.
                declined.reason = f"this call of {name_of(f)} is outside the native subset"
            declined.call = declined.call or call
            raise
        if is_from_source:
            _offer_callback(block[start:], result, call)
        return result

    def _for_plait(
        self, f: Any, rule: Any, lowering: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """A call inside one of plait's composites. One callback for the whole beats several."""
        if (f, code.builder().line) in self._callbacks.calls and lowering is not None:
            raise Declined(f"the derivative of {name_of(f)} is not compiled")
        is_shortcut = rule is not None and rule.is_shortcut
        source = f.__plait_body__ if is_shortcut else f
        if lowering is None and (rule is None or is_shortcut) and _is_a_helper(source):
            return self.call_plaits(source, args, kwargs)
        return self._compiled(f, rule, lowering, args, kwargs)

    def call_back(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        rule = rules.rule_for(f)
        if rule is None or not _can_call_back(rule):
            raise Declined(f"this call of {name_of(f)} is outside the native subset")
        return self._callbacks.call(rule, [*map(storable, args)], kwargs)

    def _compiled(
        self, f: Any, rule: Any, lowering: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        is_foreign = rule is not None and not rule.is_builtin and not hasattr(np, f.__name__)
        if lowering is not None and not is_foreign:
            builtin_rule(f)
            return self._lower(f, lowering, args, kwargs)
        return self._by_rule(f, rule, [storable(arg) for arg in args], kwargs)

    def _lower(self, f: Any, lowering: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        named = {name: plain(value) for name, value in kwargs.items()}
        given = plain(tuple(args))
        out = named.pop("out", None) if f in _WITH_OUT else None
        result = checked(f, lowering, given, named)
        ints_as_floats.pass_on(UFUNCS.get(f, f), [*given, *named.values()], result)
        if out is not None:
            return exactly_into(out, result)
        return new_list(result) if isinstance(result, list) else result

    def _by_rule(self, f: Any, rule: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(rule, Composite):
            return self.call_composite(rule, args, kwargs)
        has_value = hasattr(f, "__plait_body__") or lowering_for(f) is not None
        if not (has_value and isinstance(rule, ScalarRule | NonDifferentiable)):
            has_own = rule is not None and not rule.is_builtin
            why = (
                "has a rule that is not elementwise" if has_own else "is outside the native subset"
            )
            raise Declined(f"{name_of(f)} {why}")
        with code.untracked():
            if hasattr(f, "__plait_body__"):
                value = self.call(self.unwrapped(f.__plait_body__), args, kwargs)
            else:
                value = self._lower(f, lowering_for(f), args, kwargs)
        if isinstance(rule, NonDifferentiable):
            return _stopped(value)
        if kwargs or len(args) != len(rule.partials):
            raise Declined(f"{name_of(f)} is not given exactly the arguments of its rule")
        sources = [memory.stored(memory.numeric(plain(arg))) for arg in args]
        value = memory.stored(memory.numeric(value))
        # A formula may use the result, whose own slopes are not known yet.
        unknown = code.refusal(f"the second derivative of {name_of(f)} is not compiled")
        result = memory.stored(with_slopes(value, sources, [unknown] * len(sources)))
        given = [*map(memory.strong, sources), memory.strong(result)]
        slopes = [self._slope(f, partial.formula, given) for partial in rule.partials]
        return with_slopes(value, sources, slopes)

    def _slope(self, f: Any, formula: Any, given: list[Any]) -> Any:
        if formula is None:
            return code.refusal(f"{name_of(f)} has no derivative in an argument that needs one")
        if not callable(formula):
            return formula
        return memory.stored(self.call(self.unwrapped(formula), given, {}))


def _offer_callback(block: ir.Block, result: Any, call: tuple[object, str]) -> None:
    """A composite's inner steps may forbid a later write that the function itself allows."""
    freezes = [statement for statement in ir.walk(block) if isinstance(statement, ir.Freeze)]
    if not any(freeze.pointer is getattr(result, "pointer", None) for freeze in freezes):
        for freeze in freezes:
            freeze.refusal.call = freeze.refusal.call or call


def _is_a_helper(f: Any) -> bool:
    return isinstance(f, FunctionType) and f.__module__.startswith(_HELPERS)


def _can_call_back(rule: Rule) -> bool:
    """A function with a constant result may be there for its side effects, unless it is NumPy's."""
    if isinstance(rule, NonDifferentiable):
        return rule.name.startswith(("numpy.", "scipy.")) and rule.function not in _IMPURE
    return True


def checked(f: Any, lowering: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    """Call a lowering, which refuses an argument by having no parameter for it."""
    try:
        return lowering(*args, **kwargs)
    except Declined:
        raise
    except (TypeError, ValueError) as error:
        name = f if isinstance(f, str) else name_of(f)
        detail = re.sub(r"^\S+\(\) ", "it ", str(error))
        raise Declined(f"this call of {name} is outside the native subset: {detail}") from error


def _stopped(tree: Any) -> Any:
    match tree:
        case Numeric():
            return detached(tree)
        case Complex():
            return tree.each(detached)
        case tuple():
            return new_tuple(type(tree), map(_stopped, tree))
        case Container(cls, items) if cls in (list, dict) or has_only_fields(tree):
            return Container(cls, {k: _stopped(v) for k, v in items.items()}, made_here())
        case Outside() | Mutable() | Bound() | Maybe() | Conflict():
            raise Declined(f"the gradient of {describe(tree)} cannot be stopped by the native tier")
    return tree
