"""What an optimiser remembers between steps."""

from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from plait import functors
from plait.devices.extend import uninterrupted

from ._arrays import as_array, widen
from ._combine import Optimiser, assign, checked
from ._overlap import check_overlap
from ._queue import Queue
from ._rule import Memory, Rule, Sparse
from ._saving import describe, revive
from ._stage import Slot, Stage

# Kept beside the states, which stay plain data that can be copied, converted and pickled.
queues: "WeakKeyDictionary[State, Queue]" = WeakKeyDictionary()


@functors.functor(train_floats=False)
class State:
    """An optimiser's settings and memory for one model, as `setup` makes it.

    It is a tree, so `plait.devices` moves and converts it.

    Attributes:
        paths: For each parameter, in the order of ``functors.trainables(model)``, its dotted
            paths. Only a tied parameter has more than one.
        shapes: The shape of each parameter.
        frozen: Whether each parameter is frozen.

    >>> from plait.optimisers import Adam
    >>> setup(Adam(), {"weight": np.ones((2, 3)), "bias": None})
    <State of Adam for 1 parameter>
    """

    trainable = ()

    def __init__(
        self, stages: list[Stage], paths: list[list[str]], shapes: list[tuple[int, ...]]
    ) -> None:
        self._stages = stages
        self.paths = paths
        self.shapes = shapes
        self.frozen = [False] * len(paths)

    @property
    def rules(self) -> list[Rule]:
        """The optimisers in the `chain` or `by_path`, in order, with their initial settings."""
        return [stage.rule for stage in self._stages]

    @property
    def sparse(self) -> list[bool]:
        """Whether each parameter has a `Sparse` optimiser, and none that needs all its rows."""
        if not any(isinstance(stage.rule, Sparse) for stage in self._stages):
            return [False] * len(self.paths)
        slots = [slot for stage in self._stages for slot in stage.slots]
        chosen = {slot.index for slot in slots if isinstance(slot.rule, Sparse)}
        chosen -= {slot.index for slot in slots if not slot.rule._takes_rows}
        return [index in chosen for index in range(len(self.paths))]

    def __repr__(self) -> str:
        count = len(self.paths)
        return f"<State of {', '.join(self._names())} for {count} parameter{'s' * (count != 1)}>"

    def arrays(self) -> dict[str, Any]:
        """The arrays that the state holds, not copied, by names that a file can store."""
        return {
            f"{name}.{at}": item
            for name, _, slot in self._slots()
            for at, item in enumerate(slot.memory)
            if functors.is_array(item)
        }

    def settle(self) -> None:
        """Wait for the steps that `queue_step` has left with the device, and fetch their counts.

        Call it before you copy, move or pickle such a state. `record`, `step` and `update` call it.
        """
        if self in queues:
            uninterrupted(lambda: queues.pop(self).settle())

    def record(self) -> dict[str, Any]:
        """What has happened since `setup`, beside the changes to `arrays`, as data for JSON.

        The settings given to `setup` are not in it, and those that `adjust` changed are.
        """
        self.settle()
        return {
            "rules": self._names(),
            "steps": [stage.steps for stage in self._stages],
            "frozen": [names[0] for names, f in zip(self.paths, self.frozen, strict=True) if f],
            "slots": {name: describe(slot, stage.rule) for name, stage, slot in self._slots()},
        }

    def restore(self, record: dict[str, Any], arrays: Mapping[str, Any]) -> None:
        """Load a saved `record` and `arrays`. If they do not fit, raise and change nothing."""
        if record["rules"] != self._names():
            raise ValueError(
                f"The saved optimiser is {record['rules']}, and this one is {self._names()}."
            )
        names = {name for name, _, _ in self._slots()}
        if odd := sorted(names.symmetric_difference(record["slots"])):
            raise ValueError(f"Only one of the saved optimiser and this one has {odd}.")
        stages = []
        for at, (stage, steps) in enumerate(zip(self._stages, record["steps"], strict=True)):
            slots = revive(stage, [self._name(at, s) for s in stage.slots], record["slots"], arrays)
            stages.append(Stage(stage.rule, slots, int(steps)))
        revived = State(stages, self.paths, self.shapes)
        if extra := sorted(arrays.keys() - revived.arrays().keys()):
            raise ValueError(f"The saved optimiser has arrays {extra}, and this one does not.")
        frozen = set(record["frozen"])
        self._stages, self.frozen = stages, [names[0] in frozen for names in self.paths]

    def _names(self) -> list[str]:
        return [type(rule).__name__ for rule in self.rules]

    def _name(self, at: int, slot: Slot) -> str:
        return f"{at}.{self.paths[slot.index][0]}"

    def _slots(self) -> Iterator[tuple[str, Stage, Slot]]:
        for at, stage in enumerate(self._stages):
            for slot in stage.slots:
                yield self._name(at, slot), stage, slot

    def _copy(self) -> "State":
        stages = [
            Stage(stage.rule, [_copied(slot) for slot in stage.slots], stage.steps)
            for stage in self._stages
        ]
        state = State(stages, self.paths, self.shapes)
        state.frozen = self.frozen.copy()
        return state


def setup(rule: Optimiser, model: Any) -> State:
    """Make an optimiser's state for a model, which may be any tree of parameters.

    >>> from plait.optimisers import Adam, ClipNorm, chain
    >>> setup(chain(ClipNorm(1.0), Adam()), [np.ones(2), np.ones(3)])
    <State of ClipNorm, Adam for 2 parameters>
    """
    checked(rule)
    flat = functors.flatten(model)
    functors.check_trainable(flat)
    if not flat.parameters:
        raise ValueError(
            f"The model, of type {type(model).__name__}, has nothing to train. Parameters are "
            "float arrays and numbers; a class that holds them must be an nn.Module or a @functor."
        )
    check_overlap(flat)
    every_path = flat.all_paths()
    paths = [[str(path) for path in every_path[at]] for at in flat.trainable]
    xs = [as_array(leaf) for leaf in flat.parameters]

    stages = []
    latest: dict[int, Slot] = {}
    for single, indices in assign(rule, list(range(len(xs))), paths):
        slots = [Slot(index, single, _initial(single, xs[index])) for index in indices]
        for slot in slots:
            if (earlier := latest.get(slot.index)) is not None:
                _check_order(earlier.rule, single)
                earlier.is_last = False
            latest[slot.index] = slot
        stages.append(Stage(single, slots))
    return State(stages, paths, [x.shape for x in xs])


def _initial(rule: Rule, x: Any) -> Memory:
    memory = rule.init(widen(x, x) if rule._widens else x)
    if not isinstance(memory, tuple):
        raise TypeError(
            f"{type(rule).__name__}.init returned a {type(memory).__name__}. Return a tuple of "
            "arrays and numbers."
        )
    if rule.init.__module__.startswith("plait.optimisers."):
        return memory  # These are new arrays, and copying their zeros would make them take memory.
    return tuple(_private(item) for item in memory)


def _private(item: Any) -> Any:
    return np.copy(item) if hasattr(item, "dtype") else item


def _copied(slot: Slot) -> Slot:
    memory = tuple(_private(item) for item in slot.memory)
    return Slot(slot.index, slot.rule, memory, slot.is_last, slot.count)


def _check_order(earlier: Rule, later: Rule) -> None:
    if earlier.comes_last and not later.comes_last:
        first, second = type(earlier).__name__, type(later).__name__
        raise ValueError(
            f"{first} needs the final change of each parameter, but {second} follows it. Write "
            f"chain({second}(...), {first}(...))."
        )
