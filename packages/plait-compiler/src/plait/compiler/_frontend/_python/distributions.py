"""Families of distributions, such as `scipy.stats.norm`, free and frozen.

Freezing only notes the arguments. Each method is compiled as the family's own, by its rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plait import rules
from plait.rules.engine import is_family, thaw_for

from ..._ir.declined import Declined
from .._numpy.elementwise import builtin_rule
from . import builtins
from .objects import Bound, Outside, storable
from .records import Records
from .statements import Statements


@dataclass(eq=False)
class Frozen(Bound):
    """A family, which is held as the function, with the arguments that it was called with."""

    description = "a frozen distribution"


class Distributions(Records):
    """Takes the calls and the attributes of distributions, and leaves the rest to its bases."""

    def freeze(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Frozen | None:
        """Call a family. Give None for anything else."""
        if (family := self._family(f)) is None:
            return None
        builtin_rule(family)
        return Frozen(family, (*map(storable, args),), {k: storable(v) for k, v in kwargs.items()})

    def attribute(self, value: Any, name: str) -> Any:
        if (family := self._family(value)) is not None:
            return self._method(family, name)
        if isinstance(value, Outside) and thaw_for(value.example) is not None:
            value = self._thawed(value, name)
        if isinstance(value, Frozen):
            return Bound(_at_a_point, (self._method(value.function, name), value))
        return super().attribute(value, name)

    def _family(self, value: Any) -> Any:
        """Tie the rule to the family that a value is, and give it. Give None for any other."""
        family = value.example if isinstance(value, Outside) else value
        if not (callable(family) and is_family(family)):
            return None
        if isinstance(value, Outside):
            self.inputs.refuse_if(f"{value.name} is not {self.inputs.constant(family)}")
        return family

    def _method(self, family: Any, name: str) -> Any:
        method, constant = getattr(family, name), self.inputs.constant
        if rules.rule_for(method) is None:
            raise Declined(f"`{name}` of a distribution is outside the native subset")
        self.inputs.refuse_if(
            f"getattr({constant(family)}, {constant(name)}) != {constant(method)}"
        )
        return method

    def _thawed(self, frozen: Outside, name: str) -> Frozen:
        """One that was made before the call, whose family and arguments are read at every call."""
        inputs, example, path = self.inputs, frozen.example, frozen.path
        if path is not None and any(leaf and leaf[: len(path)] == path for leaf in inputs.leaves):
            raise Declined("a frozen distribution is among the differentiated arguments")
        if name in vars(example):
            raise Declined(f"`{name}` of a frozen distribution is outside the native subset")
        inputs.refuse_if(f"{inputs.constant(name)} in vars({frozen.name})")
        builtin_rule(getattr(type(example), name, None))
        thaw: Any = thaw_for(example)
        held, args, kwargs = inputs.load(f"{inputs.constant(thaw)}({frozen.name})", thaw(example))
        if (family := self._family(held)) is None:
            raise Declined("a distribution of your own is outside the native subset")
        return Frozen(family, args, self.keywords_in(kwargs))


def _at_a_point(run: Statements, method: Any, frozen: Frozen, /, *args: Any, **kwargs: Any) -> Any:
    points = [*args, *kwargs.values()]
    if len(points) != 1 or not kwargs.keys() <= {"x", "k", "q"}:
        raise Declined("a method of a frozen distribution takes one argument")
    return run.call(method, [*points, *frozen.args], frozen.kwargs)


builtins.BUILTINS[_at_a_point] = _at_a_point
