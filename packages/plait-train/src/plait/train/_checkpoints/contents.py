"""What a checkpoint holds: a model, its generators, and an optimiser's state."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from plait import devices, functors, nn, optimisers

from .._generators import check_states, generators_in, set_states, states_of
from .._paths import PathLike, expanded
from .file import CheckpointError, Contents, damaged, read, write
from .holdings import holdings_of, plan_writes
from .visits import note_visit

Model = TypeVar("Model")

_RESERVED = "@"
_OPTIMISER = "@optimiser."
_HELD = "@held."


def save(path: PathLike, model: Any, state: optimisers.State | None = None) -> None:
    """Write a model, its random generators and its optimiser's state to one safetensors file.

    The file is replaced atomically. If the save fails, an earlier file stays as it was.

    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/line.safetensors", {"slope": np.array([2.0])})
    ...     load(f"{folder}/line.safetensors", {"slope": np.zeros(1)})
    {'slope': array([2.])}
    """
    write(expanded(path), pack(model, state))


def load(path: PathLike, model: Model, state: optimisers.State | None = None) -> Model:
    """Read what `save` or `fit` wrote into a model and a state, in place, and return the model.

    It loads everything, or raises a `CheckpointError` and loads nothing. It runs no code from the
    file. Arrays take the dtype and device of the model's own. `save` has an example.
    """
    path = expanded(path)
    devices.extend.uninterrupted(unpack, path, read(path), model, state)
    note_visit(model, path, is_fit=False)
    return model


def pack(model: Any, state: optimisers.State | None) -> Contents:
    _check_state(state)
    arrays = nn.state(model, copy=False)
    if clashes := [name for name in arrays if name.startswith((_RESERVED, "__metadata__"))]:
        raise ValueError(f"A checkpoint keeps names like {clashes[0]!r} for itself. Rename it.")
    if not arrays:
        raise ValueError(
            f"The model, a {type(model).__name__}, has no arrays to save. A class that holds them "
            "must be an nn.Module or a @functor."
        )
    arrays |= {_HELD + name: holding.array for name, holding in holdings_of(model).items()}
    record: dict[str, Any] = {"generators": states_of(generators_in(model)), "has_held": True}
    if state is not None:
        arrays |= {_OPTIMISER + name: array for name, array in state.arrays().items()}
        record["optimiser"] = state.record()
    return Contents(arrays, record)


def unpack(path: PathLike, contents: Contents, model: Any, state: optimisers.State | None) -> None:
    _check_state(state)
    arrays, record = contents.arrays, contents.record
    weights = {name: array for name, array in arrays.items() if not name.startswith(_RESERVED)}
    generators = generators_in(model)
    # Loading a model is all or nothing by itself, so it goes after the checks and before the rest.
    with refusing(path):
        draws = record["generators"]
        if state is None:  # A model that is loaded only to be used may have left out its dropout.
            generators = {name: rng for name, rng in generators.items() if name in draws}
            draws = {name: draws[name] for name in generators}
        try:
            check_states(generators, draws)
            _check_optimiser(contents, state)
            holdings = holdings_of(model) if record.get("has_held") else {}
            writes = plan_writes(holdings, contents.arrays_under(_HELD))
        except ValueError:
            nn.load_state(_stand_in(model), weights)  # A different model is the likelier cause.
            raise
        nn.load_state(model, weights)
    for write_holding in writes:
        write_holding()
    set_states(generators, draws)
    if state is not None:
        _load_optimiser(contents, state)


@contextmanager
def refusing(path: PathLike) -> Iterator[None]:
    """Name the file in the errors of a block that checks it."""
    try:
        yield
    except CheckpointError:
        raise
    except ValueError as error:
        raise CheckpointError(f"{path} cannot be loaded. {error}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error


def _check_optimiser(contents: Contents, state: optimisers.State | None) -> None:
    if state is not None:
        if "optimiser" not in contents.record:
            raise ValueError("It holds no optimiser's state. Load the model alone.")
        _load_optimiser(contents, copy.copy(state))


def _load_optimiser(contents: Contents, state: optimisers.State) -> None:
    state.restore(contents.record["optimiser"], contents.arrays_under(_OPTIMISER))


def _stand_in(tree: Any) -> Any:
    """A copy on which a load can be tried."""
    return functors.fmap(lambda leaf: leaf.copy() if functors.is_array(leaf) else leaf, tree)


def _check_state(state: Any) -> None:
    if state is not None and not isinstance(state, optimisers.State):
        raise TypeError(f"state must come from optimisers.setup, and is a {type(state).__name__}.")
