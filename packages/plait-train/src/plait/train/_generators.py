"""The random generators of a run: finding them, and keeping their states."""

import copy
from typing import Any

import numpy as np

from plait import functors

Generators = dict[str, Any]


def generators_in(tree: Any) -> Generators:
    """Find a tree's generators, by dotted path."""
    kinds = np.random.Generator | np.random.RandomState
    pairs = functors.fleaves_with_path(tree)
    return {str(path): leaf for path, leaf in pairs if isinstance(leaf, kinds)}


def states_of(generators: Generators) -> dict[str, Any]:
    """Give each generator's state as data for JSON."""
    return {name: functors.fmap(_listed, _state(rng)) for name, rng in generators.items()}


def check_states(generators: Generators, states: dict[str, Any]) -> None:
    """Raise a ValueError if `set_states` would fail."""
    if odd := sorted(generators.keys() ^ states.keys()):
        raise ValueError(f"Only one of the saved run and this one has the generators {odd}.")
    for name, rng in generators.items():
        try:
            _set_state(copy.deepcopy(rng), states[name])
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ValueError(f"The generator {name} cannot take its state: {error}.") from error


def set_states(generators: Generators, states: dict[str, Any]) -> None:
    for name, rng in generators.items():
        _set_state(rng, states[name])


def diverge(generators: Generators, rank: int) -> None:
    """Give a rank streams of its own, so that the ranks do not all draw the same masks."""
    if rank == 0:
        return
    for rng in {id(rng): rng for rng in generators.values()}.values():
        seed = [*rng.bytes(32), rank]
        if isinstance(rng, np.random.RandomState):
            rng.seed(seed)
        else:
            rng.bit_generator.state = type(rng.bit_generator)(seed).state


def _state(rng: Any) -> dict[str, Any]:
    if isinstance(rng, np.random.RandomState):
        return {"state": rng.get_state(legacy=False), "spawned": 0}
    return {"state": rng.bit_generator.state, "spawned": _spawned(rng)}


def _set_state(rng: Any, saved: dict[str, Any]) -> None:
    if isinstance(rng, np.random.RandomState):
        rng.set_state(saved["state"])
        return
    rng.bit_generator.state = saved["state"]
    # The count of children is not part of that state, and only spawning changes it.
    for _ in range(saved["spawned"] - _spawned(rng)):
        rng.bit_generator.seed_seq.spawn(1)


def _spawned(rng: Any) -> int:
    return getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def _listed(leaf: Any) -> Any:
    return leaf.tolist() if hasattr(leaf, "tolist") else leaf
