"""Which tier serves a call."""

import numbers
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from plait.ad import Backend
from plait.ad.engine import Transformed, settled
from plait.rules import within_gradient
from plait.rules.context import detecting_nans

from ._general import Recording
from ._native import Declined, NativeRule, check_subset, compile_rule
from ._parts import Parts, new_parts

Function = Callable[..., Any]
Native = bool | Literal["auto"]

_HOT_CALLS = 3
_HOT_SECONDS = 0.1  # Of the order of what compiling costs, so neither choice can waste much.
_MOST_VARIANTS = 8


class _Trial(NamedTuple):
    """A call that a rule has rehearsed, and that the general tier is now to make."""

    rule: NativeRule
    method: str
    rehearsal: Any


class Tiers:
    """Both tiers of one rule: for one function's code, argument types and options.

    It holds no function and no argument, so that the cache keeps no user data alive.

    Attributes:
        compiled: The native rule that last served, once there is one. Closures of the same code
            that call different functions each need their own.
        declined: Why there cannot be one, once that is known.
        stopped_at: Where the native rule gave up, if the general tier finished the last call.
        parts: What is compiled of the calls that the general tier makes, once those are hot.
    """

    def __init__(self, argnums: tuple[int, ...], has_aux: bool, memory: float | None) -> None:
        self.argnums, self.has_aux, self.memory = argnums, has_aux, memory
        self.compiled: NativeRule | None = None
        self.declined: str | None = None
        self.stopped_at = ""
        self.parts: Parts | None = None
        self._variants: list[NativeRule] = []
        self._calls, self._seconds = 0, 0.0
        self._builds = 0  # Each makes the next wait longer, in case no rule ever lasts.

    def value_and_grad(
        self,
        backend: Backend,
        native: Native,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> tuple[Any, tuple[Any, ...]]:
        """Give the result of ``f``, and a gradient for each differentiated argument."""
        found = self._natively("value_and_grad", native, f, args, kwargs)
        if type(found) is tuple:
            return found

        def find(inputs: Any) -> tuple[Any, tuple[Any, ...]]:
            args, kwargs = inputs
            recording = Recording(backend, f, args, kwargs, self.argnums, once=True, parts=plan)
            return recording.value, recording.gradient(self.has_aux)

        parts = None if found is not None else self._parts_for(native, f)
        plan, start = parts and parts.begin(is_one_pass=True), time.perf_counter()
        result, gradients = settled(find, (args, kwargs), self.has_aux)
        self._count_general_call(start, parts, plan)
        if found is not None:
            self._judge(found, result, gradients)
        return result, gradients

    def value(
        self,
        native: Native,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        plain: Function,
    ) -> Any:
        """Give the result of ``f``, for a rule with no ``argnums``. ``plain`` gives it too."""
        found = self._natively("value_and_grad", native, f, args, kwargs)
        if type(found) is tuple:
            return found[0]
        start = time.perf_counter()
        result = plain(*args, **kwargs)
        self._count_general_call(start, None, None)
        if found is not None:
            self._judge(found, result, ())
        return result

    def vjp(
        self,
        backend: Backend,
        native: Native,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        *,
        once: bool = False,
    ) -> tuple[Any, Function]:
        """Give the result of ``f``, and its pullback."""
        found = self._natively("vjp", native, f, args, kwargs)
        if type(found) is tuple:
            return found
        parts = None if found is not None else self._parts_for(native, f)
        plan, start = parts and parts.begin(is_one_pass=False), time.perf_counter()
        once = once and found is None
        recording = Recording(backend, f, args, kwargs, self.argnums, once=once, parts=plan)
        self._count_general_call(start, parts, plan)
        if found is not None:
            self._judge(found, recording.value, recording.pullback)
        return recording.value, recording.pullback

    def compile(
        self, f: Function, args: Sequence[Any], kwargs: dict[str, Any], native: Native = True
    ) -> NativeRule:
        """Build a native rule, or raise `Declined`, or ImportError without the native extra."""
        weighing = None if native is True or self.memory is not None else "by sizes"
        rule = compile_rule(f, args, kwargs, self.argnums, self.has_aux, self.memory, weighing)
        self._variants = [rule, *self._variants][:_MOST_VARIANTS]
        self.compiled, self.declined, self._calls, self._seconds = rule, None, 0, 0.0
        self._builds = min(self._builds + 1, _MOST_VARIANTS)
        return rule

    def examine(self, f: Function, args: Sequence[Any]) -> None:
        """Find out whether the function could be compiled, so that a rule can explain itself."""
        try:
            check_subset(f, args, self.argnums, self.has_aux)
        except Exception as reason:
            self._decline(reason)

    def _parts_for(self, native: Native, f: Function) -> Parts | None:
        """Give the parts, if the function is hot and machine code cannot serve the whole call."""
        has_stopped = self.stopped_at or (self.compiled is not None and self.compiled.stopped_at)
        if native is False or not (self.declined or has_stopped) or not can_run_natively():
            return None
        is_hot = self._calls >= _HOT_CALLS and self._seconds >= _HOT_SECONDS
        if self.parts is None and is_hot and not _is_a_derivative(f):
            self.parts = new_parts(self.memory)
        return self.parts

    def _count_general_call(self, start: float, parts: Parts | None, plan: Any) -> None:
        self._calls += 1
        self._seconds += (seconds := time.perf_counter() - start)
        if parts is not None:
            parts.end(plan, seconds)
        if self.compiled is not None and self.compiled.stopped_at:
            self.stopped_at, self.compiled.stopped_at = self.compiled.stopped_at, ""

    def _decline(self, reason: Exception) -> None:
        """Under "auto", nothing that stops the compiler may stop a program that already runs."""
        self.declined = reason.summary if isinstance(reason, Declined) else repr(reason)

    def _natively(
        self, method: str, native: Native, f: Function, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Give the native tier's answer, or None or a `_Trial` if the general tier is to run."""
        if self.declined is not None and not self._variants and native is not True:
            return None
        if native is False or not can_run_natively():
            return None
        self.stopped_at = ""
        try:
            for rule in self._variants:
                found = self._ask(rule, method, native, f, args, kwargs)
                if found is not NotImplemented:
                    return found
            self.compiled = None
            is_hot = self._calls >= _HOT_CALLS and self._seconds >= _HOT_SECONDS * 2**self._builds
            is_hot = is_hot or (self.memory is not None and not self._builds)
            if native is not True and (self.declined is not None or not is_hot):
                return None
            rule = self.compile(f, args, kwargs, native)
            found = self._ask(rule, method, native, f, args, kwargs)
        except Exception as reason:
            if native is True or isinstance(reason, Warning):
                raise
            self._decline(reason)
            return None
        return None if found is NotImplemented else found

    def _ask(self, rule: NativeRule, method: str, native: Native, *call: Any) -> Any:
        """Under "auto", a rule only rehearses until it has once agreed with the general tier.

        That tier cannot keep within a limit on memory, so it is not asked when there is one.
        """
        if native is True or self.memory is not None or method in rule.agreed:
            if (found := getattr(rule, method)(*call)) is not NotImplemented:
                self.compiled = rule
            return found
        self.compiled = None
        try:
            found = rule.rehearse(method, *call)
        except Declined:
            if not rule.agreed:  # Or what follows a callback would be declined again at every call.
                self._variants = [other for other in self._variants if other is not rule]
            raise
        self.stopped_at, rule.stopped_at = rule.stopped_at, ""
        return found if found is None or found is NotImplemented else _Trial(rule, method, found)

    def _judge(self, trial: _Trial, value: Any, derivative: Any) -> None:
        """Move to a rule if it gave the general tier's answer, and otherwise drop it for good."""
        try:
            if (difference := trial.rehearsal.difference(value, derivative)) is not None:
                raise Declined(f"{difference}, which is more than rounding explains")
        except Exception as reason:
            self._variants = [rule for rule in self._variants if rule is not trial.rule]
            self._decline(reason)
        else:
            trial.rule.agreed.add(trial.method)
            self.compiled, self._calls, self._seconds = trial.rule, 0, 0.0


def can_run_natively() -> bool:
    """Machine code can be neither differentiated again nor watched for NaNs."""
    return not (within_gradient() or detecting_nans.get())


def _is_a_derivative(f: Function) -> bool:
    """Tell a function that `plait.ad` made, such as the gradient that a Hessian differentiates."""
    return type(f) is Transformed and f.kind != "checkpoint"


def check_memory(memory: Any) -> float | None:
    """Give back a valid setting."""
    is_number = isinstance(memory, numbers.Real) and not isinstance(memory, bool)
    if memory is not None and not (is_number and memory >= 1):
        raise ValueError(f"memory must be a number of bytes, such as 2e9, and is {memory!r}.")
    return memory  # type: ignore[no-any-return]


def check_native(native: Any) -> Native:
    """Give back a valid setting."""
    if native is not True and native is not False and native != "auto":
        raise ValueError(f'native must be True, False or "auto", and is {native!r}.')
    return native  # type: ignore[no-any-return]
