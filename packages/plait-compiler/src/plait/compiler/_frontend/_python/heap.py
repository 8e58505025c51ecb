"""What the user's code can change, apart from arrays: variables, attributes, lists and dicts.

While compiling, these are changed in place, so that every name for an object sees a change. A
branch or a loop notes the `Changes` that its blocks make, takes them back, and joins them.

Where a name holds one object on one path and another on another, the join is a copy, which shares
its `Origin`s with both. A change to any of these *twins* makes the others `Stale`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ... import _ir as code
from ..._ir.declined import Declined
from .._numpy.values import Computed

MISSING: Any = type("Missing", (), {"description": "nothing"})()
_DEEPER_THAN_ANY = 2**62
_serials = itertools.count()


@dataclass(frozen=True)
class Conflict:
    """A variable whose type depends on the path taken. That matters only if it is read."""

    reason: str


class Origin:
    """The making of one object.

    Attributes:
        serial: It is larger for one that was made later.
        objects: Those that may be the object that was made.
    """

    def __init__(self, serial: int | None = None) -> None:
        self.serial = next(_serials) if serial is None else serial
        self.objects: list[Mutable] = []


Origins = frozenset[Origin]
OUTSIDE: Origins = frozenset({Origin()})
# A snapshot of an object's contents is not itself an object, so it has no origin.
CONTENTS: Origins = frozenset()


def made_here() -> Origins:
    return frozenset({Origin()})


class Namespace(dict[Any, Any]):
    """The variables of a call, or the attributes of an object.

    Attributes:
        depth: How many blocks enclosed its making.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self.depth = code.depth()

    def __eq__(self, other: object) -> bool:
        return self is other

    def __setitem__(self, key: Any, value: Any) -> None:
        Place(self, key).store(value)

    def assign(self, values: dict[Any, Any]) -> None:
        for key, value in values.items():
            self[key] = value


class Mutable(Computed):
    """An object with an identity. Its class is part of its contents, since a list's may change.

    Attributes:
        origins: Two objects that share none are different.
        depth: How many blocks enclosed its making.
        version: How many changes to it have been written, on any path.
    """

    origins: Origins
    version = 0

    def __post_init__(self) -> None:
        self.depth = code.depth() if self.origins else _DEEPER_THAN_ANY
        for origin in self.origins - OUTSIDE:
            origin.objects.append(self)

    def contents(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), origins=CONTENTS, depth=_DEEPER_THAN_ANY)
        return copy

    def become(self, contents: Mutable) -> None:
        """Make a change that the user's code asks for."""
        self.prepare_change()
        Place(self).store(contents)

    def prepare_change(self) -> None:
        if self.origins & OUTSIDE:
            what = getattr(self, "description", "an object")
            raise Declined(f"{what} is changed that was not made in the function")
        self.version += 1
        for twin in [twin for origin in self.origins for twin in origin.objects]:
            if twin is not self and not isinstance(twin, Stale):
                Place(twin).store(_CHANGED_AS_ANOTHER)


@dataclass(eq=False)
class Stale(Mutable):
    """An object whose contents are not known. That matters only if it is used."""

    conflict: Conflict
    origins: Origins = CONTENTS

    @property
    def description(self) -> str:
        return f"an object with no one type ({self.conflict.reason})"


_CHANGED_AS_ANOTHER = Conflict(
    "on some paths it is the same object as another, which has been changed since"
)


class Place(NamedTuple):
    """One entry of a namespace, or all the contents of an object."""

    holder: Namespace | Mutable
    key: Any = None

    def load(self) -> Any:
        if isinstance(self.holder, Namespace):
            return self.holder.get(self.key, MISSING)
        return self.holder.contents()

    def store(self, value: Any) -> None:
        if (changes := _open.get()) is not None:
            changes.note(self)
        self.exchange(value)

    def exchange(self, value: Any) -> Any:
        """Store a value unnoticed, and give the one that was there."""
        holder, old = self.holder, self.load()
        if isinstance(holder, Mutable):
            contents = Stale(value) if isinstance(value, Conflict) else value
            identity = {name: getattr(holder, name) for name in ("origins", "depth", "version")}
            holder.__class__, holder.__dict__ = type(contents), vars(contents) | identity
        elif value is MISSING:
            holder.pop(self.key, None)
        else:
            dict.__setitem__(holder, self.key, value)
        return old


class Changes:
    """Those that one block makes. They hold only inside `applied`."""

    def __init__(self) -> None:
        self._depth = code.depth()
        self._others: dict[Place, Any] = {}  # What each place holds when it does not hold this.

    @property
    def places(self) -> list[Place]:
        """The changed places that outlive the block."""
        return [place for place in self._others if place.holder.depth <= self._depth]

    def note(self, place: Place) -> None:
        if place not in self._others:
            self._others[place] = place.load()

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _open.set(self)
        try:
            with self.reversed():
                yield
        finally:
            _open.reset(token)

    @contextmanager
    def reversed(self) -> Iterator[None]:
        """Inside `applied`, look at things as they were before the block."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    def _exchange(self) -> None:
        self._others = {place: place.exchange(other) for place, other in self._others.items()}


_open: ContextVar[Changes | None] = ContextVar("changes", default=None)


@contextmanager
def watching() -> Iterator[Changes]:
    """Note changes, and keep them."""
    changes = Changes()
    with changes.applied():
        yield changes
        made = {place: place.load() for place in changes._others}
    for place, value in made.items():
        place.store(value)
