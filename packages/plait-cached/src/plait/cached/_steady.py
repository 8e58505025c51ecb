"""Moving a training run to machine code, at a step that does not depend on the clock.

The tiers round differently. A run that is resumed ends with the same bits only if each step is
served by the same tier as in an unbroken run, so the tier goes by the number of the step. If
the run gives up on machine code, its checkpoint says so.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from plait import functors

from ._cache import code_of
from ._native import NativeRule, compile_rule
from ._survey import loops_and_operators
from ._tiers import can_run_natively

Function = Callable[..., Any]
Answer = tuple[Any, tuple[Any, ...]]

# A step takes tens of milliseconds with a loop in Python, several with layers written by hand, and
# otherwise a fraction of one. So the steps before the move take about as long as compiling does.
_STEPS_WITH_LOOPS, _STEPS_BY_HAND, _STEPS_WITHOUT = 16, 64, 2048
_FEWEST_OPERATORS, _FEWEST_WEIGHTS = 6, 4096  # In a model whose layers count as written by hand.
_MOST_BUILDS = 8


class Schedule:
    """The native rules of one run. It shares none, so that no earlier call has a say in them.

    Args:
        steps: Tells how many steps the run has taken, in this process and before it.
        notes: What a resumed run must know. ``"programs"`` has a digest of each that was compiled.
            ``"is_over"`` is set if the function cannot be compiled, or the tiers have disagreed.
    """

    def __init__(self, steps: Callable[[], int], notes: dict[str, Any]) -> None:
        self._steps, self._notes = steps, notes
        self._first_steps: dict[Hashable, int] = {}
        self._rules: list[NativeRule] = []

    def value_and_grad(
        self,
        general: Callable[[], Answer],
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        options: tuple[tuple[int, ...], bool, float | None],
    ) -> Answer:
        """Make one step's call. ``options`` are its ``argnums``, ``has_aux`` and ``memory``."""
        is_over = self._notes.get("is_over")
        if is_over or not can_run_natively() or self._steps() < self._first_step(f, args):
            return general()
        try:
            rule, found = self._ask(f, args, kwargs, options)
        except Warning:
            raise
        except Exception:  # Nothing that stops the compiler may stop a program that runs.
            self._notes["is_over"], found = True, None
        if found is None:
            return general()
        if type(found) is tuple:
            return found
        answer = general()
        if found.difference(*answer) is not None:
            self._notes["is_over"] = True
            return answer
        rule.agreed.add("value_and_grad")
        return found.adopt()  # type: ignore[no-any-return]

    def _first_step(self, f: Function, args: Sequence[Any]) -> int:
        code = code_of(f)
        if code not in self._first_steps:
            self._first_steps[code] = _steps_before_compiling(f, args)
        return self._first_steps[code]

    def _ask(self, f: Function, args: Any, kwargs: Any, options: Any) -> tuple[NativeRule, Any]:
        """Give a rule with its answer, its rehearsal, or None if it stopped."""
        for rule in self._rules:
            if (found := _call(rule, f, args, kwargs)) is not NotImplemented:
                return rule, found
        # A resumed run compiles for another batch, so the sizes of this one must have no say.
        argnums, has_aux, memory = options
        weighing = "by counts" if memory is None else None
        rule = compile_rule(f, args, kwargs, argnums, has_aux, memory, weighing)
        self._rules.append(rule)
        # One that is compiled again after resuming must count only once.
        digest = hashlib.sha256(rule.source().encode()).hexdigest()[:16]
        programs = self._notes["programs"] = sorted({*self._notes.get("programs", ()), digest})
        if max(len(programs), len(self._rules)) > _MOST_BUILDS:
            self._notes["is_over"] = True
            return rule, None
        found = _call(rule, f, args, kwargs)
        return rule, None if found is NotImplemented else found


def _steps_before_compiling(f: Function, args: Sequence[Any]) -> int:
    """It goes by the code and the model, since a resumed run may start with another batch."""
    loops, operators = loops_and_operators(f, args)
    if loops:
        return _STEPS_WITH_LOOPS
    weights = sum(leaf.size for leaf in functors.flatten(args[0]).leaves if functors.is_array(leaf))
    is_by_hand = operators >= _FEWEST_OPERATORS and weights >= _FEWEST_WEIGHTS
    return _STEPS_BY_HAND if is_by_hand else _STEPS_WITHOUT


def _call(rule: NativeRule, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if "value_and_grad" in rule.agreed:
        return rule.value_and_grad(f, args, kwargs)
    return rule.rehearse("value_and_grad", f, args, kwargs)
