"""Machine code for systems that the tests do not run on: it assembles, and could be linked."""

import struct
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from plait import compiler, jit
from plait.compiler._llvm import jobs, program
from plait.jit import _code, _team

TARGETS = [
    jit.Target("arm64-apple-darwin", "apple-m1", ""),
    jit.Target("aarch64-unknown-linux-gnu", "neoverse-n1", ""),
    jit.Target("x86_64-pc-windows-msvc-elf", "haswell", ""),  # On Windows llvmlite makes ELF.
]
C_LIBRARY = {"exp", "log", "pow", "sin", "cos", "sincos", "tan", "hypot", "memcpy", "memset"}
OF_SYSTEM = {
    "apple": {"sched_yield", "__sincos_stret", "bzero", "__chkstk_darwin"},
    "unknown": {"sched_yield"},
    "pc": {"SwitchToThread", "__chkstk"},
}


def model(x, matrix):
    state = 0.0
    for value in x:
        state = np.sin(state) + np.cos(state) * np.exp(value)
    return state + np.sum(np.hypot(np.log(x), np.tan(x)) ** x) + np.sum(matrix @ matrix)


def modules():
    """Yield the text of the team, a program and its jobs, each with the symbols it is given."""
    yield _team.sharing_module(), {}
    built = compiler.build_program(model, (np.ones(3), np.ones((3, 3))), {}, (0,))
    block = built.forward + built.backward
    whole = program.module_for(built.parameters, block, len(built.layout), 4)
    yield str(whole), whole.symbols
    for work in whole.jobs[:2]:
        is_maps = isinstance(work, list | tuple)
        job = jobs.job_module(work, whole.aliases, 4) if is_maps else jobs.product_module(work, 4)
        yield str(job), job.symbols


def undefined_in_elf(file):
    sections = {part.name(): part.data() for part in llvm.ObjectFileRef.from_data(file).sections()}
    for name, section in struct.iter_unpack("<I2xH16x", sections[b".symtab"]):
        if name and not section:
            yield sections[b".strtab"][name:].partition(b"\0")[0].decode()


def undefined_in_mach_o(file):
    at, symbol_table = 32, 2
    while (command := struct.unpack_from("<6I", file, at))[0] != symbol_table:
        at += command[1]
    _, _, start, count, names, _ = command
    for name, section in struct.iter_unpack("<IxB10x", file[start : start + 16 * count]):
        if not section:
            yield file[names + name :].partition(b"\0")[0].decode().removeprefix("_")


def outside_symbols(target):
    """Compile for a target. Yield the names that its code uses, and plait does not supply."""
    jit.target = _code.target = _team.target = lambda: target
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    undefined_in = undefined_in_mach_o if "apple" in target.triple else undefined_in_elf
    for text, supplied in modules():
        yield from {*undefined_in(_code._compile(text))} - supplied.keys()


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.triple)
def test_machine_code_needs_only_what_the_system_has(target):
    """It runs in a process of its own, since LLVM aborts on what it cannot assemble."""
    command = [sys.executable, __file__, *target]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    needed = set(run.stdout.split())
    assert "hypot" in needed
    assert needed <= C_LIBRARY | OF_SYSTEM[target.triple.split("-")[1]]


if __name__ == "__main__":
    print(*outside_symbols(jit.Target(*sys.argv[1:])))
