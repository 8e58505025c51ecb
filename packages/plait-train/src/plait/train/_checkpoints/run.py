"""What `fit` adds to a checkpoint, so that a stopped run can go on."""

import os
from typing import Any

import numpy as np

from .._distributed.world import Solo
from .._generators import Generators, check_states, diverge, set_states, states_of
from .._history import History
from .._paths import PathLike
from .contents import pack, refusing, unpack
from .file import prepare, read, write

_STEP_LOSS = "@fit.step_loss"
_BEST = "@fit.best."


def save_run(
    path: PathLike, model: Any, history: History, generators: Generators, world: Solo
) -> None:
    states = world.gather(states_of(generators))
    if world.rank != 0:
        return
    contents = pack(model, history.state)
    contents.arrays[_STEP_LOSS] = np.array(history.step_loss)
    contents.arrays |= {_BEST + name: array for name, array in (history.best or {}).items()}
    contents.record["fit"] = {
        "curves": history.curves,
        "stopped": history.stopped,
        "generators": states,
    }
    write(path, contents)


def resume_run(
    path: PathLike, model: Any, history: History, generators: Generators, world: Solo
) -> bool:
    """Load a run if the file exists, and tell whether it did. Only the first rank needs it."""
    contents = None
    if world.rank == 0:
        prepare(path)
        contents = read(path) if os.path.exists(path) else None
    if (contents := world.share(contents)) is None:
        return False

    with refusing(path):
        if "fit" not in contents.record:
            raise ValueError(
                "It was written by save, and holds no run for fit to resume. Load it with "
                "train.load, and give fit another path."
            )
        run, arrays = contents.record["fit"], contents.arrays
        has_same_ranks = len(run["generators"]) == world.size
        states = run["generators"][world.rank if has_same_ranks else 0]
        check_states(generators, states)
        curves = {name: list(map(float, curve)) for name, curve in run["curves"].items()}
        loss, step_loss, stopped = curves["loss"], arrays[_STEP_LOSS].tolist(), run["stopped"]
    unpack(path, contents, model, history.state)

    set_states(generators, states)
    if not has_same_ranks:
        diverge(generators, world.rank)
    history.curves = {"loss": loss, **curves}
    history.step_loss, history.stopped = step_loss, stopped
    history.best = contents.arrays_under(_BEST) or None
    return True
