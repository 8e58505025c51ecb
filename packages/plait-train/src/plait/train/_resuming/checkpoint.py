"""The checkpoint of a call of `fit`: saving the run, and going on from what was saved."""

import sys
import weakref
from pathlib import Path
from typing import Any, Literal

import numpy as np

from plait import devices

from .._checkpoints.contents import pack, refusing, unpack
from .._checkpoints.file import Contents, prepare, read, write
from .._checkpoints.visits import Left, note_visit, visits_of
from .._generators import check_states, diverge, set_states, states_of
from .comparison import Comparison, Start
from .controls import controls_of, merged
from .epoch import Epoch
from .run import HELD, Run

Resume = Literal["same", "file", "memory"]

_STEP_LOSS = "@fit.step_loss"
_STEP_EXTRAS = "@fit.step_extras."
_BEST = "@fit.best."
_LAST = "@fit.last."


class Checkpoint:
    """Only the first rank reads and writes the file, but every rank makes every call.

    Attributes:
        generators: Those whose states are saved.
        epoch: The epoch that the file left unfinished, once the run has been resumed.
    """

    def __init__(self, path: Path, run: Run) -> None:
        self._path, self._run = path, run
        self.generators = run.saved_generators()
        self.epoch: Epoch | None = None
        self._callbacks = [run.callback_digest(callback) for callback in run.callbacks]
        self._stopped_by: list[str] = []
        self._start = Start(
            run.world.gather(run.identity()),
            controls_of(run.history.state.record()),
            run.weights(),
            any(visit.is_fit for visit in visits_of(run.model)),
        )

    def resume(self, how: Resume, epochs: int) -> bool:
        """Go on from the file if there is one. Tell whether the model now comes from it."""
        run, contents = self._run, None
        if run.world.rank == 0:
            prepare(self._path)
            contents = read(self._path) if self._path.exists() else None
        if (contents := run.world.share(contents)) is None:
            return False

        with refusing(self._path):
            if "fit" not in contents.record:
                raise ValueError(
                    "It was written by save, and holds no run for fit to resume. Load it with "
                    "train.load, and give fit another path."
                )
            progress = self._progress(contents, epochs)
            comparison = Comparison(self._path, contents, run, self._start)
            if how == "same":
                comparison.check()
        devices.extend.uninterrupted(self._take, contents, comparison, progress, how)
        self._announce(how, epochs, comparison.saved is None)
        return how != "memory"

    def note_stop(self, at: int) -> None:
        """Remember the callback that ended the run, both as it was given and as it is now."""
        now = self._run.callback_digest(self._run.callbacks[at])
        self._stopped_by = [self._callbacks[at], now]

    def save(self, epoch: Epoch | None) -> None:
        """Save the run, with its place in an epoch that is under way."""
        run, history = self._run, self._run.history
        ours = (
            states_of(self.generators),
            self._stopped_by,
            epoch and epoch.record(),
            history._notes,
        )
        generators, stopped_by, places, notes = zip(*run.world.gather(ours), strict=True)
        if run.world.rank != 0:
            return
        contents = pack(run.model, history.state)
        contents.arrays[_STEP_LOSS] = np.array(history.step_loss)
        contents.arrays |= {_STEP_EXTRAS + k: np.array(v) for k, v in history.step_extras.items()}
        for prefix, arrays in ((_BEST, history.best), (_LAST, history._last)):
            contents.arrays |= {prefix + name: array for name, array in (arrays or {}).items()}
        contents.record["fit"] = {
            "curves": history.curves,
            "measured_at": history.measured_at,
            "stopped": history.stopped,
            "stopped_by": sorted({word for words in stopped_by for word in words}),
            "generators": generators,
            "start": self._start.record(),
            "engine": notes,
        }
        if epoch is not None:
            contents.record["fit"]["epoch"] = places
        write(self._path, contents)

    def leave(self) -> None:
        """Note how things stand, so that a later call can tell what has changed since."""
        run, state = self._run, self._run.history.state
        record = state.record()
        controls = controls_of(record)
        left = Left(run.weights(), record["steps"], weakref.ref(state), controls, run.identity())
        note_visit(run.model, self._path, is_fit=True, left=left)

    def _progress(self, contents: Contents, epochs: int) -> dict[str, Any]:
        """The saved attributes of the history."""
        saved = contents.record["fit"]
        curves = {name: list(map(float, curve)) for name, curve in saved["curves"].items()}
        is_over = len(curves["loss"]) >= epochs
        return {
            "curves": {"loss": curves["loss"], **curves},
            "step_loss": contents.arrays[_STEP_LOSS].tolist(),
            "step_extras": {k: v.tolist() for k, v in contents.arrays_under(_STEP_EXTRAS).items()},
            "measured_at": dict(saved.get("measured_at", {})),
            "stopped": saved["stopped"] and (is_over or self._still_stops(saved)),
            "best": contents.copies_under(_BEST) or None,
        }

    def _still_stops(self, saved: dict[str, Any]) -> bool:
        """A stop holds for as long as `fit` is given the callback that made it."""
        if "stopped_by" in saved:
            is_here = not set(self._callbacks).isdisjoint(saved["stopped_by"])
        else:
            is_here = self._run.may_stop()
        return any(self._run.world.gather(is_here))

    def _take(
        self, contents: Contents, comparison: Comparison, progress: dict[str, Any], how: Resume
    ) -> None:
        history = self._run.history
        if how != "memory":
            self._load(contents, comparison, is_strict=how == "same")
            history._last = contents.copies_under(_LAST) or None
            self._start = comparison.start_to_keep(how == "same")
        vars(history).update(progress)

    def _load(self, contents: Contents, comparison: Comparison, is_strict: bool) -> None:
        run, state, generators = self._run, self._run.history.state, self.generators
        with refusing(self._path):
            ranks = contents.record["fit"]["generators"]
            has_same_ranks = len(ranks) == run.world.size
            states = ranks[run.world.rank if has_same_ranks else 0]
            odd = generators.keys() ^ states.keys()
            excused = {name for name in odd if name.startswith(HELD) or not is_strict}
            generators = {name: rng for name, rng in generators.items() if name not in excused}
            states = {name: state for name, state in states.items() if name not in excused}
            check_states(generators, states)
            epoch = self._unfinished(contents.record["fit"].get("epoch"), is_strict)
            saved = merged(contents.record["optimiser"], state.record(), comparison.changed)
        contents = Contents(contents.arrays, contents.record | {"optimiser": saved})
        has_state = is_strict or comparison.has_same_rules
        unpack(self._path, contents, run.model, state if has_state else None)
        set_states(generators, states)
        self.epoch = epoch
        if is_strict and has_same_ranks and (notes := contents.record["fit"].get("engine")):
            run.history._notes = notes[run.world.rank]
        if not has_same_ranks:
            diverge(run.generators(), run.world.rank)

    def _unfinished(self, ranks: list[Any] | None, is_same_data: bool) -> Epoch | None:
        if ranks is None:
            return None
        world = self._run.world
        has_same_ranks = len(ranks) == world.size
        epoch = Epoch.from_record(ranks[world.rank if has_same_ranks else 0])
        if not (has_same_ranks and is_same_data):
            epoch.last_checksum = None
        return epoch

    def _announce(self, how: Resume, epochs: int, is_unchecked: bool) -> None:
        history = self._run.history
        done = f"{history.epochs} epoch{'s' * (history.epochs != 1)}"
        if self.epoch is not None:
            done += f" and {self.epoch.batches} step{'s' * (self.epoch.batches != 1)}"
        if history.epochs >= epochs:
            news = f"{self._path} already holds {done}, so there is nothing to train."
        elif history.stopped:
            news = f"A callback stopped the run in {self._path} after {done}. Remove it to go on."
        else:
            news = f"Resuming the run in {self._path} after {done}."
        if how == "memory":
            news += " The model is the one in memory."
        elif how == "same" and is_unchecked:
            news += " The file does not record its data, loss or settings, so none was compared."
        if self._run.world.rank == 0:
            print(news, file=sys.stderr, flush=True)
