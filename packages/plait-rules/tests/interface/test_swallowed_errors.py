"""A fallback that was written for other faults must not be differentiated in silence."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached
from plait.rules import GradientError as Refusal
from plait.tracker import Tracker

EXPECTED = (KeyError, Refusal)


@pytest.fixture(autouse=True, params=[Tracker(), Cached(native=False)], ids=["tracker", "cached"])
def engine(request):
    with ad.using(request.param):
        yield


@rules.primitive
def unknown(x):
    return x * x


def with_penalty(x):
    try:
        return x + unknown(x)
    except Exception:
        return x + 1e10


def suppressing(x):
    with contextlib.suppress(Exception):
        x = unknown(x)
    return x


def bare(x):
    try:
        return unknown(x)
    except:  # noqa: E722
        return x


def meant_for_a_wrong_type(x):
    try:
        return unknown(x)
    except (ValueError, TypeError):
        return x


def naming_it_elsewhere(x):
    if x is None:
        raise rules.GradientError
    try:
        return unknown(x)
    except Exception:
        return x


def naming_it_in_a_later_clause(x):
    try:
        return unknown(x)
    except TypeError:
        return x
    except rules.GradientError:
        return x * x


def naming_it_further_out(x):
    try:
        with contextlib.suppress(TypeError):
            x = unknown(x)
    except rules.GradientError:
        x = x * x
    return x


def passing_it_on_to_a_blanket(x):
    try:
        try:
            return unknown(x)
        except rules.GradientError:
            raise
    except Exception:
        return x


def around_an_inner_call(x):
    try:
        return ad.grad(lambda y: x * unknown(y))(1.0)
    except Exception:
        return x


def in_a_pool(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(with_penalty, x).result()


def then_handling_another(x):
    return with_penalty(x) + knowingly(x)


def knowingly(x):
    try:
        return unknown(x)
    except rules.NoRuleError:
        return x * x


def in_a_second_clause(x):
    try:
        return unknown(x)
    except KeyError as error:
        raise ValueError from error
    except (TypeError, Refusal):
        return x * x
    except Exception:
        return x


def through_other_blocks(x):
    try:
        with np.errstate(all="ignore"):
            try:
                return next(iter([unknown(y) for y in (x,)]))
            except ValueError:
                return x
            finally:
                x = x + 0
    except EXPECTED:
        return x * x


def by_a_manager(x):
    with (
        np.errstate(all="ignore"),
        contextlib.suppress(rules.GradientError),
    ):
        return unknown(x)
    return x * x


def in_a_clause_that_may_raise(x):
    try:
        return unknown(x)
    except Refusal as error:
        if "unknown" not in str(error):
            raise
        return x * x


def knowing_of_an_inner_call(x):
    try:
        return ad.grad(with_penalty)(x)
    except Refusal:
        return x * x


def knowing_of_a_pool(x):
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(lambda: unknown(x)) for _ in range(3)]
    try:
        return sum(future.result() for future in futures)
    except Refusal:
        return x * x


@pytest.mark.parametrize(
    "f",
    [
        *(with_penalty, suppressing, bare, meant_for_a_wrong_type, naming_it_elsewhere),
        *(naming_it_in_a_later_clause, naming_it_further_out, passing_it_on_to_a_blanket),
        *(around_an_inner_call, in_a_pool, then_handling_another),
    ],
)
def test_a_refusal_is_raised_again_if_its_handler_does_not_name_it(f):
    message = r"unknown has no derivative rule.*hid this error, in \w+ \(test_swallowed_errors.py"
    with pytest.raises(rules.NoRuleError, match=message):
        ad.grad(f)(3.0)
    assert not rules.within_gradient()


@pytest.mark.parametrize(
    "f",
    [
        *(knowingly, in_a_second_clause, through_other_blocks, by_a_manager),
        *(in_a_clause_that_may_raise, knowing_of_an_inner_call, knowing_of_a_pool),
    ],
)
def test_a_handler_that_names_the_error_may_take_another_way(f):
    assert ad.grad(f)(3.0) == 6.0


def test_a_handler_needs_no_source():
    scope = {"unknown": unknown, "rules": rules}
    exec("def f(x):\n try: return unknown(x)\n except rules.GradientError: return x * x", scope)
    assert ad.grad(scope["f"], backend=Tracker())(3.0) == 6.0


def test_a_refusal_that_is_left_in_a_future_is_raised():
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(unknown, x)
        return x if future.exception() else future.result()

    with pytest.raises(rules.NoRuleError, match="unknown has no derivative rule"):
        ad.grad(f)(3.0)


def test_an_error_that_the_handler_raises_in_its_place_stands():
    def f(x):
        try:
            return unknown(x)
        except Exception as error:
            raise RuntimeError("The model failed.") from error

    with pytest.raises(RuntimeError, match="The model failed"):
        ad.grad(f)(3.0)


def test_a_table_that_refuses_a_key_does_not_give_its_default():
    def f(x):
        try:
            return x * {3.0: 5.0}[x]
        except (KeyError, TypeError):
            return x

    with pytest.raises(rules.GradientError, match=r"key.*hid this error"):
        ad.grad(f)(3.0)


def test_a_blanket_handler_still_catches_other_errors():
    def f(x):
        try:
            return np.linalg.cholesky(-x * np.eye(2)).sum()
        except Exception:
            return 5 * x

    assert ad.grad(f)(3.0) == 5.0
