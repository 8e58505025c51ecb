"""The stages for a part, whose backward pass is a separate call on the same workspace."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from plait.rules.source import with_room

from . import _ir as code
from ._frontend._crossing.inputs import NotLent, PartInputs
from ._frontend._crossing.interpreter import PartInterpreter
from ._frontend._crossing.results import PAUSE_WORD, Output, PartResults
from ._frontend._numpy import memory
from ._frontend._numpy.elementwise import converted
from ._frontend._numpy.reductions import total
from ._frontend._numpy.values import Array, Number, Numeric, number
from ._frontend._python.callbacks import Callbacks
from ._ir import Atom
from ._ir import statements as ir
from ._ir.declined import Declined, Position, Unreachable
from ._passes._derivatives.activity import flows
from ._passes.aliases import Aliases, Lifetimes, check_frozen
from ._passes.pruning import pruned
from ._pipeline import differentiated, lower, with_retries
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


def build_part(
    call: PartCall, *, is_regular: bool = True, checkpoints: int = 0, unused: Collection[int] = ()
) -> Part:
    """Write a part and its backward pass, or raise `Declined`.

    Args:
        is_regular: Take sizes that broadcast together to be equal.
        checkpoints: The loops of this many levels keep only some of their steps.
        unused: Of the outputs that can have cotangents, the places of those that have none.
    """

    @with_room
    def build(**options: bool) -> Part:
        return _finished(_lowered(call, unused, is_regular=is_regular, **options), checkpoints)

    return with_retries(build, call.callbacks)


def check_part(call: PartCall) -> None:
    """Raise `Declined` for what can be found without differentiating a part."""
    with_retries(functools.partial(with_room(_lowered), call, ()), call.callbacks)


def _lowered(call: PartCall, unused: Collection[int], **options: bool) -> "_Lowered":
    """All the attributes of an object are inputs if it is lent, so only one that changes is."""
    lent: set[int] = set()
    while True:
        try:
            return _Lowered(call, unused, lent, **options)
        except NotLent as error:
            if error.args[0] in lent:
                raise Declined("an object is changed that was made before this part") from None
            lent.add(error.args[0])


class _Lowered:
    """A part in the typed form, with the sum of its outputs weighted by their cotangents.

    Attributes:
        written: For each input that is written to, the output that holds its final contents.
        addresses: For each input that an output may be a view of, Python for its address.
        apart: Python that tells whether the complex arrays share no memory with others.
        seeds: The input for the cotangent of each output that can have one.
    """

    def __init__(
        self,
        call: PartCall,
        unused: Collection[int],
        lent: Collection[int],
        *,
        pins_settings: bool = False,
        **options: bool,
    ) -> None:
        self.inputs = inputs = PartInputs(
            call.is_active, call.rebound, lent, pins_settings=pins_settings
        )
        self.results = results = PartResults(inputs)
        self.seeds: dict[int, ir.Input] = {}
        with code.Builder(**options) as self.block:
            try:
                run = PartInterpreter(inputs, call.callbacks, call.stops)
                value = lower(run, call.f, call.args, {}, ())
            except Unreachable:
                value = None
            run.gains.check("by sizes")
            self.result = results.result(value)
            inputs.keep_distinct()
            aliases = Aliases(self.block)
            self._check_certain(aliases)
            self.addresses, self.apart = self._find_shared(aliases), self._keep_apart(aliases)
            changed = Lifetimes(self.block).written
            self.written = {
                at: results.final(x)
                for at, x in enumerate(inputs.fetched)
                if x.input.atom in changed
            }
            self._find_sources(aliases)
            self.loss = self._weighted(unused)
        if call.callbacks.has_foreign and (self.written or results.has_changes):
            raise Declined("something is changed which a rule that is called back might read")
        check_frozen(self.block)

    def _visible(self) -> tuple[list[Atom], list[Atom]]:
        """The pointers of the arrays that the caller has, and of those that it will be given."""
        given = [x.input.atom for x in self.inputs.fetched if x.input.shape]
        given += dict.fromkeys(mark.pointer for mark in self.inputs.separated)
        made = [array for x in self.results.outputs for array in x.halves or [x.value]]
        return given, [array.pointer for array in made if isinstance(array, Array)]

    def _check_certain(self, aliases: Aliases) -> None:
        """The caller may write to what it is given, so that must share memory as in NumPy."""
        marks = {s for s in ir.walk(self.block) if isinstance(s, ir.Freeze)}
        frozen = {aliases[mark.pointer] for mark in marks.difference(self.inputs.separated)}
        given, made = (sum(aliases[x] in frozen for x in side) for side in self._visible())
        if made and given + made > 1:
            raise Declined("NumPy may or may not share an array that is used after this part")

    def _find_shared(self, aliases: Aliases) -> dict[int, str]:
        """Export the places of the real arrays that may share memory."""
        given, made = ([*map(aliases.__getitem__, side)] for side in self._visible())
        counts = Counter([*given, *made])
        for output in self.results.outputs:
            if isinstance(output.value, Array) and counts[aliases[output.value.pointer]] > 1:
                output.place = "" if output.is_list else self.results.place_of(output.value)
        atoms = enumerate(x.input.atom for x in self.inputs.fetched)
        return {at: self.results.word(x) for at, x in atoms if x.is_pointer and aliases[x] in made}

    def _keep_apart(self, aliases: Aliases) -> str:
        halves = {half.pointer for output in self.results.outputs for half in output.halves}
        halves |= {mark.pointer for mark in self.inputs.separated}
        given, made = self._visible()
        word = functools.cache(self.results.word)
        tests = [
            f"{word(a)} != {word(b)}"
            for at, a in enumerate(made)
            for b in (*given, *made[:at])
            if aliases[a] is aliases[b] and (a in halves or b in halves)
        ]
        return " and ".join(tests)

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


def _finished(part: _Lowered, checkpoints: int) -> Part:
    inputs, results, seeds = part.inputs, part.results, [*part.seeds.values()]
    forward, backward, cotangents, _ = differentiated(
        part.block, inputs, results, seeds, part.loss, checkpoints=checkpoints
    )
    defined = ir.defined_in(forward)
    saved = tuple(atom for atom in _needed_by(backward) if atom in defined)
    # What both passes define is pruned as one, so the first may still read a seed to no purpose.
    first = pruned([*forward, ir.Push(saved)], lambda atom: atom.is_pointer)
    if not {seed.atom for seed in seeds}.isdisjoint(ir.free_atoms(first)):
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
        objects=results.objects,
        written=part.written,
        addresses=part.addresses,
        apart=part.apart,
        cotangents=[cotangents.get(x.leaf, "None") for x in inputs.fetched],
    )


def _needed_by(block: ir.Block) -> list[Atom]:
    """The variables that a block may read before it has assigned them."""
    cells = [atom for statement in ir.walk(block) for atom in statement.uses() if atom.is_cell]
    return list(dict.fromkeys([*ir.free_atoms(block), *cells]))
