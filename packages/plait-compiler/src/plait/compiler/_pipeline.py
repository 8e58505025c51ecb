"""The stages in order: lower a call to the typed form, differentiate it, and tidy the result."""

import functools
import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from plait.rules.source import with_room

from . import _ir as code
from ._frontend._numpy import memory
from ._frontend._numpy.elementwise import converted
from ._frontend._numpy.reductions import total
from ._frontend._numpy.values import Array, Number, Numeric, number
from ._frontend._python.callbacks import Callbacks
from ._frontend._python.calls import Interpreter
from ._frontend._python.gains import Weighing
from ._frontend._python.inputs import Fetched, Inputs
from ._frontend._python.objects import Container
from ._frontend.arguments import Differentiated
from ._frontend.results import Results
from ._ir import Atom
from ._ir import statements as ir
from ._ir.declined import Declined, NoGain, StaleItem, Unreachable
from ._ir.listing import listing
from ._ir.verifier import verify
from ._passes._derivatives.linearise import linearise
from ._passes._derivatives.nested import expand_derivatives
from ._passes._derivatives.transpose import transpose
from ._passes.aliases import Lifetimes
from ._passes.extents import resolve_extents
from ._passes.forwarding import store_first
from ._passes.order import AFTER_DERIVATIVES, BEFORE_DERIVATIVES
from ._passes.procedures import finish_procedures
from ._passes.pruning import drop_rules, pruned
from ._runtime.program import Program

T = TypeVar("T")

_log = logging.getLogger("plait.compiler")
is_verifying = False  # Tests set it, to check the program after each stage.


class NoScalarResult(Declined):
    """The function has no gradient, though it may have a pullback."""


class Passes(NamedTuple):
    """A block and its adjoint.

    Attributes:
        cotangents: Python for that of each trainable leaf.
    """

    forward: ir.Block
    backward: ir.Block
    cotangents: dict[Hashable, str]
    is_constant: bool


def build_program(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Sequence[int],
    callbacks: Callbacks | None = None,
    **options: Any,
) -> Program:
    """Write a function and its backward pass in the typed form, or raise `Declined`.

    The program serves any arguments of these types. If a type depends on a flag or a small
    integer, it serves only the value that this has now.

    Args:
        argnums: The places of the arguments that need gradients. There may be none.
        callbacks: Pass the same one again after a run has stopped as `Status.UNTYPED`.
        options: With ``has_aux``, only the first of two results is differentiated. With
            ``has_pullback``, the program takes cotangents, and its result may be any tree. With
            ``is_regular=False``, sizes that broadcast together may differ. The loops of as many
            levels as ``checkpoints`` keep only some of their steps, and compute the rest again.
            With a ``weighing``, a function is declined if its layers' kernels would be as fast.
    """
    callbacks = callbacks or Callbacks()
    build = functools.partial(_build, f, args, kwargs, argnums, callbacks, **options)
    return with_retries(build, callbacks)


def with_retries(build: Callable[..., T], callbacks: Callbacks) -> T:
    """Try again what is declined: with its settings pinned, and then with a call called back."""
    # Keep each line's first reason. A later one would only be about the attempt to call it back.
    reasons: dict[str, Declined] = {}
    while True:
        try:
            return _keeping_items_if_needed(build)
        except (NoScalarResult, NoGain):
            raise
        except RecursionError:
            raise Declined("the function, or a value that it reads, is nested too deeply") from None
        except Declined as declined:
            with suppress(Declined, RecursionError):
                return _keeping_items_if_needed(build, pins_settings=True)
            first = reasons.setdefault(declined.line, declined)
            if declined.call is None or declined.call in callbacks.calls:
                raise first from None
            callbacks.calls.add(declined.call)


def _keeping_items_if_needed(build: Callable[..., T], **options: bool) -> T:
    """Whether an array is written to is known only once the whole program has been lowered."""
    try:
        return build(**options)
    except StaleItem:
        return build(keeps_items=True, **options)


@with_room
def _build(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Sequence[int],
    callbacks: Callbacks,
    *,
    has_aux: bool = False,
    has_pullback: bool = False,
    is_regular: bool = True,
    pins_settings: bool = False,
    keeps_items: bool = False,
    checkpoints: int = 0,
    weighing: Weighing | None = None,
) -> Program:
    trees = Differentiated(args, argnums)
    inputs = Inputs(trees.leaves, pins_settings=pins_settings)
    with code.Builder(is_regular=is_regular, keeps_items=keeps_items) as block:
        try:
            run = Interpreter(inputs, callbacks)
            run.is_one_pass, run.is_in_gradient = not has_pullback, bool(argnums)
            run.can_call_kernels = True
            value = lower(run, f, args, kwargs, argnums)
        except Unreachable:
            value = (0.0, None) if has_aux else 0.0
        run.gains.check(weighing)
        trees.guard(inputs)
        results = Results(inputs, is_final=not argnums)
        result = results.tree(value)
        seeds: list[ir.Input] = []
        if has_pullback:
            loss = _weighted(results.leaves, seeds)
        else:
            loss = _loss_in(value, has_aux) if argnums else code.const(0, code.F64)
        written = _export_written(block, inputs, results)
    if callbacks.has_foreign and any(written.values()):
        raise Declined("an array is written to, which a rule that is called back might read")
    is_reversed = seeds[0].atom if seeds else code.TRUE
    forward, backward, leaves, is_constant = differentiated(
        block, inputs, results, seeds, loss, is_reversed, checkpoints
    )
    gradients = trees.gradients(inputs, leaves)
    arrays = {
        x.input.gradient: x.input.shape for x in inputs.fetched if x.input.gradient is not None
    }
    filled = store_first(forward + backward, arrays)
    return Program(
        inputs,
        seeds,
        forward,
        backward,
        results.layout,
        written,
        result,
        gradients,
        is_constant and bool(argnums),
        filled,
    )


def differentiated(
    block: ir.Block,
    inputs: Inputs,
    results: Results,
    seeds: list[ir.Input],
    loss: Atom,
    is_reversed: Atom = code.TRUE,
    checkpoints: int = 0,
) -> Passes:
    """Run the passes. The backward one starts by ending the run, unless ``is_reversed`` holds."""
    parameters = [fetched.input for fetched in inputs.fetched]
    trainable = [given for given in parameters if given.is_trainable]
    tangents = {given.atom: _tangent_of(given) for given in trainable}

    def finished(stage: str, program: ir.Block, *more: Atom) -> None:
        given = [*parameters, *seeds, *[ir.Input(atom) for atom in more if not atom.is_pointer]]
        if is_verifying:
            verify(given, program, stage)
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("After %s:\n%s", stage, listing(given, program))

    def checked(procedure: ir.Procedure) -> None:
        if is_verifying:
            verify([*map(ir.Input, procedure.parameters)], procedure.body, "finishing a procedure")

    resolve_extents(block, parameters)
    finished("the frontend", block)
    for stage, rewrite in BEFORE_DERIVATIVES.items():
        rewrite(block)
        finished(stage, block)
    expand_derivatives(block, parameters)
    finished("expanding derivatives", block)
    linear = linearise(block, parameters, tangents, [loss])
    finished("linearising", linear.block, *tangents.values())
    forward, backward, cotangents = transpose(
        linear.block, parameters, linear.tangents.values(), linear.tangents.get(loss), checkpoints
    )
    leaves = {}
    for at, fetched in enumerate(inputs.fetched):
        atom = fetched.input.atom
        if fetched.leaf is not None and atom.is_pointer:
            leaves[fetched.leaf] = fetched.gradient.format(f"d{at}")
        elif fetched.leaf is not None:
            cotangent = cotangents.get(tangents[atom], code.const(0, atom.dtype))
            leaves[fetched.leaf] = results.number(
                fetched.value, results.word(cotangent, backward.append)
            )
    turn = ir.Check(is_reversed, ir.Status.DONE)
    whole = [*forward, turn, *backward]
    finished("transposing", whole)
    drop_rules(whole)
    whole = pruned(whole, {given.gradient for given in trainable}.__contains__)
    finished("pruning", whole)
    for stage, rewrite in AFTER_DERIVATIVES.items():
        rewrite(whole)
        finished(stage, whole)
    finish_procedures(whole, checked)
    middle = whole.index(turn)
    backward = whole[middle + (is_reversed is code.TRUE) :]
    return Passes(whole[:middle], backward, leaves, linear.is_constant)


def lower(
    run: Interpreter, f: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Sequence[int]
) -> Any:
    inputs = run.inputs
    inputs.refuse_if(f"len(args) != {len(args)}")
    if kwargs:  # A function that gathers them can tell their order.
        inputs.keep_equal("tuple(kwargs)", tuple(kwargs))
    else:
        inputs.refuse_if("kwargs")
    given = [
        inputs.load(f"args[{at}]", arg, (at,) if at in argnums else None)
        for at, arg in enumerate(args)
    ]
    named = {k: inputs.load(f"kwargs[{inputs.constant(k)}]", v) for k, v in kwargs.items()}
    return memory.stored(run.run(inputs.load("f", f), given, named))


def _export_written(block: ir.Block, inputs: Inputs, results: Results) -> dict[int, str | None]:
    """Hand back the arrays that the caller must see changed. See `Program.written`."""
    changed = Lifetimes(block).written
    written: dict[int, str | None] = {}
    for at, fetched in enumerate(inputs.fetched):
        if fetched.input.atom in changed and fetched.input.is_trainable:
            written[at] = None
        elif fetched.input.atom in changed:
            written[at] = results.array(_array_of(fetched))
            inputs.keep_apart(fetched)
            if code.builder().has_raveled_a_vector:
                inputs.keep_contiguous(fetched)
    return written


def _array_of(fetched: Fetched) -> Array:
    return memory.contiguous(fetched.input.atom, fetched.input.shape)


def _tangent_of(given: ir.Input) -> Atom:
    """The array of a gradient is that of the tangent, once the program is transposed."""
    return given.atom.derivative() if given.gradient is None else given.gradient


def _loss_in(value: Any, has_aux: bool) -> Atom:
    if has_aux:
        is_list = isinstance(value, Container) and value.cls is list
        pair = tuple(value.items.values()) if is_list else value
        value = pair[0] if isinstance(pair, tuple) and len(pair) == 2 else None
    if not isinstance(value, Numeric | int | float) or memory.numeric(value).ndim:
        raise NoScalarResult("the result is not a real number")
    return number(value).atom


def _weighted(outputs: Sequence[Any], inputs: list[ir.Input]) -> Atom:
    """A pullback is the gradient of the sum of the outputs, weighted by these new inputs."""
    if not all(isinstance(output, Numeric) for output in outputs):
        raise Declined(
            "the pullback of a complex value, or a list of unknown length, is not compiled"
        )
    inputs.append(ir.Input(Atom(code.BOOL)))
    whole: Numeric = number(0.0)
    for output in outputs:
        atom = Atom(output.dtype, is_pointer=bool(output.ndim))
        inputs.append(ir.Input(atom, tuple(Atom(code.INT) for _ in output.shape)))
        seed = memory.contiguous(atom, output.shape) if output.ndim else Number(atom)
        whole = whole + converted(total(output * seed), code.F64)
    return number(whole).atom
