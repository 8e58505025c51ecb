"""Joining optimisers: one after another, or side by side on different parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._paths import Path, components, select
from ._rule import Rule


@dataclass(frozen=True)
class Chained:
    rules: tuple["Optimiser", ...]


@dataclass(frozen=True)
class ByPath:
    rules: dict[Path, "Optimiser"]
    default: "Optimiser"


Optimiser: TypeAlias = Rule | Chained | ByPath
"""What `setup` takes: a single optimiser, or what `chain` or `by_path` gives."""


def chain(*rules: Optimiser) -> Optimiser:
    """Join optimisers, so that each takes the result of the one before it as its gradient.

    >>> from plait.optimisers import ClipNorm, Descent, setup, update
    >>> update(setup(chain(ClipNorm(1.0), Descent(0.5)), 3.0), 3.0, 100.0)[1]
    2.5
    """
    return Chained(tuple(map(checked, rules)))


def by_path(rules: Mapping[Any, Optimiser], default: Optimiser) -> Optimiser:
    """Give the parameters below each path their own optimiser. The longest matching path wins.

    A path starts at the root and matches whole components. ``*`` stands for any one component,
    and ``**`` for any number of them.

    >>> from plait.optimisers import Descent, setup, update
    >>> model = {"body": 1.0, "head": 1.0}
    >>> state = setup(by_path({"head": Descent(0.5)}, default=Descent(0.25)), model)
    >>> update(state, model, {"body": 1.0, "head": 1.0})[1]
    {'body': 0.75, 'head': 0.5}
    """
    return ByPath({path: checked(rule) for path, rule in rules.items()}, checked(default))


def checked(rule: Any) -> Optimiser:
    if isinstance(rule, Rule) and getattr(rule, "__slots__", None):
        raise TypeError(f"An optimiser needs a __dict__. Remove the slots of {rule!r}.")
    if isinstance(rule, Rule | Chained | ByPath):
        return rule
    is_class = isinstance(rule, type)
    got = f"the class {rule.__name__}" if is_class else f"one of type {type(rule).__name__}"
    raise TypeError(f"An optimiser is an object such as Adam(1e-3), and got {got}.")


def assign(
    rule: Optimiser, indices: list[int], names: Sequence[Sequence[str]]
) -> Iterator[tuple[Rule, list[int]]]:
    """Yield the single rules of a combination, in order, with the parameters that each serves."""
    if isinstance(rule, Rule):
        yield rule, indices
    elif isinstance(rule, Chained):
        for link in rule.rules:
            yield from assign(link, indices, names)
    else:
        remaining = set(indices)
        for path in sorted(rule.rules, key=lambda path: -len(components(path))):
            chosen = remaining.intersection(select(path, names))
            remaining -= chosen
            yield from assign(rule.rules[path], sorted(chosen), names)
        yield from assign(rule.default, sorted(remaining), names)
