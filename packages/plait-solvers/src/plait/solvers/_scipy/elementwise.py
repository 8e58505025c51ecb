"""`scipy.optimize.elementwise`: many scalar problems at once, of which some may fail."""

from typing import Any

import numpy as np
from scipy.optimize import elementwise

from .._call import Call, Given, rule_of
from .._equation import root
from .._optimum import Optimum
from .._types import Array
from ._arguments import FAILED_ELEMENT, broadcast_args


def _evaluate(x: Array, given: Given) -> Array:
    return given.f(x, *broadcast_args(given, np.shape(x)))


def _filled(result: Any) -> Array:
    """The answers, with a sound one in place of each that failed, so that no NaN can spread."""
    sound = np.ravel(result.x)[np.argmax(result.success)]
    return np.where(result.success, result.x, sound)[()]


def _with_answer(call: Call, result: Any, answer: Array) -> Any:
    answer = call.attach(result.x, lambda _, answer: answer, answer)
    result["x"] = call.unless(result.success, FAILED_ELEMENT, answer)
    call.refuse_fields(result, "bracket", "f_bracket")
    return result


@rule_of(elementwise.find_root)
def find_root(call: Call) -> Any:
    result = call.run()
    return _with_answer(call, result, root(call, _filled(result), _evaluate))


@rule_of(elementwise.find_minimum)
def find_minimum(call: Call) -> Any:
    result = call.run()
    optimum = Optimum(call, _filled(result), _evaluate)
    result["f_x"] = call.unless(result.success, FAILED_ELEMENT, optimum.value(result.f_x))
    return _with_answer(call, result, optimum.place())


@rule_of(elementwise.bracket_root, elementwise.bracket_minimum)
def bracket(call: Call) -> Any:
    """A bracket serves only as a start, and the answer does not depend on it."""
    result = call.run()
    call.refuse_fields(result, "bracket", "f_bracket")
    return result
