"""The stages in order: lower a call to the typed form, reverse it, and tidy the result."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from plait.rules.source import with_room

from . import _ir as code
from ._frontend._numpy import maps, memory, pullbacks
from ._frontend._numpy.values import Array, Number, Numeric, ScalarType
from ._frontend._python.calls import Interpreter
from ._frontend._python.inputs import Fetched, Inputs
from ._frontend._python.objects import Container
from ._frontend.arguments import Differentiated
from ._frontend.results import Results
from ._ir import Atom
from ._ir import statements as ir
from ._ir.declined import Declined, StaleItem
from ._ir.verifier import verify
from ._passes._adjoint.reverse import Reversal
from ._passes._vectorising.loops import vectorise
from ._passes.aliases import Lifetimes
from ._passes.long_sums import widen_long_sums
from ._passes.pruning import pruned
from ._runtime.program import Program

is_verifying = False  # Tests set it, to check the program after each stage.


class NoScalarResult(Declined):
    """The function has no gradient, though it may have a pullback."""


def build_program(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Sequence[int],
    **options: bool,
) -> Program:
    """Write a function and its backward pass in the typed form, or raise `Declined`.

    The program serves any arguments of these types. If a type depends on a flag or a small
    integer, it serves only the value that this has now.

    Args:
        argnums: The places of the arguments that need gradients.
        options: With ``has_aux``, only the first of two results is differentiated. With
            ``has_pullback``, the program takes cotangents, and its result may be any tree. With
            ``is_regular=False``, sizes that broadcast together may differ.
    """
    try:
        return _build_exactly(f, args, kwargs, argnums, **options)
    except NoScalarResult:
        raise
    except RecursionError:
        raise Declined("the function, or a value that it reads, is nested too deeply") from None
    except Declined:
        with suppress(Declined, RecursionError):
            return _build_exactly(f, args, kwargs, argnums, pins_settings=True, **options)
        raise


def _build_exactly(*call: Any, **options: Any) -> Program:
    """Whether an array is written to is known only once the whole program has been lowered."""
    try:
        return _build(*call, **options)
    except StaleItem:
        return _build(*call, keeps_items=True, **options)


@with_room
def _build(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Sequence[int],
    *,
    has_aux: bool = False,
    has_pullback: bool = False,
    is_regular: bool = True,
    pins_settings: bool = False,
    keeps_items: bool = False,
) -> Program:
    trees = Differentiated(args, argnums)
    inputs = Inputs(trees.leaves, pins_settings=pins_settings)
    with code.Builder(is_regular=is_regular, keeps_items=keeps_items) as block:
        value = _lower(inputs, f, args, kwargs, argnums)
        trees.guard(inputs)
        results = Results(inputs)
        result = results.tree(value)
        seeds: list[ir.Input] = []
        if has_pullback:
            sink = _seed_pullback(results.leaves, seeds)
        else:
            sink = _seed([_loss_in(value, has_aux)], [memory.numeric(1.0)])
        changed = Lifetimes(block).written
        written = {
            at: None if fetched.input.is_trainable else results.array(_array_of(fetched))
            for at, fetched in enumerate(inputs.fetched)
            if fetched.input.atom in changed
        }
        for at, final in written.items():
            if final is not None:
                inputs.keep_apart(inputs.fetched[at])
        parameters = [fetched.input for fetched in inputs.fetched]
    trainable = [given.atom for given in parameters if given.is_trainable]

    def finished(stage: str, program: ir.Block) -> None:
        if is_verifying:
            verify([*parameters, *seeds], program, stage)

    finished("the frontend", block)
    vectorise(block)
    finished("vectorising", block)
    reversal = Reversal(block, trainable, [sink])
    backward = reversal.backward()
    for given in parameters:
        if given.shape and not given.is_trainable and given.atom in reversal.active:
            block[:0] = _spare_cotangents(given)
    leaves = {}
    for at, fetched in enumerate(inputs.fetched):
        atom = fetched.input.atom
        if fetched.leaf is not None and atom.is_pointer:
            leaves[fetched.leaf] = f"d{at}"
        elif fetched.leaf is not None:
            backward.insert(0, ir.Assign(atom.shadow, "copy", (code.const(0, atom.dtype),)))
            word = results.word(atom.shadow, backward.append)
            leaves[fetched.leaf] = results.number(fetched.value, word)
    turn = ir.Check(seeds[0].atom if seeds else code.TRUE, ir.Status.DONE)
    wanted = {atom.shadow for atom in trainable}
    whole = [*block, turn, *backward]
    finished("reversing", whole)
    whole = pruned(whole, wanted.__contains__)
    finished("pruning", whole)
    widen_long_sums(whole)
    finished("widening sums", whole)
    middle = whole.index(turn)
    gradients = trees.gradients(inputs, leaves)
    forward, backward = whole[:middle], whole[middle + (not seeds) :]
    is_constant = sink not in reversal.active
    return Program(
        inputs, seeds, forward, backward, results.layout, written, result, gradients, is_constant
    )


def _lower(
    inputs: Inputs, f: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Sequence[int]
) -> Any:
    inputs.refuse_if(f"len(args) != {len(args)}")
    inputs.refuse_if(f"kwargs.keys() != {inputs.constant(set(kwargs))}" if kwargs else "kwargs")
    given = [
        inputs.load(f"args[{at}]", arg, (at,) if at in argnums else None)
        for at, arg in enumerate(args)
    ]
    named = {k: inputs.load(f"kwargs[{inputs.constant(k)}]", v) for k, v in kwargs.items()}
    return memory.stored(Interpreter(inputs).run(inputs.load("f", f), given, named))


def _array_of(fetched: Fetched) -> Array:
    return memory.contiguous(fetched.input.atom, fetched.input.shape)


def _spare_cotangents(given: ir.Input) -> ir.Block:
    """Zeros for a constant that is written to, or shares a variable with an active array."""
    with code.Builder() as block:
        code.emit(ir.Allocate(given.atom.shadow, code.product(given.shape), is_zeroed=True))
    return block


def _loss_in(value: Any, has_aux: bool) -> Numeric:
    if has_aux:
        is_list = isinstance(value, Container) and value.cls is list
        pair = tuple(value.items.values()) if is_list else value
        value = pair[0] if isinstance(pair, tuple) and len(pair) == 2 else None
    if not isinstance(value, Numeric | int | float) or memory.numeric(value).ndim:
        raise NoScalarResult("the result is not a real number")
    return memory.numeric(value)


def _seed(outputs: Sequence[Numeric], seeds: Sequence[Numeric]) -> Atom:
    """Start the backward pass from these cotangents. Give an atom that all the outputs flow to."""
    arrays = [memory.in_memory(output) for output in outputs]
    sink = memory.filled((), code.F64)

    def backward() -> None:
        for array, seed in zip(arrays, seeds, strict=True):
            with pullbacks.cotangent_of(array) as cotangent:
                maps.fill(cotangent, seed, "add")

    pullbacks.with_pullback(arrays, [sink], backward)
    return sink.pointer


def _seed_pullback(outputs: Sequence[Any], inputs: list[ir.Input]) -> Atom:
    if not all(isinstance(output, Numeric) for output in outputs):
        raise Declined("the pullback of a list of unknown length is not compiled")
    inputs.append(ir.Input(Atom(code.BOOL)))
    seeds: list[Numeric] = []
    for output in outputs:
        atom = Atom(output.dtype, is_pointer=bool(output.ndim))
        inputs.append(ir.Input(atom, tuple(Atom(code.INT) for _ in output.shape)))
        seeds.append(
            memory.contiguous(atom, output.shape) if output.ndim else Number(atom, ScalarType.NUMPY)
        )
    return _seed(outputs, seeds)
