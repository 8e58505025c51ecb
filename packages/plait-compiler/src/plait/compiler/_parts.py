"""The stages for a part, whose backward pass is a separate call on the same workspace."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from plait.rules.source import with_room

from . import _ir as code
from ._frontend._numpy import memory
from ._frontend._numpy.elementwise import converted
from ._frontend._numpy.reductions import total
from ._frontend._numpy.values import Array, Number, Numeric, number
from ._frontend._python.callbacks import Callbacks
from ._frontend.parts import PAUSE_WORD, Output, PartInputs, PartInterpreter, PartResults
from ._ir import Atom
from ._ir import statements as ir
from ._ir.declined import Declined, Position, Unreachable
from ._passes._derivatives.activity import flows
from ._passes.aliases import Aliases, Lifetimes, check_frozen
from ._passes.pruning import free_atoms, pruned
from ._pipeline import differentiated, in_any_way, lower
from ._runtime.part import Part


class PartCall(NamedTuple):
    """A call that an engine meets while it records.

    Attributes:
        is_active: Tells whether a number or an array needs a gradient.
        rebound: The variables that it assigns in the caller's place. No closure may read these.
        stops: The statements, in any function, that are left out. A run that comes to one stops.
        callbacks: Pass the same one again after a run has stopped as `Status.UNTYPED`.
    """

    f: Callable[..., Any]
    args: Sequence[Any]
    is_active: Callable[[Any], bool]
    rebound: Collection[str]
    stops: Collection[Position]
    callbacks: Callbacks


def build_part(call: PartCall, *, is_regular: bool = True, unused: Collection[int] = ()) -> Part:
    """Write a part and its backward pass, or raise `Declined`.

    Args:
        is_regular: Take sizes that broadcast together to be equal.
        unused: Of the outputs that can have cotangents, the places of those that have none.
    """
    build = functools.partial(_build, call, unused, is_regular=is_regular)
    return in_any_way(build, call.callbacks)


def check_part(call: PartCall) -> None:
    """Raise `Declined` for what can be found without differentiating a part."""
    in_any_way(functools.partial(with_room(_Lowered), call), call.callbacks)


class _Lowered:
    """A part in the typed form, with the sum of its outputs weighted by their cotangents.

    Attributes:
        written: For each input that is written to, the output that holds its final contents.
        addresses: For each input that an output may be a view of, Python for its address.
        seeds: The input for the cotangent of each output that can have one.
    """

    def __init__(
        self,
        call: PartCall,
        unused: Collection[int] = (),
        *,
        pins_settings: bool = False,
        **options: bool,
    ) -> None:
        self.inputs = inputs = PartInputs(call.is_active, call.rebound, pins_settings=pins_settings)
        self.results = results = PartResults(inputs)
        self.seeds: dict[int, ir.Input] = {}
        with code.Builder(**options) as self.block:
            try:
                run = PartInterpreter(inputs, call.callbacks, call.stops)
                value = lower(run, call.f, call.args, {}, ())
            except Unreachable:
                value = None
            self.result = results.tree(value)
            aliases = Aliases(self.block)
            self.addresses = self._find_shared(aliases)
            changed = Lifetimes(self.block).written
            self.written = {
                at: results.final(x)
                for at, x in enumerate(inputs.fetched)
                if x.input.atom in changed
            }
            self._find_sources(aliases)
            self.loss = self._weighted(unused)
        if call.callbacks.has_foreign and self.written:
            raise Declined("an array is written to, which a rule that is called back might read")
        check_frozen(self.block)

    def _find_shared(self, aliases: Aliases) -> dict[int, str]:
        """Export the places of the arrays that may share memory, as the caller sees them."""
        given = {at: x.input.atom for at, x in enumerate(self.inputs.fetched) if x.input.shape}
        made = [(x, x.value) for x in self.results.outputs if isinstance(x.value, Array)]
        groups = [aliases[array.pointer] for _, array in made]
        counts = Counter([*groups, *map(aliases.__getitem__, given.values())])
        frozen = {aliases[s.pointer]: s for s in ir.walk(self.block) if isinstance(s, ir.Freeze)}
        for (output, array), group in zip(made, groups, strict=True):
            if group in frozen and sum(counts[other] for other in frozen) > 1:
                raise Declined("NumPy may or may not share an array that is used after this part")
            if counts[group] > 1 and not output.is_list:
                output.place = self.results.place_of(array)
        return {at: self.results.word(x) for at, x in given.items() if aliases[x] in groups}

    def _find_sources(self, aliases: Aliases) -> None:
        back = defaultdict(list)
        for statement in ir.walk(self.block):
            for source, target in flows(statement):
                back[aliases[target]].append(aliases[source])
        trainable = [(at, x.input) for at, x in enumerate(self.inputs.fetched) if x.leaf]
        for output in self.results.outputs:
            value = output.value
            if value.dtype.kind == "f":
                atom = value.pointer if isinstance(value, Array) else number(value).atom
                reached = ir.reached(back, [aliases[atom]])
                output.sources = frozenset(at for at, x in trainable if aliases[x.atom] in reached)

    def _weighted(self, unused: Collection[int]) -> Atom:
        whole: Numeric = number(0.0)
        for at, output in enumerate(self.results.outputs):
            if output.sources:
                value = output.value
                atom = Atom(value.dtype, is_pointer=bool(value.ndim))
                self.seeds[at] = ir.Input(atom, tuple(Atom(code.INT) for _ in value.shape))
                if len(self.seeds) - 1 not in unused:
                    whole = whole + converted(_times(output, atom), code.F64)
        return number(whole).atom


def _times(output: Output, seed: Atom) -> Numeric:
    """Only the derivative of this is used, since a seed is not known in the forward pass."""
    value = output.value
    if isinstance(value, Number):
        return Number(code.linked(value.atom, [ir.Link(value.atom, seed)]))
    return total(value * memory.contiguous(seed, value.shape))


@with_room
def _build(call: PartCall, unused: Collection[int], **options: bool) -> Part:
    part = _Lowered(call, unused, **options)
    inputs, results, seeds = part.inputs, part.results, [*part.seeds.values()]
    forward, backward, cotangents, _ = differentiated(part.block, inputs, results, seeds, part.loss)
    defined = {atom for statement in ir.walk(forward) for atom in statement.defines()}
    saved = tuple(atom for atom in _needed_by(backward) if atom in defined)
    # What both passes define is pruned as one, so the first may still read a seed to no purpose.
    first = pruned([*forward, ir.Push(saved)], lambda atom: atom.is_pointer)
    if not {seed.atom for seed in seeds}.isdisjoint(free_atoms(first)):
        raise Declined("the forward pass of this part cannot run before its cotangents are known")
    is_backward = ir.Input(Atom(code.BOOL))
    second = [ir.Resume(PAUSE_WORD), ir.Pop(saved), *backward]
    return Part(
        inputs=inputs,
        outputs=results.outputs,
        seeds=part.seeds,
        is_backward=is_backward,
        block=[ir.If(is_backward.atom, second, [*first, ir.Pause(PAUSE_WORD)])],
        layout=results.layout,
        result=part.result,
        written=part.written,
        addresses=part.addresses,
        cotangents=[cotangents.get(x.leaf, "None") for x in inputs.fetched],
    )


def _needed_by(block: ir.Block) -> list[Atom]:
    """The variables that a block may read before it has assigned them."""
    cells = [atom for statement in ir.walk(block) for atom in statement.uses() if atom.is_cell]
    return list(dict.fromkeys([*free_atoms(block), *cells]))
