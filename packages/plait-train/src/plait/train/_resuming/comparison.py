"""Comparing a call of `fit` with the run that its checkpoint holds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from plait import devices, nn

from .._checkpoints.file import CheckpointError, Contents
from .._checkpoints.visits import last_left, visits_of
from .controls import AS_SET_UP, changed_from, controls_of
from .description import Description
from .run import Run, differences

_MOST_LISTED = 8


@dataclass(frozen=True)
class Start:
    """How a run began.

    Attributes:
        identities: Each rank's `Run.identity`.
        controls: What had been frozen and adjusted.
        weights: A checksum of each array of the model.
        was_fitted: Whether an earlier `fit` had trained the model, as the first of two stages.
    """

    identities: list[Description]
    controls: Description
    weights: Description
    was_fitted: bool

    def record(self) -> dict[str, Any]:
        """Give data for JSON, in which the later ranks have only what they do not share."""
        first, *others = self.identities
        own = [{k: v for k, v in other.items() if first.get(k) != v} for other in others]
        return vars(self) | {"identities": [first, *own]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        identities = [record["identities"][0] | own for own in record["identities"]]
        return cls(identities, record["controls"], record["weights"], record["was_fitted"])


class Comparison:
    """How a call stands to a saved run.

    Attributes:
        saved: How the saved run began, if the file says.
        has_same_rules: Whether the two optimisers are made of the same kinds of rule.
        changed: The controls that the user has changed, and that the file must not undo.
    """

    def __init__(self, path: Path, contents: Contents, run: Run, start: Start) -> None:
        self._path, self._contents, self._run, self._start = path, contents, run, start
        saved = contents.record["fit"].get("start")
        self.saved = None if saved is None else Start.from_record(saved)

        ours, theirs = run.history.state.record(), contents.record["optimiser"]
        self.has_same_rules: bool = ours["rules"] == theirs["rules"]
        self._steps: list[int] = ours["steps"]
        self._saved_steps: list[int] = theirs["steps"]
        self._saved_controls = controls_of(theirs)

        file = path.resolve()
        visits = [visit for visit in visits_of(run.model) if visit.file == file]
        self._left = visits[0].left if visits else None
        self._as_saved = self._arrays_as_saved()
        self._is_saved_model = self._as_saved == start.weights.keys()
        self._is_known_model = self._is_saved_model or bool(visits)

        left = last_left(path)
        self._left_identity = {} if left is None else left.identity
        is_left_state = left is not None and left.state() is run.history.state
        self._is_known_state = is_left_state or self._steps == self._saved_steps
        self._is_state_as_left = left is not None and is_left_state and left.steps == self._steps
        if left is not None and is_left_state:
            changed = changed_from(start.controls, left.controls)
        elif self._is_known_state:
            changed = changed_from(start.controls, self._saved_controls)
        elif self.saved is not None:
            changed = changed_from(start.controls, self.saved.controls, self._saved_controls)
        else:
            changed = set()
        self.changed = changed

    def check(self) -> None:
        """Raise on every rank, unless this is the same run and loading it would lose nothing."""
        ranks = self._run.world.gather((self._differences(), self._newer_work()))
        for rank, (faults, _) in enumerate(ranks):
            if faults:
                raise self._other_run(faults, f" on rank {rank}" if rank else "")
        if newer := ranks[0][1]:
            raise CheckpointError(
                f"Resuming from {self._path} would replace newer work in memory: {newer}. Nothing "
                'was changed. Pass resume="memory" to go on with the model and optimiser as they '
                'are, resume="file" to go back to the saved ones, or give a new run another path.'
            )

    def start_to_keep(self, is_same_run: bool) -> Start:
        """What the next save records. A run that goes on regardless takes on the new identity."""
        ours, saved = self._start, self.saved
        if saved is None:
            return replace(ours, was_fitted=True)
        if not is_same_run:
            return replace(ours, was_fitted=saved.was_fitted or ours.was_fitted)
        if len(saved.identities) != len(ours.identities):
            return replace(saved, identities=ours.identities)
        pairs = zip(ours.identities, saved.identities, strict=True)
        return replace(saved, identities=[new | old for new, old in pairs])

    def _differences(self) -> list[str]:
        if self.saved is None:
            return []
        rank, identities = self._run.world.rank, self._start.identities
        ours = identities[rank]
        if len(self.saved.identities) == len(identities):
            theirs = self.saved.identities[rank]
        else:  # What is each rank's own cannot be compared between two numbers of ranks.
            ours, theirs = _shared(identities), _shared(self.saved.identities)
        faults = [
            f"{name} was {words}, and is now {ours[name]}"
            for name, words in differences(theirs, ours, self._left_identity).items()
            # To change the run's own model between two calls is like adjusting its optimiser.
            if not (self._is_known_model and name.partition(".")[0] == "model")
        ]
        if not self._is_known_state:
            was, now = self.saved.controls, self._start.controls
            faults += [
                f"{name} was {was.get(name, AS_SET_UP)}, and is now {now.get(name, AS_SET_UP)}"
                for name in sorted(self.changed)
            ]
        return faults

    def _newer_work(self) -> str | None:
        """Steps that a stopped call left unsaved do not count, since resuming takes them again."""
        if self.has_same_rules and self._steps > self._saved_steps and not self._is_state_as_left:
            return (
                f"the optimiser has taken {self._steps[0]} steps, and the saved one "
                f"{self._saved_steps[0]}"
            )
        earlier = [known.weights for known in (self.saved, self._left) if known is not None]
        if self._is_saved_model or self._start.weights in earlier:
            return None
        if self._is_known_model or self._steps == self._saved_steps or self._has_trained_array():
            return "the model has changed since it was saved"
        if self._start.was_fitted and self.saved is not None and not self.saved.was_fitted:
            return "another call of fit has trained the model"
        return None

    def _arrays_as_saved(self) -> set[str]:
        saved = self._contents.arrays
        return {
            name
            for name, array in nn.state(self._run.model, copy=False).items()
            if name in saved and _are_equal(devices.cpu(array), saved[name])
        }

    def _has_trained_array(self) -> bool:
        """Only a copy of the saved model can hold an array as the run's training left it."""
        if self.saved is None:
            return False
        first = self.saved.weights
        return any(first.get(name) != self._start.weights[name] for name in self._as_saved)

    def _other_run(self, faults: list[str], where: str) -> CheckpointError:
        if len(faults) > _MOST_LISTED:
            faults = [*faults[:_MOST_LISTED], f"and {len(faults) - _MOST_LISTED} more"]
        listed = "".join(f"\n  {fault}" for fault in faults)
        return CheckpointError(
            f"{self._path} holds another run, so nothing was changed. The differences{where}:"
            f"{listed}\nTo start a new run, give it another path or delete the file. To go on "
            'regardless, pass resume="file" for the saved model, or resume="memory" for this one.'
        )


def _are_equal(ours: Any, saved: Any) -> bool:
    if ours.shape != saved.shape:
        return False
    blocks = devices.extend.blocks_of(saved)
    return not sum(not np.array_equal(ours[at], saved[at], equal_nan=True) for at in blocks)


def _shared(identities: list[Description]) -> Description:
    first = identities[0]
    return {k: v for k, v in first.items() if all(other.get(k) == v for other in identities)}
