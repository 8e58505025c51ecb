"""Whole matrices of derivatives, from one pullback for each element of the result."""

import functools
from typing import Any

import numpy as np

from plait import functors
from plait.rules.engine import isolated, name_of

from ._arguments import Argnums, check_argnums
from ._backend import Function, in_every_place
from ._choice import resolve_backend
from ._derivatives import grad
from ._limits import settled
from ._results import check_plain, expecting_constants, split_aux, tables_in
from ._transformed import transformed
from ._values import zeros_like


def jacobian(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the Jacobian of ``f``, whose leaves have shape ``(*out, *in)``.

    For a tree of results, it is that tree with a tree like the argument in place of each leaf.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return transformed(_jacobian, f, argnums, has_aux, backend)


def _jacobian(f: Function, argnums: Argnums, has_aux: bool, backend: Any) -> Function:
    def find(call: Any) -> tuple[Any, Any]:
        args, kwargs = call
        wanted = check_argnums(argnums, args)
        result, pullback = resolve_backend(backend).partial_vjp(f, args, kwargs, wanted)
        value = split_aux(f, result)[0] if has_aux else result
        check_plain([value, *tables_in(value), *[args[at] for at in wanted]])
        outputs = functors.flatten(value)
        inputs = [functors.flatten(args[at]) for at in wanted]

        @isolated
        def row(number: int, seed: Any) -> list[list[Any]]:
            """Pull back a seed for one leaf of the result, to the parameters of each argument."""
            seeds = [seed if at == number else None for at in range(len(outputs.trainable))]
            cotangent = outputs.gradient(seeds)
            with expecting_constants():
                trees = pullback((cotangent, None) if has_aux else cotangent)
            return [_parameters_in(tree, flat) for tree, flat in zip(trees, inputs, strict=True)]

        blocks = []
        for number, output in enumerate(outputs.parameters):
            trees = _block(f, output, inputs, functools.partial(row, number))
            blocks.append(trees[0] if isinstance(argnums, int) else trees)
        return result, in_every_place(outputs, blocks)

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        result, matrix = settled(find, (args, kwargs), has_aux)
        return (matrix, result[1]) if has_aux else matrix

    return evaluate


def hessian(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the Hessian of ``f``: the `jacobian` of its gradient.

    >>> hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    return transformed(_hessian, f, argnums, has_aux, backend)


def _hessian(f: Function, argnums: Argnums, has_aux: bool, backend: Any) -> Function:
    return _jacobian(grad(f, argnums, has_aux=has_aux, backend=backend), argnums, has_aux, backend)


def _parameters_in(gradient: Any, flat: functors.Flattened) -> list[Any]:
    found = flat.gather(gradient)
    return [found[index][0] for index in flat.trainable]


def _block(f: Function, output: Any, inputs: list[functors.Flattened], row: Function) -> Any:
    """The derivatives of one leaf of the result: a tree for each argument."""
    zero, shape = zeros_like(output), np.shape(output)
    is_complex = np.iscomplexobj(zero)
    if is_complex and any(np.iscomplexobj(leaf) for flat in inputs for leaf in flat.parameters):
        raise TypeError(
            f"{name_of(f)} has complex arguments and results, so one matrix may not hold its "
            "derivative. Differentiate the real and imaginary parts apart, or use ad.jvp."
        )

    def rows(unit: complex) -> list[Any]:
        found = []
        for at in np.ndindex(shape):
            seed = np.zeros_like(zero)
            seed[at] = unit
            found.append(row(seed))
        return found

    def stacked(found: list[Any], argument: int, number: int, leaf: Any) -> Any:
        if not found:
            return np.zeros_like(zeros_like(leaf), shape=(*shape, *np.shape(leaf)))
        parts = [entry[argument][number] for entry in found]
        return np.reshape(np.stack(parts), (*shape, *np.shape(leaf))) if shape else parts[0]

    real, imaginary = rows(1), rows(1j) if is_complex else None
    trees = []
    for argument, flat in enumerate(inputs):
        leaves = []
        for number, leaf in enumerate(flat.parameters):
            block = stacked(real, argument, number, leaf)
            if imaginary is not None:
                block = block + 1j * stacked(imaginary, argument, number, leaf)
            leaves.append(block)
        trees.append(flat.gradient(leaves))
    return tuple(trees)
