"""Set PLAIT_RANDOM_PROGRAMS to a larger number for a longer search."""

import os

import pytest

from plait import ad
from plait.cached import build_rrule

from .comparing import GENERAL, assert_trees_close
from .generator import random_arguments
from .mixed_programs import make_everything_hot, mixed_program

COUNT = int(os.environ.get("PLAIT_RANDOM_PROGRAMS", "25"))


def observed(value_and_grad, events, seed):
    """The answer, the constant that the program writes to, and its events."""
    events.clear()
    args = random_arguments(seed, 4)
    answer = value_and_grad(*args)
    return answer, args[1], [label for label, _ in events], [value for _, value in events]


@pytest.mark.parametrize("seed", range(COUNT // 4))
def test_parts_change_no_answer_write_or_event(seed, monkeypatch):
    make_everything_hot(monkeypatch)
    f, events, source = mixed_program(seed)
    print(source)
    rule, general = build_rrule(f, *random_arguments(0, 4)), ad.value_and_grad(f, backend=GENERAL)
    for call in range(9):
        expected = observed(general, events, call % 2)
        assert_trees_close(observed(rule.value_and_grad, events, call % 2), expected, 1e-8)
    print(explanation := rule.explain())
    assert " is compiled" in explanation
    assert "two tiers" not in explanation
    assert "Error(" not in explanation
