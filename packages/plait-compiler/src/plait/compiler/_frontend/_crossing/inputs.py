"""What a part reads, and the objects that it may change."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._complex.values import Complex
from .._numpy import memory
from .._python.heap import OUTSIDE, Origin
from .._python.inputs import Inputs
from .._python.objects import Container, Outside, Rows
from .._python.plain_data import owns
from .._python.sequences import counted


class NotLent(Exception):
    """An object is changed, so the part must be written again with that object's identity lent."""


def can_lend(example: Any) -> bool:
    """Tell an object whose whole state is in its ``__dict__``."""
    cls: Any = type(example)
    is_plain = cls is SimpleNamespace or cls.__new__ is object.__new__
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    if has_slots or not (is_plain and hasattr(example, "__dict__")):
        return False
    return all(type(name) is str and owns(example, name) for name in vars(example))


@dataclass
class Held:
    """An object of the caller's that a part reads.

    Attributes:
        name: Its variable in the code that fetches the inputs.
        value: What stands for it. If that is `Mutable`, the caller is told how it has changed.
        before: What it held at first.
    """

    example: Any
    name: str
    value: Any
    before: dict[Any, Any]


class PartInputs(Inputs):
    """Inputs that train if they are active now, wherever they are found.

    Args:
        rebound: The variables that no closure may read.
        lent: The identities of the objects whose attributes are assigned.

    Attributes:
        sources: For each input, the variable of the number, array or list that it comes from.
        held: Each list, dict and object that is read, by its identity.
        separated: The marks against writing to the halves of complex arrays, which are copies.
    """

    def __init__(
        self,
        is_active: Callable[[Any], bool],
        rebound: Collection[str],
        lent: Collection[int],
        *,
        pins_settings: bool,
    ) -> None:
        super().__init__({}, pins_settings=pins_settings)
        self._is_active, self._rebound, self._lent = is_active, rebound, lent
        self._whole: Outside | None = None  # A list or complex value that is being loaded as reals.
        self._named: dict[int, tuple[Outside, Any]] = {}
        self.separated: list[ir.Freeze] = []
        self.sources: list[str] = []
        self.held: dict[int, Held] = {}

    def variable(self, function: Outside, name: str) -> Any:
        if name in self._rebound and name in function.example.__code__.co_freevars:
            raise Declined(f"`{name}` changes, and a closure that was made earlier reads it")
        return super().variable(function, name)

    def _classify(self, found: Outside) -> Any:
        example, path = found.example, None
        source = (self._whole or found).example
        is_number = isinstance(example, float | complex | np.inexact | np.ndarray)
        if is_number and any(map(self._is_active, source if type(source) is list else [source])):
            path = (found.name,)
            self.leaves[path] = path
        if type(example) is np.ndarray and self._whole is None:
            return self._one_array(replace(found, path=path))
        if type(example) is range:
            self.refuse_if(f"type({found.name}) is not {self.constant(range)}")
            return counted(*[self.member(found, bound) for bound in ("start", "stop", "step")])
        if type(example) in (list, dict) or can_lend(example):
            return self._hold(found)
        return super()._classify(replace(found, path=path))

    def _one_array(self, found: Outside) -> Any:
        """Give one input for an array that has several names, so that it can be written to."""
        if id(found.example) not in self._named:
            self._named[id(found.example)] = found, super()._classify(found)
        first, value = self._named[id(found.example)]
        if first is not found:
            self.refuse_if(f"{found.name} is not {first.name}")
        return value

    def _hold(self, found: Outside) -> Any:
        """Give one value for an object, however many names lead to it."""
        example = found.example
        if (first := self.held.get(id(example))) is not None:
            self.refuse_if(f"{found.name} is not {first.name}")
            return first.value
        value = super()._classify(found)
        if isinstance(value, Outside) and id(example) in self._lent:
            self.refuse_if(f"tuple(vars({found.name})) != {self.constant(tuple(vars(example)))}")
            items = {name: self.member(found, name) for name in vars(example)}
            value = Container(type(example), items, OUTSIDE)
        origins = frozenset({Origin(-1)})  # It is older than anything that the part makes.
        if isinstance(value, Container):
            value = Container(value.cls, dict(value.items), origins)
        elif isinstance(value, Rows):
            state = code.builder()
            was_tracking, state.is_tracking = state.is_tracking, True
            value = Rows(memory.copied(value.buffer), value.length, value.scalar_type, origins)
            state.is_tracking = was_tracking
        before = dict(value.items) if isinstance(value, Container) else {}
        self.held[id(example)] = Held(example, found.name, value, before)
        return value

    def keep_distinct(self) -> None:
        """Require that no two of the objects become one, or keep their contents in one dict."""
        places = {}
        for held in self.held.values():
            if can_lend(held.example):
                places[id(vars(held.example))] = f"id(vars({held.name}))"
            else:
                places[id(held.example)] = f"id({held.name})"
        if len(places) < len(self.held):
            raise Declined("an object shares its `__dict__` with another value that is read")
        if len(places) > 1:
            self.refuse_if(f"len({{{', '.join(places.values())}}}) != {len(places)}")

    @contextmanager
    def _converting(self, found: Outside) -> Iterator[None]:
        self._whole = found
        try:
            yield
        finally:
            self._whole = None

    def _rows(self, found: Outside) -> Rows | None:
        with self._converting(found):
            return super()._rows(found)

    def _complex(self, found: Outside) -> Complex:
        block = code.builder().scopes[0].block
        start = len(block)
        with self._converting(found):
            value = super()._complex(found)
        if not value.ndim and isinstance(found.example, np.ndarray):
            raise Declined("a complex array of rank 0 is read that was made before this part")
        for half in value.parts if value.ndim else ():
            memory.freeze(
                memory.in_memory(half), "a complex array from before the part is written to"
            )
        self.separated += [x for x in block[start:] if isinstance(x, ir.Freeze)]
        return value

    def _register(self, found: Outside, given: ir.Input, text: str, value: Any) -> Any:
        self.sources.append((self._whole or found).name)
        return super()._register(found, given, text, value)
