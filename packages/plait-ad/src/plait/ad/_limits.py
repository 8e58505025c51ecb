"""The derivative at a point where a rule has doubts, as the limit of those beside it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait import rules
from plait.rules.context import Doubt, Doubts, Nudge, Risk
from plait.rules.engine import user_line

from ._elements import elements_of, with_elements
from ._rollback import Rollback
from ._values import copied

Pair = tuple[Any, Any]
Pullback = Callable[[Any], tuple[Any, ...]]


def settled(find: Callable[[Any], Pair], inputs: Any, has_aux: bool = False) -> Pair:
    """Give ``find(inputs)``, a value and its derivative, with any doubts of the rules settled.

    It calls ``find`` again only if there are doubts, and undoes what those calls change. Inside
    another gradient call it leaves them to that one.

    >>> settled(lambda x: (x**2, 2 * x), 3.0)
    (9.0, 6.0)
    """
    if rules.within_gradient():
        first = find(inputs)
        Doubts.note_inner_value(first[0][0] if has_aux else first[0])
        return first
    doubts = Doubts()
    first = doubts.run(find, inputs)
    return first if doubts.found is None else _Search(find, inputs, has_aux, doubts.found)(first)


def settled_vjp(run: Callable[[Any], tuple[Any, Pullback]], inputs: Any) -> tuple[Any, Pullback]:
    """Give ``run(inputs)``, a value and its pullback, which settles doubts as `settled` does.

    >>> value, pullback = settled_vjp(lambda x: (x**2, lambda dy: (2 * x * dy,)), 3.0)
    >>> pullback(1.0)
    (6.0,)
    """
    if rules.within_gradient():
        return settled(run, inputs)
    forward = Doubts()
    value, pullback = forward.run(run, inputs)
    if forward.found:  # The caller may write to the inputs before it calls the pullback.
        inputs = copied(inputs)
    if forward.found and forward.found.is_nested:
        search = _Search(lambda fresh: (run(fresh)[0], ()), inputs, False, forward.found)
        value, _ = search((value, ()))

    def settled_pullback(cotangent: Any) -> Any:
        if rules.within_gradient():  # That call would not run the forward pass again.
            if forward.found:
                raise _error(forward.found, "This pullback cannot be differentiated")
            return pullback(cotangent)

        def find(fresh: Any) -> Pair:
            again, back = run(fresh)
            return again, back(cotangent)

        doubts = Doubts()
        doubts.found = forward.found
        gradients = doubts.run(pullback, cotangent)
        if doubts.found is None:
            return gradients
        return _Search(find, inputs, False, doubts.found)((value, gradients))[1]

    return value, settled_pullback


class _Run(NamedTuple):
    """The floats of one run: those that hold no derivative, and those that are in doubt."""

    sure: Any
    doubtful: Any


class _Search:
    """Further runs of a program, beside the first."""

    def __init__(
        self, find: Callable[[Any], Pair], inputs: Any, has_aux: bool, doubt: Doubt
    ) -> None:
        self._find, self._inputs, self._has_aux, self._doubt = find, inputs, has_aux, doubt
        self._doubts_value = False
        self._rollback = Rollback(find, inputs)

    def __call__(self, first: Pair) -> Pair:
        """Give the value with the limit of the derivative, or the first pair if that may stand."""
        doubt = self._doubt
        if doubt.risk < Risk.TRIMMED and self._rollback.advances_iterator:
            return first  # Another run would only use up the user's data.
        centre = self._run(None)
        if centre is None or not self._repeats(first, centre):
            if self._may_stand_unrepeated(centre):
                return first
            raise _error(doubt, "The function gave another value when it was run again")
        limit = self._any_limit(centre)
        if limit is None and doubt.risk is Risk.WRONG:
            raise _error(doubt, "The derivatives beside this point have no limit")
        if limit is None:
            return first
        if self._doubts_value:
            return with_elements(first, limit)  # type: ignore[no-any-return]
        return first[0], with_elements(first[1], limit)

    def _may_stand_unrepeated(self, second: _Run | None) -> bool:
        """Judge the first run by the second, which has other random draws or another state."""
        risk = self._doubt.risk
        if risk is Risk.WRONG:
            return False
        third = second and self._run(None)
        if not (second and third and self._is_same(second.doubtful, third.doubtful)):
            return risk is not Risk.TRIMMED
        if (limit := self._any_limit(second)) is None:
            return True
        is_needed = _size(limit - second.doubtful) > self._doubt.epsilon ** (1 / 3) * _size(limit)
        return not is_needed and risk is not Risk.TRIMMED

    def _repeats(self, first: Pair, centre: _Run) -> bool:
        derivative = elements_of(first[1])
        if self._doubts_value:  # The first run kept no inner values, so its derivative must do.
            return self._is_same(derivative, centre.doubtful[len(elements_of(first[0])) :])
        is_same_value = self._is_same(self._value_of(first), centre.sure)
        return is_same_value and self._is_same(derivative, centre.doubtful)

    def _is_same(self, before: Any, now: Any) -> bool:
        rounding = self._doubt.epsilon**0.75 * _size(before[np.isfinite(before)])
        return len(now) == len(before) and np.allclose(now, before, 0, rounding, equal_nan=True)

    def _any_limit(self, centre: _Run) -> Any:
        """A program that needs its zeros dropped may still have a limit at its other doubts."""
        for keeps_zeros in (True, False) if self._doubt.is_mixed else (True,):
            for scale in ("own", "own but zeros", "whole", "unit"):
                nudge = Nudge(self._doubt.epsilon**0.3, scale, 0, keeps_zeros)
                if (limit := self._limit(centre, nudge)) is not None:
                    return limit
        return None

    def _limit(self, centre: _Run, nudge: Nudge) -> Any:
        """Extrapolate from three points on a line, and check that with a point off the line."""
        step, tolerance, runs = nudge.step, self._doubt.epsilon ** (1 / 3), []
        for multiple, seed in ((1, 0), (-1, 0), (2, 0), (1, 1)):
            run = self._run(nudge._replace(step=multiple * step, seed=seed))
            if run is None or [*map(len, run)] != [*map(len, centre)]:
                return None
            runs.append(run)
        values, (ahead, behind, further, aside) = zip(*runs, strict=True)
        spread = max(_size(value - values[0]) for value in values)
        rounding = self._doubt.epsilon**0.75 * _size(values[0])
        near, far = _size(values[0] - centre.sure), _size(values[2] - centre.sure)
        # Beside a pole the spread is vast too, but the value comes back as the step grows.
        is_pole = near > far + tolerance * _size(centre.sure) + rounding
        is_continuous = near <= 4 * spread + rounding and not is_pole

        # At a kink, and where rounding has taken over, the bend is as large as the slope.
        slope = (ahead - behind) / 2
        bend = further - ahead - slope
        limit = (ahead + behind) / 2 - bend / 3
        slack = tolerance * _size(limit)
        is_straight = _size(bend) <= slack + _size(slope) * step**0.5
        is_isotropic = _size(aside - limit) <= slack + _size(slope) / step**0.5
        if not (is_continuous and is_straight and is_isotropic and np.isfinite(slack)):
            return None
        was_right = np.abs(limit - centre.doubtful) <= _size(bend)  # Those elements are exact.
        return np.where(was_right, centre.doubtful, limit)

    def _run(self, nudge: Nudge | None) -> _Run | None:
        """Give None if the program fails there."""
        doubts = Doubts(nudge, keeps_values=self._doubt.is_nested)
        try:
            found = doubts.run(_quietly, self._find, self._inputs)
        except Exception:
            return None
        else:
            if nudge and doubts.found and doubts.found.risk is Risk.WRONG:
                return None
            self._doubts_value = bool(doubts.inner_values)
            if self._doubts_value:
                return _Run(elements_of(doubts.inner_values), elements_of(found))
            return _Run(self._value_of(found), elements_of(found[1]))
        finally:
            self._rollback.restore()

    def _value_of(self, found: Pair) -> Any:
        return elements_of(found[0][0] if self._has_aux else found[0])


@np.errstate(all="ignore")
def _quietly(find: Callable[[Any], Pair], inputs: Any) -> Pair:
    return find(inputs)


def _error(doubt: Doubt, finding: str) -> Exception:
    return rules.GradientError(f"{finding}, at {user_line()}. {doubt.message}")


def _size(vector: Any) -> float:
    return float(np.max(np.abs(vector), initial=0))
