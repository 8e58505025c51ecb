"""The program being written, and the blocks of it that are open."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from .atoms import INT, Atom, DType, const, current_writer, simplified
from .declined import Declined
from .statements import Assign, Block, Statement

T = TypeVar("T")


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
        has_raveled_a_vector: NumPy would have copied it, if it is part of a strided input.
        line: Where the user's code now is.
        traced: The function whose branchless form is being traced, if any.
    """

    def __init__(self, *, is_regular: bool = True, keeps_items: bool = False) -> None:
        self.scopes = [Scope()]
        self.is_regular, self.keeps_items, self.is_tracking = is_regular, keeps_items, True
        self.pending: dict[int, Any] = {}
        self.has_copied_a_box = self.has_raveled_a_vector = False
        self.line = ""
        self.traced: object = None

    def __enter__(self) -> Block:
        self._token = current_writer.set(self)
        return self.scopes[0].block

    def __exit__(self, *_: object) -> None:
        current_writer.reset(self._token)

    def assign(self, name: str, args: tuple[Atom, ...], dtype: DType) -> Atom:
        """Write an operation. A repeated one is shared, and integer work is moved out of loops."""
        scopes, factors = self.scopes, None
        key: Any = (name, args, dtype)
        if name == "multiply" and dtype == INT:
            factors = key = tuple(sorted(args[0].factors + args[1].factors, key=lambda a: a.serial))
        for scope in scopes:
            if key in scope.known:
                return scope.known[key]
        # A statement is added to its block when it is complete, so this lands before any open loop.
        level = len(scopes) - 1
        if dtype.kind != "f":
            level = min(level, max(arg.depth for arg in args))
        target = scopes[level].known[key] = Atom(dtype, level)
        target.factors = factors or target.factors
        if dtype == INT and name in ("add", "subtract") and args[1].value in range(-16, 17):
            step = args[1].value if name == "add" else -args[1].value
            target.least, target.most = args[0].least + step, args[0].most + step
        elif dtype == INT and name == "add":
            target.least = args[0].least + args[1].least
        elif dtype == INT and name == "negative":
            target.most = -args[0].least
        if not target.is_float and all(arg.example is not None for arg in args):
            folded = simplified(name, tuple(const(arg.example, arg.dtype) for arg in args), dtype)
            target.example = None if folded is None else folded.value
        scopes[level].block.append(Assign(target, name, args))
        return target


builder = cast(Callable[[], Builder], current_writer.get)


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


def later(write: Callable[[T], None]) -> Callable[[T], Block]:
    """Let a pass write a block that follows this point, with what is known here about sizes."""
    state = builder()
    equal = {size: other for scope in state.scopes for size, other in scope.equal.items()}
    is_regular, line = state.is_regular, state.line

    def written(argument: T) -> Block:
        with Builder(is_regular=is_regular) as block:
            builder().scopes[0].equal, builder().line = dict(equal), line
            write(argument)
        return block

    return written


@contextmanager
def untracked() -> Iterator[None]:
    """A stretch whose reads, writes and results carry no derivative."""
    state = builder()
    was_tracking, state.is_tracking = state.is_tracking, False
    try:
        yield
    finally:
        state.is_tracking = was_tracking
