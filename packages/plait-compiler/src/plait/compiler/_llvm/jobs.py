"""A job for the team of threads, as a module of its own. It is compiled when a map first is large.

Its function takes the words that hold the maps' operands and then their sums, the team's board (or
null, to work alone), scratch memory, and the number of a round. It does that round, and returns how
many are left. It returns -1, having done nothing, if the maps cannot be shared.
"""

import functools
from collections.abc import Sequence

from .._ir import BOOL, Atom
from .._ir import statements as ir
from .._passes.aliases import Aliases
from .._passes.pieces import Job, Plan, operands_of
from .products import ProductJob
from .text import WORD, Module, Value, literal, type_of_atom
from .tiles import define_tiles, panel_width
from .writer import Writer

JOB = "plait_job"
_ITEMS = "plait.items"
_WORDS, _BOARD, _SCRATCH = (Value("ptr", f"%{name}") for name in ("words", "board", "scratch"))
_ROUND, _START, _STOP = (Value("i64", f"%{name}") for name in ("round", "start", "stop"))


def job_module(maps: Sequence[ir.Map], aliases: Aliases, lanes: int) -> Module:
    return _with_job(Module(lanes, aliases), Job(maps, aliases), operands_of(maps))


@functools.cache
def product_module(routine: ir.Routine, lanes: int) -> Module:
    """The job for a matrix product, which all programs share."""
    define_tiles(module := Module(lanes, Aliases([])))
    return _with_job(module, ProductJob(routine, panel_width(module)), routine.parameters)


def _with_job(module: Module, job: Job | ProductJob, operands: Sequence[Atom]) -> Module:
    plan = job.plan()
    needed = dict.fromkeys([*operands, *ir.free_atoms(plan.item)])
    passed = [atom for atom in needed if atom is not job.item and atom is not job.own_scratch]
    _JobWriter(module).define_items(job, plan, passed)
    _JobWriter(module).define_round(job, plan, operands, passed)
    return module


class _JobWriter(Writer):
    def region(self, pointer: Atom) -> str:
        return self.out.module.region_of(pointer)

    def _take(self, atoms: Sequence[Atom]) -> None:
        for at, atom in enumerate(atoms):
            place, type = self.out.advanced(_WORDS, literal(at), WORD), type_of_atom(atom)
            self.assign(atom, self.out.value(f"load {type}, {place}", atom.dtype, type=type))

    def define_items(self, job: Job | ProductJob, plan: Plan, passed: Sequence[Atom]) -> None:
        out = self.out
        self._take(passed)
        self.assign(job.own_scratch, _SCRATCH)
        with out.loop(_START, _STOP) as (item, _):
            self.assign(job.item, item)
            self.block(plan.item)
        out.do("ret void")
        parameters = f"{_WORDS}, {_START}, {_STOP}, {_SCRATCH}"
        out.finish(_ITEMS, f"internal void @{_ITEMS}({parameters}) noinline")

    def define_round(
        self, job: Job | ProductJob, plan: Plan, operands: Sequence[Atom], passed: Sequence[Atom]
    ) -> None:
        out, left = self.out, self.out.variable(literal(-1))
        self._take(operands)
        for at, pointer in enumerate(job.sums.values(), len(operands)):
            self.assign(pointer, out.advanced(_WORDS, literal(at), WORD))
        self.assign(job.scratch, _SCRATCH)
        self.assign(job.round, _ROUND)
        self.block(plan.setup)
        with out.when(self.value(plan.can_share)):
            with out.loop(literal(0), self.value(plan.turns)) as (turn, _):
                self.assign(job.turn, turn)
                words = out.record("passed", [*map(self.value, passed)])
                self._share(words, self.value(plan.items))
            self.block(plan.finish)
            out.set(left, out.binary("sub", self.value(plan.rounds), out.binary("add", _ROUND, 1)))
        out.do(f"ret {out.get(left)}")
        out.finish(JOB, f"i64 @{JOB}({_WORDS}, {_BOARD}, {_SCRATCH}, {_ROUND})")

    def _share(self, words: Value, count: Value) -> None:
        """Post a job as `plait.jit.team_board` describes."""
        out, items = self.out, Value("ptr", f"@{_ITEMS}")
        is_alone = out.value(f"icmp eq {_BOARD}, null", BOOL)
        is_alone = out.binary("or", is_alone, out.binary("icmp eq", count, 1))
        with out.when(is_alone):
            out.do(f"call void {items.name}({words}, i64 0, {count}, {_SCRATCH})")
        with out.when(out.binary("xor", is_alone, True)):
            request, lead = out.record("request", [_BOARD, items, words]), out.get(_BOARD)
            out.do(f"call void {lead.name}({request}, {count}, {count}, {_SCRATCH})")
