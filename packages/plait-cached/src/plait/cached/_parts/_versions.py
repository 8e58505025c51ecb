"""Compiling a span for the types of its inputs, and again when a run shows the need."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

from plait.compiler import (
    Budget,
    Callbacks,
    Declined,
    PartCall,
    PartLauncher,
    Paused,
    Status,
    build_part,
)
from plait.rules.engine import generation

from .._native._rule import callback_vjp
from ._layouts import Order
from ._recording import are_finite
from ._scopes import Position
from ._spans import Span


@contextmanager
def declining() -> Iterator[None]:
    """Nothing that goes wrong in the compiler may stop a program that already runs."""
    try:
        yield
    except (Declined, Warning):
        raise
    except Exception as error:
        raise Declined(repr(error)) from None


class Terms(NamedTuple):
    """What a site is told by the plan that makes it.

    Attributes:
        stops: The statements that are left out of every part.
        impatience: It is given up if it stops more than once in so many entries.
        typical: About the seconds that the general tier takes for one entry.
        entries: How many times it was entered in the call that was timed.
        memory: The setting of `Cached`.
    """

    stops: Collection[Position]
    impatience: int
    typical: float
    entries: int
    memory: float | None


class Version:
    """The machine code for some types of input, of which some are active.

    Attributes:
        trusted_below: It may be used if its lists have fewer items than this. A list costs time as
            it crosses, so a version has another trial whenever they have grown much.
        orders: From those of the input arrays in each trial, to those that NumPy gave the outputs.
    """

    def __init__(self, span: Span, terms: Terms, *call: Any) -> None:
        self.generation, self.trusted_below = generation(), 0
        self.orders: dict[tuple[Order, ...], dict[int, Order]] = {}
        self._is_regular, self._budget = True, Budget(terms.memory)
        self._options = span.rebound, frozenset(terms.stops), Callbacks()
        self._compile(*call)

    def mend(self, status: Status, *call: Any) -> bool:
        """Compile again, if other code might finish a run that has stopped, and say if it has."""
        if status is Status.FULL:
            self._budget.tighten()
        elif status is Status.UNTYPED or (status is Status.IRREGULAR and self._is_regular):
            self._is_regular &= status is not Status.IRREGULAR
            self.trusted_below, self.orders = 0, {}
        else:
            return False
        self._compile(*call)
        return True

    def _compile(self, *call: Any) -> None:
        self.launcher = self._launcher_for(*call)
        self._without: dict[tuple[int, ...], PartLauncher] = {}

    def _launcher_for(
        self, f: FunctionType, args: list[Any], is_active: Any, unused: Collection[int] = ()
    ) -> PartLauncher:
        call, checkpoints = PartCall(f, args, is_active, *self._options), self._budget.checkpoints
        with declining():
            part = build_part(
                call, is_regular=self._is_regular, checkpoints=checkpoints, unused=unused
            )
            return PartLauncher(part, callback_vjp, self._budget)

    def backward(
        self, launcher: PartLauncher, call: Any, run: Paused, seeds: Any, unused: Any
    ) -> Any:
        """Run a backward pass, in which an output that has no cotangent gets one of zero.

        A product would turn that into a NaN if it met one. So then the part is compiled again
        without those outputs, if all that it was compiled for still holds.
        """
        cotangents = launcher.backward(run, seeds)
        if not unused or are_finite(cotangents) or launcher is not self.launcher:
            return cotangents
        if (key := tuple(unused)) not in self._without:
            if (fetched := launcher.fetch(*call, None)) is NotImplemented:
                return cotangents
            sources = [fetched[1][at] for at in launcher.trainable]
            active = {
                id(x) for found in sources for x in (found if type(found) is list else [found])
            }
            other = self._launcher_for(call[0], call[1], lambda x: id(x) in active, key)
            self._without[key] = other if other.trainable == launcher.trainable else launcher
        return self._without[key].backward(run, seeds)
