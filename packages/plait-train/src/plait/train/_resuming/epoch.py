"""Going through the batches of an epoch, from its start or from where a checkpoint left off."""

import itertools
import sys
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from plait import functors

from .._batches import Weighted, skips_unread, weighted
from .._distributed.world import Solo
from .._extras import Means
from .._generators import Generators, set_states, states_of
from .arrays import describe_values, holds_values
from .description import digest


@dataclass
class Epoch:
    """How far an epoch has come on this rank.

    An iterator cannot be saved. It is made again from the generators as they were at the start,
    and wound on to the same place.

    Attributes:
        draws: The states of the run's generators when the epoch began.
        batches: How many this rank has taken.
        means: Of the loss and its extra values, so far.
        last_checksum: Of the latest batch before the save, or of a sampler's order, to tell whether
            the data repeats.
    """

    draws: dict[str, Any]
    batches: int = 0
    means: Means = field(default_factory=Means)
    last_checksum: str | None = None
    _last: Any = None

    def record(self) -> dict[str, Any]:
        checksum = self.last_checksum if self._last is None else _checksum(self._last)
        parts = {"draws": self.draws, "batches": self.batches, "sums": self.means.sums}
        return parts | {"last_checksum": checksum}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        means = Means({name: [*map(float, pair)] for name, pair in record["sums"].items()})
        return cls(dict(record["draws"]), int(record["batches"]), means, record["last_checksum"])

    def rest(
        self, data: Iterable[Any], generators: Generators, world: Solo
    ) -> Generator[Weighted, None, None]:
        """Yield the batches that are still to come."""
        if self.batches:
            pairs = self._wound_on(data, generators, world)
        else:
            pairs = weighted(data, world, note=self._note)
        is_replayed = not skips_unread(data)
        for batch, weight in pairs:
            self.batches += 1
            if is_replayed:
                self._note(batch)
            yield batch, weight

    def _note(self, last: Any) -> None:
        self._last = last

    def _wound_on(
        self, data: Iterable[Any], generators: Generators, world: Solo
    ) -> Iterator[Weighted]:
        known = {name: rng for name, rng in generators.items() if name in self.draws}
        now = states_of(known)
        set_states(known, self.draws)
        try:
            if skips_unread(data):
                pairs = weighted(data, world, self.batches, self._note)
            else:
                pairs = weighted(data, world)
                self._note(next(itertools.islice(pairs, self.batches - 1, None), (None,))[0])
        finally:
            set_states(known, now)
        if self.last_checksum not in (None, _checksum(self._last)):
            print(
                f"The data did not give its first {self.batches} batches as it did before, so the "
                "rest of this epoch may repeat some samples and miss others. Let the data, or its "
                "sampler, draw from an attribute rng, which fit saves.",
                file=sys.stderr,
                flush=True,
            )
        return pairs


def _checksum(batch: Any) -> str:
    leaves = enumerate(functors.fleaves(batch))
    return digest({str(at): describe_values(x) for at, x in leaves if holds_values(x)})
