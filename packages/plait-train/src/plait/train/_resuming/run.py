"""One call of `fit`, and what tells its run from any other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from plait import functors, nn

from .. import _torch
from .._callbacks import Callback
from .._distributed.world import Solo
from .._early_stopping import EarlyStopping
from .._evaluate import Metrics
from .._generators import Generators, generators_held_by, generators_in
from .._history import History
from .._loader import DataLoader
from .arrays import describe_values
from .code import is_same_code
from .description import Describer, Description, digest

HELD = "held."
"""Starts the names of the generators inside the data, which a checkpoint need not have."""


@dataclass(frozen=True)
class Run:
    """What `fit` was given. ``keywords`` are those for the loss."""

    loss: Callable[..., Any]
    has_aux: bool
    model: Any
    data: Iterable[Any]
    validation: Iterable[Any] | None
    metrics: Metrics
    keywords: dict[str, Any]
    callbacks: Sequence[Callback]
    history: History
    world: Solo

    def generators(self) -> Generators:
        """Those that differ between the ranks. Any source of batches may offer an ``rng``."""
        loaders = {name: getattr(source, "rng", None) for name, source in self._sources().items()}
        return generators_in({"model": self.model, **loaders, **self.keywords})

    def saved_generators(self) -> Generators:
        """All that draws random numbers, with what data sets and samplers hold."""
        found = self.generators()
        for name, source in self._sources().items():
            held = {}
            if isinstance(source, DataLoader):
                held = source._generators() | generators_held_by({"sampler": source.sampler})
            elif _torch.draws_by_default(source):
                held = generators_held_by(source)
            found |= {f"{HELD}{name}.{key}": rng for key, rng in held.items()}
        return found

    def _sources(self) -> dict[str, Any]:
        return {"data": self.data, "validation": self.validation}

    def identity(self) -> Description:
        """Describe what decides the steps and the curves, apart from what a checkpoint restores."""
        rules = self.history.state.rules
        parts = {"loss": self.loss, "data": self.data, "rng": self.keywords.get("rng")}
        if self.validation is not None:
            parts["validation"] = self.validation
        parts |= {f"metrics.{name}": metric for name, metric in self.metrics.items()}
        for at, rule in enumerate(rules):
            parts |= {f"optimiser.{at}.{name}": value for name, value in vars(rule).items()}
        identity = {"optimiser": ", ".join(type(rule).__name__ for rule in rules)}
        describer = self._describer()
        for name, part in parts.items():
            identity |= describer.describe(name, part)
        return identity | describer.describe("model", self._settings(), has_arrays=False)

    def weights(self) -> Description:
        return {name: describe_values(x) for name, x in nn.state(self.model, copy=False).items()}

    def callback_digest(self, callback: Callback) -> str:
        return digest(self._describer().describe("callback", callback))

    def may_stop(self) -> bool:
        """Tell whether any callback has code that ends a run."""
        describer = self._describer()
        describer.describe("callbacks", self.callbacks)
        stops_early = any(isinstance(callback, EarlyStopping) for callback in self.callbacks)
        return stops_early or not describer.words.isdisjoint({"stop", "stopped"})

    def _describer(self) -> Describer:
        # Leaves other than arrays are settings, and equal tuples may be one object by chance.
        settings = {id(x) for x in functors.fleaves(self.model) if not functors.is_array(x)}
        parts = functors.fcollect(self.model)
        return Describer(x for x in parts if id(x) not in settings and not isinstance(x, tuple))

    def _settings(self) -> Any:
        """A copy of the model in which the numbers that a checkpoint replaces leave only dtypes."""
        flat = functors.flatten(self.model)
        trainable = set(flat.trainable)
        return flat.rebuild(
            [
                _dtype(leaf) if at in trainable or hasattr(leaf, "dtype") else leaf
                for at, leaf in enumerate(flat.leaves)
            ]
        )


def _dtype(leaf: Any) -> Any:
    return leaf.dtype if functors.is_array(leaf) else None


def differences(saved: Description, ours: Description, left: Description) -> dict[str, str]:
    """Give the saved words for each part that differs, unless the run itself has changed it.

    A part that only one side has does not count: where it matters, what holds it differs too.
    """
    return {
        name: saved[name]
        for name, words in ours.items()
        if name in saved
        and words not in (saved[name], left.get(name))
        and not is_same_code(saved[name], words)
    }
