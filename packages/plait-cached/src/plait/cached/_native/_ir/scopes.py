"""The program being written, and the blocks of it that are open."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .._declined import Declined
from .statements import Block, Statement

if TYPE_CHECKING:
    from .atoms import Atom


class Scope:
    """A block being written, and what is known inside it."""

    def __init__(self) -> None:
        self.block: Block = []
        self.known: dict[Any, Atom] = {}
        self.equal: dict[Atom, Atom] = {}


class Builder:
    """The state of one program being written.

    Attributes:
        is_regular: Take sizes that broadcast together, or are carried by a loop, to be equal.
        keeps_items: Carry an item from step to step as Python does, though that rules out vectors.
        is_tracking: Derivatives flow through what is now written.
        pending: By identity, the elementwise results that nothing has used or stored yet.
        has_copied_a_box: An array of rank 0 has been copied where NumPy may have made a view.
        line: Where the user's code now is.
    """

    def __init__(self, *, is_regular: bool = True, keeps_items: bool = False) -> None:
        self.scopes = [Scope()]
        self.is_regular, self.keeps_items, self.is_tracking = is_regular, keeps_items, True
        self.pending: dict[int, Any] = {}
        self.has_copied_a_box = False
        self.line = ""

    def __enter__(self) -> Block:
        self._token = _current.set(self)
        return self.scopes[0].block

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Builder] = ContextVar("builder")
builder = _current.get


def depth() -> int:
    return len(builder().scopes) - 1


def emit(statement: Statement) -> None:
    builder().scopes[-1].block.append(statement)


def refusal(reason: str) -> Declined:
    """A refusal that names the present line, for a later stage to raise if it must."""
    return Declined(reason, builder().line)


@contextmanager
def inside(scope: Scope | None = None) -> Iterator[Scope]:
    """Write into a block, which the caller then puts in a statement."""
    scopes = builder().scopes
    scopes.append(scope or Scope())
    try:
        yield scopes[-1]
    finally:
        scopes.pop()


@contextmanager
def outermost() -> Iterator[None]:
    """Write ahead of every block that is open."""
    state = builder()
    scopes, state.scopes = state.scopes, state.scopes[:1]
    try:
        yield
    finally:
        state.scopes = scopes


@contextmanager
def untracked() -> Iterator[None]:
    """A stretch whose reads, writes and results carry no derivative."""
    state = builder()
    was_tracking, state.is_tracking = state.is_tracking, False
    try:
        yield
    finally:
        state.is_tracking = was_tracking
