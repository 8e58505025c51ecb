"""What an optimiser remembers between steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import functors

from ._arrays import as_array, widen
from ._combine import Optimiser, assign, checked
from ._overlap import check_overlap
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
    """One rule of a combination. ``steps`` is the step number that its schedule is given."""

    name: str
    slots: list[Slot]
    steps: int = 0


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

    def __repr__(self) -> str:
        rules = ", ".join(stage.name for stage in self._stages)
        count = len(self.paths)
        return f"<State of {rules} for {count} parameter{'' if count == 1 else 's'}>"

    def arrays(self) -> dict[str, Any]:
        """The arrays that the state holds, not copied, by names that a file can store."""
        return {
            f"{name}.{at}": item
            for name, slot in self._slots()
            for at, item in enumerate(slot.memory)
            if functors.is_array(item)
        }

    def record(self) -> dict[str, Any]:
        """All that the state holds beside its `arrays` and schedules, as data that JSON takes."""
        slots = {
            name: {
                "count": slot.count,
                "memory": [None if functors.is_array(item) else item for item in slot.memory],
                "settings": {k: v for k, v in vars(slot.rule).items() if _is_plain(v)},
            }
            for name, slot in self._slots()
        }
        return {
            "rules": [stage.name for stage in self._stages],
            "steps": [stage.steps for stage in self._stages],
            "frozen": [names[0] for names, f in zip(self.paths, self.frozen, strict=True) if f],
            "slots": slots,
        }

    def restore(self, record: dict[str, Any]) -> None:
        """Take the counts, settings and frozen paths of a `record`: all of them, or none."""
        rules = [stage.name for stage in self._stages]
        if record["rules"] != rules:
            raise ValueError(f"the saved optimiser is {record['rules']}, and this one is {rules}")
        slots = dict(self._slots())
        if odd := sorted(slots.keys() ^ record["slots"].keys()):
            raise ValueError(f"only one of the saved optimiser and this one has {odd}")
        restored = {name: _restored(slot, record["slots"][name]) for name, slot in slots.items()}
        stages = list(zip(self._stages, map(int, record["steps"]), strict=True))
        frozen = set(record["frozen"])

        shared: list[Rule] = []  # Slots that share a rule object share one call of its kernel.
        for name, (rule, memory, count) in restored.items():
            twin = next((other for other in shared if _are_alike(rule, other)), None)
            if twin is None:
                shared.append(rule)
            slots[name].rule, slots[name].memory, slots[name].count = twin or rule, memory, count
        for stage, steps in stages:
            stage.steps = steps
        self.frozen = [names[0] in frozen for names in self.paths]

    def _slots(self) -> Iterator[tuple[str, Slot]]:
        for at, stage in enumerate(self._stages):
            for slot in stage.slots:
                yield f"{at}.{self.paths[slot.index][0]}", slot

    def _copy(self) -> "State":
        stages = [
            Stage(stage.name, [_copied(slot) for slot in stage.slots], stage.steps)
            for stage in self._stages
        ]
        state = State(stages, self.paths, self.shapes)
        state.frozen = self.frozen.copy()
        return state


def setup(rule: Optimiser, model: Any) -> State:
    """Make the state with which a rule trains a model, which may be any tree of parameters.

    >>> from plait.optimisers import Adam, ClipNorm, chain
    >>> setup(chain(ClipNorm(1.0), Adam()), [np.ones(2), np.ones(3)])
    <State of ClipNorm, Adam for 2 parameters>
    """
    checked(rule)
    flat = functors.flatten(model)
    if not flat.parameters:
        raise ValueError(
            f"The model, a {type(model).__name__}, has nothing to train. Parameters are float "
            "arrays and numbers; a class that holds them must be an nn.Module or a @functor."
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
        stages.append(Stage(type(single).__name__, slots))
    return State(stages, paths, [x.shape for x in xs])


def _initial(rule: Rule, x: Any) -> Memory:
    memory = rule.init(widen(x, x) if rule.widens else x)
    if not isinstance(memory, tuple):
        raise TypeError(
            f"{type(rule).__name__}.init returned a {type(memory).__name__}. Return a tuple of "
            "arrays and numbers."
        )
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


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _are_alike(a: Rule, b: Rule) -> bool:
    return type(a) is type(b) and all(
        mine is theirs or (_is_plain(mine) and _is_plain(theirs) and mine == theirs)
        for mine, theirs in zip(vars(a).values(), vars(b).values(), strict=True)
    )


def _restored(slot: Slot, saved: dict[str, Any]) -> tuple[Rule, Memory, int]:
    settings = {k: v for k, v in saved["settings"].items() if k in vars(slot.rule)}
    if "lr" not in settings and isinstance(getattr(slot.rule, "lr", None), int | float):
        raise ValueError("the saved optimiser follows a schedule, and this one has a fixed lr")
    memory = tuple(
        mine if theirs is None else theirs
        for mine, theirs in zip(slot.memory, saved["memory"], strict=True)
    )
    return slot.rule._with(**settings), memory, int(saved["count"])
