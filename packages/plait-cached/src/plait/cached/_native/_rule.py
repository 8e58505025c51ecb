"""A compiled rule, as the engine calls it."""

import functools
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait import compiler, functors
from plait.ad.engine import Arguments, Result, expecting_constants, resolve_backend, warn_unused
from plait.compiler import Budget, Callbacks, Launcher, NoScalarResult, Status, Stop, build_program
from plait.rules.engine import generation

from .._general import Recording
from ._declined import Declined
from ._rehearsal import Rehearsal, Roles

Function = Callable[..., Any]


class _Form:
    """One way to call a function: for its gradient, or for its pullback.

    It starts by taking sizes that broadcast together to be equal, which makes tighter loops. The
    first call that shows otherwise replaces the code with some that serves every size. The code is
    also replaced when a callback has shown the type of its result, and when memory runs out.
    """

    def __init__(
        self, f: Function, args: Sequence[Any], kwargs: Any, memory: float | None, **options: Any
    ) -> None:
        self.budget = Budget(memory)
        self._options, self.generation = {**options, "callbacks": Callbacks()}, generation()
        self.compile(f, args, kwargs)
        self._options["weighing"] = None  # Only the first call is weighed.

    def compile(self, f: Function, args: Sequence[Any], kwargs: Any) -> None:
        argnums = self._options["argnums"]
        _check_arguments(args, argnums)
        checkpoints = self.budget.checkpoints
        program = build_program(f, args, kwargs, checkpoints=checkpoints, **self._options)
        self.launcher = Launcher(
            program, functools.partial(_gradient_trees, argnums), callback_vjp, self.budget
        )
        self.is_constant, self.source = program.is_constant, program.printer()
        self.roles = Roles(program)

    def fetch(self, f: Function, args: Sequence[Any], kwargs: Any) -> Any:
        """The inputs for a call, or NotImplemented if this code does not serve it."""
        is_current = self.generation == generation()
        return self.launcher.fetch(f, args, kwargs) if is_current else NotImplemented

    def loosen(self, f: Function, args: Sequence[Any], kwargs: Any) -> bool:
        """Compile for every size, and tell whether that was new."""
        if not self._options.get("is_regular", True):
            return False
        self._options["is_regular"] = False
        try:
            self.compile(f, args, kwargs)
        except compiler.Declined:
            return False
        return True


class NativeRule:
    """The machine code for one function's code, with arguments of fixed types.

    A call gives NotImplemented if the function, or something that it reads, is no longer what was
    compiled. It gives None if Python would raise, or might: the general tier then has the last
    word. Either way it has done nothing.

    Attributes:
        stopped_at: Where the machine code last gave up on a call.
        agreed: The methods that have given the general tier's answer in a rehearsal.
    """

    def __init__(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: Any,
        argnums: tuple[int, ...],
        has_aux: bool,
        memory: float | None,
        weighing: str | None,
    ) -> None:
        self._argnums, self._has_aux, self._memory = argnums, has_aux, memory
        self.stopped_at = ""
        self.agreed: set[str] = set()
        self._gradient: _Form | None = None
        self._pullback: _Form | None = None
        self._refusal: tuple[str, str] | None = None  # Why there is no pullback, if that is known.
        form = functools.partial(_Form, f, args, kwargs, memory, argnums=argnums, weighing=weighing)
        with _declining():
            try:
                self._gradient = form(has_aux=has_aux)
            except NoScalarResult:
                self._pullback = form(has_pullback=True)

    def source(self) -> str:
        """The forward and backward passes, as they are given to LLVM."""
        form = self._gradient or self._pullback
        assert form is not None
        return form.source()

    def value_and_grad(self, f: Function, args: Sequence[Any], kwargs: Any) -> Any:
        """Give the result of ``f``, and a tuple of gradients."""
        form = self._gradient
        if form is None:  # The result was no number, which the general tier will say.
            assert self._pullback is not None
            is_same = self._pullback.launcher.fetch(f, args, kwargs) is not NotImplemented
            return None if is_same else NotImplemented
        launcher = form.launcher
        inputs = launcher.fetch(f, args, kwargs)
        if inputs is NotImplemented or form.generation != generation():
            return NotImplemented
        found = launcher.run(args, *inputs)
        if type(found) is not tuple:
            return self._after(found, form, self.value_and_grad, f, args, kwargs)
        if form.is_constant:
            warn_unused(f)
        return found

    def vjp(self, f: Function, args: Sequence[Any], kwargs: Any) -> Any:
        """Give the result, and a pullback, which runs both passes on copies of the inputs."""
        form = self._pullback_form(f, args, kwargs)
        if form is None or (inputs := form.fetch(f, args, kwargs)) is NotImplemented:
            return NotImplemented
        found = self._with_pullback(form, f, args, inputs)
        if type(found) is not tuple:
            return self._after(found, form, self.vjp, f, args, kwargs)
        return found

    def rehearse(self, method: str, f: Function, args: Sequence[Any], kwargs: Any) -> Any:
        """Give a `Rehearsal` in place of what ``value_and_grad`` or ``vjp`` would give."""
        form = self._pullback_form(f, args, kwargs) if method == "vjp" else self._gradient
        if form is None:
            return NotImplemented if method == "vjp" else self.value_and_grad(f, args, kwargs)
        if (inputs := form.fetch(f, args, kwargs)) is NotImplemented:
            return NotImplemented
        if not Rehearsal.is_faithful(form.roles, inputs):
            self.stopped_at = "its arguments"
            return None

        def run(given: Sequence[Any]) -> Any:
            if method == "vjp":
                return self._with_pullback(form, f, args, given)
            return form.launcher.run(args, *given)

        rehearsal = Rehearsal(form.roles, inputs, run)
        if type(rehearsal.found) is tuple:
            return rehearsal
        again = functools.partial(self.rehearse, method)
        return self._after(rehearsal.found, form, again, f, args, kwargs)

    def _pullback_form(self, f: Function, args: Sequence[Any], kwargs: Any) -> _Form | None:
        """Compile it when it is first wanted. Give None if the call is for another rule."""
        if self._gradient and self._gradient.launcher.fetch(f, args, kwargs) is NotImplemented:
            return None
        if self._refusal is not None:
            raise Declined(*self._refusal)
        if self._pullback is None:
            try:
                self._pullback = _Form(
                    f, args, kwargs, self._memory, argnums=self._argnums, has_pullback=True
                )
            except compiler.Declined as declined:
                self._refusal = declined.reason, declined.line
                raise Declined(*self._refusal) from None
        return self._pullback

    def _with_pullback(
        self, form: _Form, f: Function, args: Sequence[Any], inputs: Sequence[Any]
    ) -> Any:
        """Run the forward pass, and give its result with a pullback, or why it stopped."""
        launcher = form.launcher
        kept, written = _copies(inputs, range(len(inputs))), form.roles.written
        like = Arguments(args, self._argnums)
        answers: dict[Any, Any] = {}
        with compiler.remembering(answers):
            found = launcher.run(args, *inputs, False, *launcher.blank_seeds)
        if type(found) is not tuple:
            return found
        result, trees = Result(found[0]), like.rebuild(like.leaves)
        floats = [at for at, leaf in enumerate(result.leaves) if functors.trainables(leaf)]

        def pullback(cotangent: Any) -> tuple[Any, ...]:
            seeds = {at: np.zeros_like(result.leaves[at]) for at in floats}
            for at, part in result.seeds(cotangent):
                seeds[at] += part
            if form.is_constant:
                warn_unused(f)
            given = [seed if seed.ndim else seed.item() for seed in seeds.values()]
            with compiler.without_effects(), compiler.remembering(answers):
                while (
                    type(again := launcher.run(trees, *_copies(kept, written), True, *given))
                    is Stop
                ):
                    if again.status is not Status.FULL:  # The forward pass has succeeded once.
                        raise again.too_late()
                    form.budget.exceed()
            return again[1]  # type: ignore[no-any-return]

        return found[0], pullback

    def _after(self, stop: Stop, form: _Form, again: Function, *call: Any) -> Any:
        """What a call gives whose run ended early."""
        if stop.status is Status.IRREGULAR and form.loosen(*call):
            return again(*call)
        if stop.status is Status.FULL:
            form.budget.tighten()
        if stop.status in (Status.UNTYPED, Status.FULL):
            with _declining():
                form.compile(*call)
            return again(*call)
        if stop.status is Status.UNFORESEEN:
            return NotImplemented
        self.stopped_at = stop.line or "its arguments"
        return None


def examine(f: Function, args: Sequence[Any], argnums: tuple[int, ...], has_aux: bool) -> None:
    """Raise `Declined` if `NativeRule` would, without making any machine code."""
    with _declining():
        _check_arguments(args, argnums)
        try:
            build_program(f, args, {}, argnums, has_aux=has_aux)
        except NoScalarResult:
            build_program(f, args, {}, argnums, has_pullback=True)


def _check_arguments(args: Sequence[Any], argnums: Sequence[int]) -> None:
    Arguments(args, argnums)  # It raises if they cannot be differentiated.
    if any(functors.is_sparse(args[at]) for at in argnums):
        raise compiler.Declined("a gradient in a sparse matrix is outside the native subset")


@contextmanager
def _declining() -> Iterator[None]:
    """Raise the engine's own error, which can be caught where the compiler is not installed."""
    try:
        yield
    except compiler.Declined as declined:
        raise Declined(declined.reason, declined.line) from None


def callback_vjp(f: Function, *args: Any, once: bool) -> tuple[Any, Function]:
    """Differentiate a callback on the general tier."""
    recording = Recording(resolve_backend("cached"), f, args, {}, (0,), once=once)

    def pullback(cotangent: Any) -> Any:
        with expecting_constants():
            return recording.pullback(cotangent)

    return recording.value, pullback


def _gradient_trees(argnums: Sequence[int], args: Sequence[Any], leaves: list[Any]) -> Any:
    cotangents = [np.array(x)[()] if type(x) in (float, complex) else x for x in leaves]
    return Arguments(args, argnums).gradients(cotangents)


def _copies(inputs: Sequence[Any], places: Container[int]) -> list[Any]:
    return [
        x.copy() if at in places and type(x) is np.ndarray else x for at, x in enumerate(inputs)
    ]
