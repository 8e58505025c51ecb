"""Whole matrices of derivatives: by rows in reverse mode, or by columns in forward mode."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, ParamSpec

import numpy as np

from plait import devices, functors
from plait.devices.extend import checked_float
from plait.rules import GradientError
from plait.rules.engine import level_of, name_of

from ._arguments import Argnums, Arguments, check_argnums
from ._backend import Backend, Function, Leaves, Linearised, in_every_place
from ._choice import for_each_engine, sped_up
from ._derivatives import grad
from ._limits import settled
from ._results import check_plain, split_aux
from ._transformed import transformed
from ._values import zeros_like

Mode = Literal["auto", "forward", "reverse"]
Blocks = list[Leaves]  # For each float of the result, its derivative in each input.
P = ParamSpec("P")


def jacobian(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    mode: Mode = "auto",
    backend: Any = None,
) -> Callable[P, Any]:
    """Make a function that gives the Jacobian of ``f``, whose leaves have shape ``(*out, *in)``.

    For a tree of results, it is that tree with a tree like the argument in place of each leaf.
    The work of ``mode="forward"`` grows with the number of inputs, and that of ``"reverse"`` with
    the number of outputs. ``"auto"`` chooses by those numbers. In every mode ``f`` runs once.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f'mode must be "auto", "forward" or "reverse", and is {mode!r}.')
    return transformed(_jacobian, f, argnums, has_aux, mode, backend)


def _jacobian(f: Function, argnums: Argnums, has_aux: bool, mode: Mode, backend: Any) -> Function:
    def make(engine: Backend) -> Function:
        meaning = jacobian(f, argnums, has_aux=has_aux, mode=mode)
        return sped_up(engine, _matrices(engine, f, argnums, has_aux, mode), meaning)

    return for_each_engine(make, backend)


def hessian(
    f: Callable[P, Any], argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Callable[P, Any]:
    """Make a function that gives the Hessian of ``f``: the `jacobian` of its gradient.

    >>> hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    return transformed(_hessian, f, argnums, has_aux, backend)


def _hessian(f: Function, argnums: Argnums, has_aux: bool, backend: Any) -> Function:
    def make(engine: Backend) -> Function:
        slope = grad(f, argnums, has_aux=has_aux, backend=engine)
        # Forward mode gains in machine code. In Python it is the slower, most of all in a solver.
        plain = _matrices(engine, slope, argnums, has_aux, "reverse")
        return sped_up(engine, plain, hessian(f, argnums, has_aux=has_aux))

    return for_each_engine(make, backend)


def _matrices(
    engine: Backend, f: Function, argnums: Argnums, has_aux: bool, mode: Mode
) -> Function:
    def find(call: Any) -> tuple[Any, Any]:
        args, kwargs = call
        wanted = check_argnums(argnums, args)
        check_plain([args[at] for at in wanted])
        arguments = Arguments(args, wanted)
        inputs = arguments.leaves
        if mode == "forward":
            basis = [*_basis(inputs)]
            result, columns = engine.pushforward(f, args, kwargs, wanted, basis, has_aux=has_aux)
        else:
            linear = Linearised(engine, f, args, kwargs, wanted, has_aux)
            result, columns = linear.result, None
        outputs = functors.flatten(split_aux(f, result)[0] if has_aux else result)
        check_plain(outputs.leaves)
        _check_real(f, inputs, outputs.parameters)
        if mode == "auto" and engine.can_nest:
            columns = _columns_if_fewer(linear, inputs, outputs.parameters)
        if columns is None:
            rows = [linear.pull(seeds) for seeds in _basis(outputs.parameters)]
            blocks = _joined(rows, outputs.parameters, inputs, are_rows=True)
        else:
            by_input = _joined(columns, inputs, outputs.parameters, are_rows=False)
            blocks = [[*block] for block in zip(*by_input, strict=True)]
        trees = [arguments.gradient_trees(block) for block in blocks]
        is_single = isinstance(argnums, int)
        return result, in_every_place(outputs, [x[0] if is_single else x for x in trees])

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        result, matrix = settled(find, (args, kwargs), has_aux)
        return (matrix, result[1]) if has_aux else matrix

    return evaluate


def _check_real(f: Function, inputs: Leaves, outputs: Leaves) -> None:
    if all(any(map(_is_complex, side)) for side in (inputs, outputs)):
        raise TypeError(
            f"{name_of(f)} has complex arguments and results, so one matrix may not hold its "
            "derivative. Differentiate the real and imaginary parts apart, or use ad.jvp."
        )


def _is_complex(leaf: Any) -> bool:
    return np.iscomplexobj(devices.unwrap(leaf))


def _columns_if_fewer(linear: Linearised, inputs: Leaves, outputs: Leaves) -> list[Leaves] | None:
    """To transpose the pullback costs about three calls of it, and each column then about two."""
    if sum(map(np.size, outputs)) <= 2 * sum(map(np.size, inputs)) + 3:
        return None
    checked_float(0.0)  # What the function left to be checked on a device is not to be caught here.
    try:
        return linear.push([*_basis(inputs)])
    except GradientError:  # A pullback cannot be transposed, which rows do not need.
        return None


def _basis(leaves: Leaves) -> Iterator[Leaves]:
    """Each unit vector in turn. A complex leaf has its real ones, and then its imaginary ones."""
    for number, leaf in enumerate(leaves):
        zero = zeros_like(leaf)
        for unit in (1, 1j) if _is_complex(leaf) else (1,):
            for at in np.ndindex(np.shape(leaf)):
                vector = np.zeros_like(zero)
                vector[at] = unit
                if not functors.is_array(zero):  # A device takes a number, and no host array.
                    vector = vector[()]
                yield [vector if other == number else None for other in range(len(leaves))]


def _joined(lines: Sequence[Leaves], seeded: Leaves, others: Leaves, *, are_rows: bool) -> Blocks:
    """Join the rows, or the columns, that the `_basis` of the ``seeded`` leaves has given."""

    def stacked(lines: Sequence[Leaves], leaf: Any, at: int) -> Any:
        shapes = np.shape(leaf), np.shape(others[at])
        shape = (*shapes[0], *shapes[1]) if are_rows else (*shapes[1], *shapes[0])
        argument = others[at] if are_rows else leaf
        if not lines:
            return np.zeros_like(zeros_like(argument), shape=shape)
        if are_rows and not shapes[0]:
            return lines[0][at]
        block = np.reshape(np.stack([line[at] for line in lines], 0 if are_rows else -1), shape)
        return block if are_rows else _like_a_gradient(block, argument)

    blocks, start = [], 0
    for leaf in seeded:
        size, is_complex = np.size(leaf), _is_complex(leaf)
        real, imaginary = lines[start : start + size], lines[start + size : start + 2 * size]
        parts = [stacked(real, leaf, at) for at in range(len(others))]
        if is_complex:
            parts = [x + 1j * stacked(imaginary, leaf, at) for at, x in enumerate(parts)]
        blocks.append(parts)
        start += size * (1 + is_complex)
    return blocks


def _like_a_gradient(block: Any, leaf: Any) -> Any:
    """Give columns what rows have: the argument's precision, and its type if it is a number."""
    real = np.finfo(np.result_type(zeros_like(leaf))).dtype
    block = block.astype(np.result_type(real, 1j) if _is_complex(block) else real, copy=False)
    if block.ndim or functors.is_array(leaf):
        return block
    return block[()] if hasattr(leaf, "dtype") or level_of(block) else block.item()
