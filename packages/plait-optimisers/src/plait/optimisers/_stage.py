"""The parts of a state."""

from dataclasses import dataclass

from ._rule import Memory, Rule


@dataclass(slots=True)
class Slot:
    """One rule's dealings with one parameter, which it has been applied to ``count`` times."""

    index: int
    rule: Rule
    memory: Memory
    is_last: bool = True
    count: int = 0


@dataclass(slots=True)
class Stage:
    """One rule of a combination, as it was set up, and the step number for its schedule."""

    rule: Rule
    slots: list[Slot]
    steps: int = 0
