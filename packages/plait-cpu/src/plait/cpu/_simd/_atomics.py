"""What threads need in order to share a job."""

from llvmlite import ir

from .._runtime._target import target
from ._calls import ENTRY
from ._language import I32, Builder, Floats, Ints, instruction, intrinsic


@instruction
def peek(builder: Builder, word: Ints) -> int:
    value: int = builder.load_atomic(word, "acquire", 8)
    return value


@instruction
def publish(builder: Builder, word: Ints, value: int) -> None:
    builder.store_atomic(value, word, "release", 8)


@instruction
def subtract(builder: Builder, word: Ints, value: int) -> None:
    builder.atomic_rmw("sub", word, value, "acq_rel")


@instruction
def exchange(builder: Builder, word: Ints, expected: int, value: int) -> bool:
    """Replace a word if it is as expected, and tell whether it was."""
    outcome = builder.cmpxchg(word, expected, value, "acq_rel", "acquire")
    replaced: bool = builder.extract_value(outcome, 1)
    return replaced


@instruction
def pause(builder: Builder) -> None:
    """Tell the processor that this thread is only waiting."""
    if target().triple.startswith("x86"):
        intrinsic(builder, "llvm.x86.sse2.pause", ir.VoidType())


@instruction
def give_way(builder: Builder) -> None:
    """Let the system run another thread on this core, if one is ready."""
    intrinsic(builder, "SwitchToThread" if "windows" in target().triple else "sched_yield", I32)


@instruction
def enter(builder: Builder, entry: int, words: int, start: int, stop: int, scratch: Floats) -> None:
    """Run part of a job, given the addresses of its routine's entry and of its words."""
    callee = builder.inttoptr(entry, ENTRY.as_pointer())
    builder.call(callee, [builder.inttoptr(words, ENTRY.args[0]), start, stop, scratch])
