"""The random generators of a run: finding them, and keeping their states."""

import copy
import functools
import inspect
import random
from collections.abc import Sized
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plait import functors
from plait.devices.frames import is_pandas
from plait.functors.origins import is_installed, is_standard

from . import _torch
from ._members import CONTAINERS, members

Generators = dict[str, Any]

_KINDS = np.random.Generator | np.random.RandomState
_CALLED = "__getitem__", "__iter__", "__call__"
_MOST_DEPTH = 6
_MOST_ITEMS = 64


def generators_in(tree: Any) -> Generators:
    """Find a tree's generators, by dotted path."""
    pairs = functors.fleaves_with_path(tree)
    return {str(path): leaf for path, leaf in pairs if isinstance(leaf, _KINDS)}


def generators_held_by(holder: Any) -> Generators:
    """Find the generators that a data set, a sampler or a collate function leads to."""
    found, seen = {}, {id(holder): holder}
    queue: list[tuple[tuple[Any, ...], Any]] = [((), holder)]
    for path, value in queue:
        if isinstance(value, _KINDS | random.Random) or _torch.is_generator(value):
            if not isinstance(value, random.SystemRandom):
                found[".".join(map(str, path))] = value
        elif len(path) < _MOST_DEPTH:
            for key, part in _parts(value).items():
                if id(part) not in seen:
                    seen[id(part)] = part
                    queue.append(((*path, key), part))
    return found


def _parts(value: Any) -> dict[Any, Any]:
    """What an object holds, and what the user's code in it names."""
    if isinstance(value, FunctionType):
        with suppress(ValueError):  # A variable that it encloses has no value yet.
            if not is_installed(value.__module__ or "__main__"):
                return {**(used := inspect.getclosurevars(value)).globals, **used.nonlocals}
        return {}
    if isinstance(value, MethodType):
        return {"self": value.__self__, "function": value.__func__}
    if isinstance(value, functools.partial):
        return {"function": value.func, "args": value.args, **value.keywords}
    if isinstance(value, CONTAINERS):  # A long one holds samples.
        return {} if isinstance(value, Sized) and len(value) > _MOST_ITEMS else members(value)
    is_data = functors.is_array(value) or is_pandas(value)
    if is_data or isinstance(value, type | ModuleType) or is_standard(type(value).__module__):
        return {}
    methods = {name: getattr(type(value), name, None) for name in _CALLED}
    implied = {"torch": _torch.default_generator()} if _torch.draws_by_default(value) else {}
    return members(value) | methods | implied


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
        except (ValueError, TypeError, LookupError, OverflowError, RuntimeError) as error:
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
    if _torch.is_generator(rng):
        return {"state": _torch.state_of(rng), "spawned": 0}
    if isinstance(rng, random.Random):
        return {"state": rng.getstate(), "spawned": 0}
    if isinstance(rng, np.random.RandomState):
        return {"state": rng.get_state(legacy=False), "spawned": 0}
    return {"state": rng.bit_generator.state, "spawned": _spawned(rng)}


def _set_state(rng: Any, saved: dict[str, Any]) -> None:
    if _torch.is_generator(rng):
        _torch.set_state(rng, saved["state"])
    elif isinstance(rng, random.Random):
        version, words, gaussian = saved["state"]
        rng.setstate((version, tuple(words), gaussian))
    elif isinstance(rng, np.random.RandomState):
        rng.set_state(saved["state"])
    else:
        rng.bit_generator.state = saved["state"]
        # The count of children is not part of that state, and only a constructor can set it.
        if saved["spawned"] != _spawned(rng):
            seeds = rng.bit_generator.seed_seq
            type(seeds).__init__(seeds, **seeds.state | {"n_children_spawned": saved["spawned"]})


def _spawned(rng: Any) -> int:
    return getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def _listed(leaf: Any) -> Any:
    return leaf.tolist() if hasattr(leaf, "tolist") else leaf
