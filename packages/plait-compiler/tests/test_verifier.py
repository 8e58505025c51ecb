import pytest

from plait import compiler
from plait.compiler._ir import F32, F64, INT, ONE, TRUE, ZERO, Atom
from plait.compiler._ir import statements as ir
from plait.compiler._ir.verifier import InvalidProgram, verify
from plait.compiler._passes import order

X, Y, SIZE, POINTER = Atom(F64), Atom(F64), Atom(INT), Atom(F64, is_pointer=True)
INPUTS = [ir.Input(X), ir.Input(POINTER, (SIZE,))]
BROKEN = {
    "before it is defined": [ir.Export(0, Y), ir.Assign(Y, "copy", (X,))],
    "assigns to a constant": [ir.Assign(ONE, "copy", (SIZE,))],
    "never saved": [ir.Push((X,)), ir.Pop((X, Y))],
    "mixes types": [ir.If(TRUE, [], [ir.Assign(Y, "add", (X, SIZE))])],
    "pointer to the type": [ir.Read(Atom(F32), ir.View(POINTER, ZERO))],
    "offset or a stride": [ir.Write(ir.View(POINTER, X), X)],
    "no boolean": [ir.Check(SIZE, ir.Status.RAISES)],
    "count that is no integer": [ir.Loop(Atom(INT), X, [])],
    "size that is no integer": [ir.Map((X,), [])],
    "inside a map": [ir.Map((SIZE,), [ir.If(TRUE, [])])],
    "one stride for each axis": [ir.Map((SIZE,), [ir.Read(Y, ir.View(POINTER, ZERO))])],
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_rule_is_named(fault):
    with pytest.raises(InvalidProgram, match=fault):
        verify(INPUTS, BROKEN[fault], "a pass")


@pytest.mark.parametrize("passes", [order.BEFORE_DERIVATIVES, order.AFTER_DERIVATIVES])
def test_the_pass_that_breaks_a_program_is_named(passes, monkeypatch):
    monkeypatch.setitem(passes, "breaking", lambda block: block.append(ir.Export(0, Y)))
    with pytest.raises(InvalidProgram, match="After breaking,"):
        compiler.build_program(lambda x: x * x, (1.0,), {}, (0,))
