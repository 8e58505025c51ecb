"""A function applied along an axis. It means a loop, which an engine may compile."""

import operator
from typing import Any

import numpy as np

from plait import functors, rules
from plait.devices.extend import deferred_checks
from plait.rules.context import mapping
from plait.rules.engine import inspection, isolated, name_of

from ._backend import Function
from ._choice import for_each_engine, has_an_engine, sped_up
from ._host_arrays import explain_host_array
from ._transformed import transformed
from ._values import describe, on_one_device

Kept = tuple[functors.Flattened, dict[int, Any]]  # A result, and a copy of each array by its id.


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """Make a function that calls ``f`` on each slice of its arguments, and stacks the results.

    It means a loop, so ``f`` may branch on data, write to buffers, draw random numbers and call
    SciPy. Side effects happen in the loop's order.

    Args:
        in_axes: The axis to go along, or None for what every call gets whole. One entry serves all
            the arguments, and a tuple has one for each. An entry may be a tree like its argument.
            What is not a number or an array is passed whole. Keyword arguments go along axis 0.
        out_axes: Where the new axis goes in the results, in the same form. None is for a result
            that is the same in every call.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 1.0]))
    array([3., 7.])
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, and got a {type(f).__name__}.")
    return transformed(_vmap, f, tuple(in_axes) if type(in_axes) is list else in_axes, out_axes)


def _vmap(f: Function, in_axes: Any, out_axes: Any) -> Function:
    @isolated
    def plain(*args: Any, **kwargs: Any) -> Any:
        if isinstance(in_axes, tuple) and len(in_axes) != len(args):
            raise ValueError(
                f"in_axes has {len(in_axes)} entries, and {name_of(f)} is given {len(args)} "
                "positional arguments. Give an axis, or None, for each."
            )
        given = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        pairs: list[tuple[Any, Any]] = [*enumerate(zip(args, given, strict=True))]
        pairs += [(name, (value, 0)) for name, value in kwargs.items()]
        batches = [_Batch(f"argument {name}", tree, axes) for name, (tree, axes) in pairs]
        results = []
        token = mapping.set(True)
        try:
            with deferred_checks():  # A device is then waited for once, and not in each call.
                for at in range(_length(batches)):
                    slices = [batch.slice(at) for batch in batches]
                    named = dict(zip(kwargs, slices[len(args) :], strict=True))
                    results.append(_kept(f(*slices[: len(args)], **named)))
        except (TypeError, ValueError) as error:
            explain_host_array(error)
            raise
        mapping.reset(token)
        return _stacked(f, results, out_axes)

    if not has_an_engine():
        return plain
    return for_each_engine(lambda engine: sped_up(engine, plain, vmap(f, in_axes, out_axes)), None)


class _Batch:
    """One argument, and the axis of each leaf that is sliced.

    Attributes:
        lengths: That of each such axis, by the name of its leaf.
    """

    def __init__(self, name: str, tree: Any, axes: Any) -> None:
        self._tree, self._axes = tree, dict[int, int]()
        self.lengths: dict[str, int] = {}
        if axes is None:
            return
        self._flat = flat = _for_axes(functors.flatten(tree), axes)
        is_bare = len(flat.leaves) == 1 and flat.leaves[0] is tree
        for at, (leaf, axis) in enumerate(zip(flat.leaves, _axes_of(flat, axes), strict=True)):
            # A model's settings are numbers too, and a stack of models shares them.
            if axis is None or not (functors.is_array(leaf) or is_bare):
                continue
            place = name if is_bare else f"{name} at {flat.paths()[at]}"
            if not -getattr(leaf, "ndim", 0) <= axis < getattr(leaf, "ndim", 0):
                raise ValueError(
                    f"vmap cannot go along axis {axis} of {place}, which is {describe(leaf)}. "
                    "To pass it whole, give it None in in_axes."
                )
            self._axes[at], self.lengths[place] = axis % leaf.ndim, leaf.shape[axis]
        if not self._axes and isinstance(axes, int):
            raise ValueError(
                f"vmap finds no array to go along in {name}. Make it one with np.array, or to "
                "pass it whole, give it None in in_axes."
            )

    def slice(self, at: int) -> Any:
        if not self._axes:
            return self._tree
        leaves, parts = [*self._flat.leaves], dict[tuple[int, int], Any]()
        for number, axis in self._axes.items():
            whole = leaves[number]
            part = whole[(*[slice(None)] * axis, at) if axis else at]
            leaves[number] = parts.setdefault((id(whole), axis), part)  # What is tied stays so.
        return self._flat.rebuild(leaves)


def _for_axes(flat: functors.Flattened, axes: Any) -> functors.Flattened:
    """A tree of axes may give each place of a tied array its own."""
    return flat if _is_axis(axes) else flat.untied()


@inspection
def _axes_of(flat: functors.Flattened, axes: Any) -> list[int | None]:
    """The axis for each leaf. In a tree of axes, one entry may stand for a whole branch."""
    if _is_axis(axes):
        return [axes] * len(flat.leaves)
    found = []
    for path in flat.paths():
        entry = axes
        for key in path:
            if _is_axis(entry):
                break
            try:
                is_field = isinstance(key, str) and not isinstance(entry, dict)
                entry = getattr(entry, str(key)) if is_field else entry[key]
            except (AttributeError, LookupError, TypeError):
                break
        if not _is_axis(entry):
            raise ValueError(
                f"The axes {axes!r} have no integer or None for {path.describe()}. "
                "Give them the structure of the tree that they are for."
            )
        found.append(None if entry is None else operator.index(entry))
    return found


def _is_axis(entry: Any) -> bool:
    return entry is None or isinstance(entry, int | np.integer)


def _length(batches: list[_Batch]) -> int:
    lengths = {name: n for batch in batches for name, n in batch.lengths.items()}
    if len(set(lengths.values())) > 1:
        names = {n: name for name, n in reversed(lengths.items())}
        listed = " and ".join(f"{name} has {n}" for n, name in reversed(names.items()))
        raise ValueError(f"The axes that vmap goes along must have one length, but {listed}.")
    if not lengths:
        raise ValueError("vmap has no array to go along. Give an axis for one in in_axes.")
    if not (length := next(iter(lengths.values()))):
        raise ValueError("vmap is given an axis of length 0, so its results have no known shape.")
    return length


def _kept(result: Any) -> Kept:
    """Take a result apart, and copy its arrays, since the next call may use the same buffer."""
    flat = functors.flatten(result)
    return flat, {id(x): np.copy(x) for x in flat.leaves if functors.is_array(x)}


def _stacked(f: Function, results: list[Kept], axes: Any) -> Any:
    flats = _in_one_structure(f, [_for_axes(flat, axes) for flat, _ in results])
    first, leaves, stacks = flats[0], [], dict[tuple[int, ...], Any]()
    for at, axis in enumerate(_axes_of(first, axes)):
        pairs = zip(flats, results, strict=True)
        parts = [copies.get(id(flat.leaves[at]), flat.leaves[at]) for flat, (_, copies) in pairs]
        is_numeric = all(hasattr(x, "dtype") or isinstance(x, int | float | complex) for x in parts)
        if is_numeric and axis is not None and len({np.shape(x) for x in parts}) == 1:
            stack = _stack(parts, axis)
            if functors.is_array(parts[0]):  # What is tied in every call stays so.
                stack = stacks.setdefault((axis, *map(id, parts)), stack)
            leaves.append(stack)
        elif (axis is None or not is_numeric) and _are_same(parts):
            leaves.append(parts[0])
        else:
            raise ValueError(
                f"vmap cannot stack {first.paths()[at].describe()} of the results of "
                f"{name_of(f)}, which differs from call to call"
                + (" in shape." if is_numeric and axis is not None else ".")
                + " Only numbers, and arrays of one shape, may differ, and they need an axis in "
                "out_axes."
            )
    return first.rebuild(leaves)


@inspection
def _in_one_structure(f: Function, flats: list[functors.Flattened]) -> list[functors.Flattened]:
    """Two results may be one array in only some calls, as the best and the latest point are."""
    if len({flat.structure() for flat in flats}) == 1:
        return flats
    flats = [flat.untied() for flat in flats]
    for number, flat in enumerate(flats):
        if flat.structure() != flats[0].structure():
            raise ValueError(
                f"vmap cannot stack the results of {name_of(f)}: that of call {number} is a tree "
                "of another structure than the first. Return the same structure on every path."
            )
    return flats


def _stack(parts: list[Any], axis: int) -> Any:
    """A Python number, such as the 0.0 of one branch, takes the precision of the other results."""
    numbers = [cls(0) for cls in {type(x) for x in parts if not hasattr(x, "dtype")}]
    dtypes = {x.dtype for x in parts if hasattr(x, "dtype")}
    stack = np.stack(on_one_device(parts), axis)
    if not numbers or not any(dtype.kind in "fc" for dtype in dtypes):
        return stack
    return stack.astype(np.result_type(*dtypes, *numbers), copy=False)


def _are_same(parts: list[Any]) -> bool:
    if all(x is parts[0] for x in parts):  # As most of a model's settings are.
        return True
    parts = rules.stop_gradient(parts)
    first = parts[0]
    if hasattr(first, "dtype"):
        return all(np.array_equal(x, first, equal_nan=first.dtype.kind in "fc") for x in parts)
    return all(x is first or x == first for x in parts)
