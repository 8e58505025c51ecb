"""Keeping count of a run's work: to let Python handle signals, and to share out large maps.

A run spends a budget as it works, and looks for signals each time that it has spent it all.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from plait import jit

from .._ir import F64, INT, ONE, Atom
from .._ir import statements as ir
from .._ir.costs import cost_of_element, cost_of_step
from .._passes.pieces import operands_of, sums_of
from .loops import MapWriter, combined
from .operations import cast, identity, operation
from .text import WORD, Module, Value, literal
from .writer import Writer

TABLE = "plait_table"
FIRST_JOB = 2  # The index of the first job in the table.
STATE = Value("ptr", "%state")
STATE_WORDS = 5

_SUPPORT = Path(__file__).with_name("pacing.ll").read_text("utf-8")
_BUDGET = 1 << 28  # In the units of `costs`: from 15 to a few hundred milliseconds.
_LEAST_SHARED = 1 << 18
_PRODUCTS_IN_A_UNIT = 4
_THREADED_IN_BLAS = 1 << 18  # OpenBLAS does fewer multiplications than this on one thread.


def add_support(module: Module) -> None:
    """Define what `Pacer` calls, once all the jobs are known."""
    for name in ("PyErr_CheckSignals", "PyObject_CallFunction", "Py_DecRef"):
        module.link_to_python(name)
    module.parts.setdefault("Py_DecRef", "declare void @Py_DecRef(ptr)")
    module.parts[TABLE] = (
        f"@{TABLE} = global [{FIRST_JOB + len(module.jobs)} x ptr] zeroinitializer"
    )
    support = _SUPPORT.replace("BUDGET", str(_BUDGET))
    module.parts["plait.share"] = support.replace("SPARING", _sparing())


def _sparing() -> str:
    """The calling convention of a rare call. For Arm, LLVM aborts on those that save the most."""
    return "coldcc" if jit.target().triple.startswith("x86") else "ccc"


class Pacer:
    """Writes the loops, maps and calls of one function, with their costs.

    Args:
        spent: A variable that lasts the whole run.
        raise_if: Ends the run on a condition, which tells that Python has an error set.
    """

    def __init__(self, writer: Writer, spent: Value, raise_if: Callable[[Value], None]) -> None:
        self._writer, self._out, self._spent, self._raise_if = writer, writer.out, spent, raise_if

    def _spend(self, cost: Value) -> None:
        self._out.set(self._spent, self._out.binary("add", self._out.get(self._spent), cost))

    def _notice_signals(self) -> None:
        out = self._out
        with out.when(out.binary("icmp sgt", out.get(self._spent), _BUDGET), is_rare=True):
            out.set(self._spent, literal(0))
            status = out.value(f"call {_sparing()} i64 @plait.notice_signals({out.get(STATE)})")
            self._raise_if(out.binary("icmp slt", status, 0))

    def write_loop(self, loop: ir.Loop) -> None:
        out, writer, cost = self._out, self._writer, cost_of_step(loop.body)

        def after_step() -> None:
            self._spend(literal(cost))
            self._notice_signals()

        if not _is_recurrence(loop):
            writer.loop(loop, after_step)
            return
        count = operation(out, "maximum", [writer.value(loop.count), literal(0)], INT)
        is_long = out.binary("icmp sgt", count, _BUDGET // cost)
        with out.when(is_long, is_rare=True):
            writer.loop(loop, after_step)
        with out.when(out.binary("xor", is_long, True)):
            writer.loop(loop)
            self._spend(out.binary("mul", count, cost))

    def before_call(self, work: Value) -> None:
        """Once BLAS has threads at work the team is left out, since idle threads of both spin."""
        out = self._out
        self._spend(work)
        with out.when(out.binary("icmp sge", work, _THREADED_IN_BLAS), is_rare=True):
            self._notice_signals()
            out.do(f"store i64 1, {out.advanced(Value('ptr', f'@{TABLE}'), literal(1), WORD)}")
            out.do(f"store ptr null, {out.advanced(STATE, literal(1), WORD)}")

    def write_product(self, call: ir.Call, by_blas: Callable[[ir.Call], None]) -> None:
        """Write a product, which is a job for the team if it is large and suitably laid out."""
        out, writer, routine = self._out, self._writer, call.callee
        assert isinstance(routine, ir.Routine)
        after, work, jobs = out.label(), writer.value(call.work), out.module.jobs
        if routine not in jobs:
            jobs.append(routine)
        with out.when(out.binary("icmp sge", work, _THREADED_IN_BLAS)):
            cost = out.binary("udiv", work, _PRODUCTS_IN_A_UNIT)
            words = out.record("operands", writer.arguments(call))
            out.goto_if(self._is_done(jobs.index(routine), words, cost), after)
        self.before_call(work)
        by_blas(call)
        out.goto(after)
        out.start(after)

    def _is_done(self, job: int, words: Value, cost: Value) -> Value:
        """Run a job, and tell whether it took the work."""
        out = self._out
        arguments = f"{STATE}, i64 {job}, {words}, {cost}"
        outcome = out.value(f"call {_sparing()} i64 @plait.share({arguments})")
        self._raise_if(out.binary("icmp slt", outcome, 0))
        return out.binary("icmp ne", outcome, 0)

    def write_maps(self, maps: Sequence[ir.Map], *, may_share: bool) -> None:
        """Write a group of maps, which are a job for the team if they prove large."""
        out, after, shape = self._out, self._out.label(), maps[0].shape
        cost = literal(least := sum(cost_of_element(loop.body) for loop in maps))
        for size in shape:
            cost = out.binary("mul", cost, self._writer.value(size))
        self._spend(cost)
        if may_share and _may_be_large(shape, least):
            with out.when(out.binary("icmp sge", cost, _LEAST_SHARED), is_rare=True):
                self._share(maps, cost, after)
        for loop in maps:
            MapWriter(self._writer, loop).write()
        out.goto(after)
        out.start(after)

    def _share(self, maps: Sequence[ir.Map], cost: Value, after: str) -> None:
        out, writer, jobs = self._out, self._writer, self._out.module.jobs
        operands, cells = [*map(writer.value, operands_of(maps))], sums_of(maps)
        sums = [identity("add", F64 if cell.is_float else INT) for cell in cells]
        words = out.record("operands", [*operands, *sums])
        jobs.append(maps)
        with out.when(self._is_done(len(jobs) - 1, words, cost)):
            for at, (cell, like) in enumerate(zip(cells, sums, strict=True), len(operands)):
                total = out.like(
                    like, f"load {like.type}, {out.advanced(words, literal(at), WORD)}"
                )
                total = cast(out, total, cell.dtype)
                writer.assign(cell, combined(out, "add", writer.value(cell), total))
            out.goto(after)
            out.start(out.label())


def _may_be_large(shape: Sequence[Atom], cost: float) -> bool:
    for size in shape:
        cost *= size.most
    return shape[0] is not ONE and not cost < _LEAST_SHARED


def _is_recurrence(loop: ir.Loop) -> bool:
    """Tell a tight loop that reads what it writes.

    LLVM passes such a value from step to step in a register, but not if the loop holds a call.
    """
    body = list(ir.walk(loop.body))
    if loop.stop is not None or any(isinstance(s, ir.Loop | ir.Map | ir.Call) for s in body):
        return False
    written = {s.view.pointer for s in body if isinstance(s, ir.Write)}
    return any(isinstance(s, ir.Read) and s.view.pointer in written for s in body)
