"""Finding floats that stand where a parameter would, and are of a type that cannot train."""

from ._branches import Branch
from ._flattened import Flattened


def check_trainable(flat: Flattened) -> None:
    """Raise a TypeError, by path, if a leaf would train but for its type of float, as in float8.

    >>> from plait.functors import flatten
    >>> check_trainable(flatten({"rate": 0.5, "steps": 3}))
    """
    suspects = flat._foreign_floats()
    if suspects and (found := _may_train(flat._root, set()).intersection(suspects)):
        path, leaf = flat.paths()[min(found)], flat.leaves[min(found)]
        raise TypeError(
            f"The leaf at {path.describe()} has dtype {leaf.dtype}, which plait cannot "
            "differentiate or train. Make it a NumPy array of float32: for the types of ml_dtypes, "
            "devices.f32(tree) does that. If it is a constant, leave it out of its class's "
            "trainable."
        )


def _may_train(place: Branch | int, seen: set[Branch]) -> set[int]:
    """The leaves that no ``trainable`` on the way to them leaves out."""
    if isinstance(place, int):
        return {place}
    if place in seen:
        return set()
    seen.add(place)
    names = place.kind.trainable
    pairs = zip(place.keys, place.children, strict=True)
    children = [child for key, child in pairs if names is None or key in names]
    return {index for child in children for index in _may_train(child, seen)}
