"""A function that cannot be compiled whole has its hot parts compiled."""

import collections
import gc
import tracemalloc
import weakref
from os import getpid

import numpy as np
import pytest
import scipy.special

from plait import ad, rules
from plait.cached import Cached, build_rrule
from plait.compiler import PartLauncher
from plait.compiler._runtime import part
from plait.compiler._runtime.workspace import Workspace

from .comparing import CALLS, GENERAL, assert_trees_close, line_of, normal, settled


def smooth(x, steps=20):
    for _ in range(steps):
        x = x + 0.1 * np.sin(x[::-1])
    return x


def test_explain_lists_the_parts_and_the_other_lines_with_their_shares(runs):
    def f(x):
        getpid()
        y = smooth(x)
        return np.sum(y * x)

    rows = settled(f, runs).explain().partition("share of the time:\n")[2].splitlines()
    shares, texts = zip(*[row.split(maxsplit=1) for row in rows], strict=True)
    odd = line_of(f, "getpid")
    assert texts[0].startswith(f"test_parts.py:{odd} is not compiled: ")
    assert "getpid is outside the native subset" in texts[0]
    assert texts[1] == f"test_parts.py:{odd + 1}-{odd + 2} is compiled"
    assert sum(int(share.rstrip("%")) for share in shares) == pytest.approx(100, abs=3)


def test_nothing_is_compiled_until_a_function_is_hot_or_with_native_false(runs, monkeypatch):
    def f(x):
        getpid()
        return smooth(x).sum()

    monkeypatch.setattr("plait.cached._parts._plans.Plan.code_for", None)
    ad.grad(f)(normal(6))
    for _ in range(CALLS):
        ad.grad(f, backend=GENERAL)(normal(6))
    assert not runs


def test_a_pullback_goes_on_from_the_forward_pass(runs, monkeypatch):
    def f(x):
        getpid()
        return smooth(x).sum()

    rule, started, start = settled(f, runs), [], PartLauncher._start
    monkeypatch.setattr(PartLauncher, "_start", lambda *args: started.append(0) or start(*args))
    rule.value_and_grad(normal(6))
    assert len(started) == 1


def test_a_pullback_can_be_called_again_and_differentiated(runs):
    def f(x, data):
        getpid()
        return smooth(x * data)

    x, seed, data = normal(4), normal(4, seed=1), normal(4, seed=2)
    expected = ad.jacobian(f, backend=GENERAL)(x, data)
    for _ in range(CALLS):
        runs.clear()
        _, pullback = Cached().partial_vjp(f, (x, given := data.copy()), {}, (0,))
    given[:] = 0
    assert runs
    for _ in range(2):
        assert_trees_close(pullback(seed)[0], seed @ expected)
    again = ad.grad(lambda seed: np.sum(pullback(seed**2)[0] ** 2))(seed)
    assert_trees_close(again, 4 * seed * (expected @ (seed**2 @ expected)))


def test_a_second_derivative_is_left_to_the_general_tier(runs):
    def f(x):
        getpid()
        return np.sum(smooth(x, 3) ** 2)

    settled(f, runs)
    assert_trees_close(ad.hessian(f)(normal(6)), ad.hessian(f, backend=GENERAL)(normal(6)))


def test_a_constant_may_change_before_the_backward_pass(runs):
    def f(x, data):
        getpid()
        total = np.sum(smooth(x * data) * data)
        data[getpid() * 0 :] = 7
        return total

    settled(f, runs, lambda: (normal(6), normal(6, seed=1)))


def test_a_large_constant_is_not_copied_for_the_last_part(runs):
    def f(x, data):
        getpid()
        return smooth(x * data[:6]).sum()

    data = normal(1_000_000)
    rule = settled(f, runs, lambda: (normal(6), data))
    tracemalloc.start()
    rule.value_and_grad(normal(6), data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 10


def test_an_input_that_is_only_looked_at_gets_no_cotangent(runs):
    def f(x, data):
        check = data @ x + getpid() * 0
        y = smooth(x) * (2 if check[0] > 0 else 1)
        return y.sum() + getpid() * 0

    settled(f, runs, lambda: (normal(6), np.full((2, 6), np.nan)))


def test_a_seldom_line_may_assign_an_outer_variable_or_append_to_anything(runs):
    def f(x):
        nonlocal count
        for at in range(40):
            x = x + 0.1 * np.sin(x)
            if at == 20:
                count += 1
                latest.append(at)
        return getpid() * 0 + x.sum()

    count, latest = 0, collections.deque()
    settled(f, runs, served=2)
    assert count == len(latest) == 2 * CALLS


@pytest.mark.parametrize("order", [iter, reversed])
def test_a_list_may_shrink_while_a_loop_goes_through_it(runs, order):
    def forward(x):
        rates = [0.01 * at for at in range(40 + getpid() * 0)]
        for at, rate in enumerate(rates):
            x = x + rate * np.sin(x)
            if at == 20:
                del rates[30 + getpid() * 0 :]
        return getpid() * 0 + x.sum()

    def backward(x):
        rates = [0.01 * at for at in range(40 + getpid() * 0)]
        for at, rate in enumerate(reversed(rates)):
            x = x + rate * np.sin(x)
            if at == 20:
                del rates[30 + getpid() * 0 :]
        return getpid() * 0 + x.sum()

    settled(forward if order is iter else backward, runs, served=2)


def test_writes_reach_every_view_and_views_come_out_as_views(runs):
    def f(x, out):
        grid = np.outer(x, x)
        column, corner = grid[:, getpid() * 0], grid[:2, :2]
        for at in range(1, 6):
            column[at] += np.sin(column[at - 1])
            out[at] = column[at] ** 2
        tail, same = out[2:], x
        getpid()
        tail[getpid() * 0] *= x[0]
        return (same is x) * np.sum(grid**2) + corner[1, 0] + out.sum() + getpid() * 0

    settled(f, runs, lambda: (normal(6), np.ones(6)))


def test_inputs_that_share_memory_are_left_to_the_general_tier(runs):
    def f(x, shift):
        y = np.concatenate([x, x, x])
        a, b = y[getpid() * 0 : 6], y[shift : shift + 6]
        for at in range(6):
            a[at] += np.sin(b[at - 1]) * b[at]
        return getpid() * 0 + np.sum(y**2)

    rule = settled(f, runs, lambda: (normal(6), 6))
    assert_trees_close(
        rule.value_and_grad(normal(6), 2), ad.value_and_grad(f, backend=GENERAL)(normal(6), 2)
    )


def test_an_array_with_two_names_is_written_through_both(runs):
    def f(x, is_one):
        a = x + getpid() * 0
        b = a if is_one else x * 2 + getpid() * 0
        for at in range(6):
            a[at] += np.sin(b[at - 1]) * b[at]
        return getpid() * 0 + a @ b

    settled(f, runs, lambda: (normal(6), True))
    settled(f, runs, lambda: (normal(6), False))


def test_a_value_that_becomes_active_is_noticed_wherever_it_is_held(runs):
    class Settings:
        pass

    def f(x, is_fitted):
        settings = Settings()
        settings.rates = [
            x[0] if is_fitted else np.float64(0.3),
            getpid() * x[1] * 0 + np.float64(1),
        ]
        settings.gain = x[getpid() * 0 + 2] if is_fitted else np.float64(0.5)
        return smooth(x * settings.gain * settings.rates[0]).sum()

    rule = settled(f, runs, lambda: (normal(6), False))
    for _ in range(3):
        expected = ad.value_and_grad(f, backend=GENERAL)(normal(6), True)
        assert_trees_close(rule.value_and_grad(normal(6), True), expected)


def test_a_result_that_needs_no_gradient_stays_a_constant(runs):
    def f(x, data):
        getpid()
        y, level = smooth(x), smooth(data).sum()
        return {level: y}[level].sum() + getpid() * 0

    settled(f, runs, lambda: (normal(6), normal(6, seed=1)))


def test_a_closure_sees_what_a_part_has_assigned(runs):
    def f(x):
        def current():
            return state.sum() + getpid() * 0

        def step(y):
            return y + 0.1 * np.sin(y * x)

        state = x + getpid() * 0
        first = current()
        for _ in range(20):
            state = step(state)
        return current() * first

    settled(f, runs)


def test_a_closure_that_reads_the_loops_variable_is_not_compiled_with_a_stale_one(runs):
    def f(x):
        def step():
            return smooth(state, 2)

        state = x + getpid() * 0
        for _ in range(3):
            state = step()
        return getpid() * 0 + state.sum()

    settled(f, runs, served=3)


@pytest.mark.parametrize(
    "items",
    [
        lambda x: range(40),
        lambda x: range(100, 20, -2),
        lambda x: np.resize(x, 40),
        lambda x: [*np.resize(x, 40)],
    ],
)
def test_a_line_that_is_seldom_reached_costs_one_step(runs, items):
    seen = []

    def f(x):
        total, history, given = 0, [], items(x + getpid() * 0)
        for at, (item, weight) in enumerate(zip(reversed(given), given, strict=True), start=1):
            total = np.sin(total) + x[at % 6] * item * 0.01 + weight
            if at % 16 == 0:
                seen.append((at, getpid()))
            history.append(total)
        else:
            total = total * at
        return total + np.sum(history) + getpid() * 0

    f.__code__ = f.__code__.replace()  # Each case is a rule of its own.
    settled(f, runs, served=3)
    assert [at for at, _ in seen] == [16, 32] * 2 * CALLS


def test_a_list_of_records_that_a_part_appends_to_keeps_its_gradients(runs):
    def f(x):
        log = [(getpid() * 0, x[0])]
        for at in range(20):
            x = x + 0.1 * np.sin(x)
            log.append((at, x @ x))
        return sum(at * size for at, size in log) + getpid() * 0

    settled(f, runs)


def test_complex_values_cross_into_and_out_of_a_part(runs):
    def f(x):
        psi, phase = x * np.exp(1j * x) + getpid() * 0, complex(x[0], x[1] + getpid() * 0)
        for _ in range(10):
            psi, phase = psi + 0.1j * phase * psi[::-1], phase * np.exp(0.1j * abs(psi[0]))
        return np.sum(psi * phase).real + psi[1].imag + getpid() * 0

    settled(f, runs)


def test_a_complex_array_keeps_its_identity_and_its_writes(runs):
    def f(x, steps):
        z = first = x * 1j + getpid() * 0
        for _ in range(steps):
            z = z * np.exp(1j * x)
        z[getpid() * 0] *= 2
        for at in range(1, 6):
            first[at] += np.sin(x[at]) * first[at - 1]
        return np.sum(z * first).real + getpid() * 0

    rule = build_rrule(f, normal(6), 5)
    for steps in [5] * CALLS + [0]:
        expected = ad.value_and_grad(f, backend=GENERAL)(normal(6), steps)
        assert_trees_close(rule.value_and_grad(normal(6), steps), expected)
    assert runs


def test_draws_in_and_around_a_part_come_from_one_stream(runs):
    def f(x):
        random = np.random.default_rng(getpid() * 0)
        for at in range(40):
            x = np.sin(x) + random.normal(0, 0.1, 6)
            if at == 20:
                x = x * random.random() + getpid() * 0
        return x.sum() * random.random() + getpid() * 0

    settled(f, runs, served=2)


class Reservoir:
    def __init__(self, level):
        self.level, self.spilled, self.history = level, 0.0, []
        self.counts = {"steps": 0}

    def step(self, rain):
        self.level = self.level + 0.1 * np.sin(self.level * rain)
        self.spilled += self.level[0] ** 2
        self.history.append(self.spilled)
        self.counts["steps"] += 1


def test_a_part_changes_objects_that_were_made_before_it(runs):
    def f(x):
        lake = Reservoir(x + getpid() * 0)
        step, counts = lake.step, lake.counts
        for at in range(40):
            step(x[at % 6] + counts["steps"] * 0.01)
            if at == 20:
                lake.level = lake.level * lake.history[getpid() * 0]
        return lake.level.sum() + sum(lake.history) * counts["steps"] + getpid() * 0

    settled(f, runs, served=2)


def test_two_objects_that_become_one_are_noticed(runs):
    def f(x, is_one):
        upper = Reservoir(x + getpid() * 0)
        lower = upper if is_one else Reservoir(x * 2 + getpid() * 0)
        for _ in range(10):
            upper.step(0.5)
            lower.step(upper.spilled)
        return upper.spilled + lower.level.sum() + getpid() * 0

    settled(f, runs, lambda: (normal(6), False))
    settled(f, runs, lambda: (normal(6), True))


def test_objects_come_out_of_a_part_as_themselves(runs):
    def f(x):
        old = Reservoir(x + getpid() * 0)
        new, same = Reservoir(smooth(x)), old
        new.step(0.5)
        same.level[getpid() * 0] = 3
        new.step(old.level[getpid() * 0])
        return (same is old) * (new.spilled + getpid() * 0)

    settled(f, runs, served=2)


def test_a_part_keeps_within_the_memory_that_it_is_given(runs, monkeypatch):
    def f(x):
        getpid()
        return smooth(x, 400).sum()

    sizes, x = [], normal(500)
    monkeypatch.setattr(part, "Workspace", lambda size: sizes.append(size) or Workspace(size))
    for _ in range(4):
        found = ad.grad(f, backend=Cached(memory=5e5))(x)
    assert runs
    assert max(sizes) <= 5e5 < 400 * x.nbytes
    assert_trees_close(found, ad.grad(f, backend=GENERAL)(x))


def test_a_while_loop_goes_on_after_a_line_and_may_return(runs):
    def f(x):
        count = getpid() * 0
        while count < 100:
            x, count = x + 0.1 * np.sin(x), count + 1
            if count == 20:
                x = x * (1.5 + getpid() * 0)
            if count == 40:
                return x.sum() + getpid() * 0
        return x[0]

    settled(f, runs, served=2)


def test_an_error_in_a_part_is_raised_at_its_line_after_the_effects_before_it(runs, capsys):
    def f(x, out, last):
        getpid()
        for at in range(last):
            print(at)
            out[at] = np.sin(x[at])
        return out.sum()

    rule, out = settled(f, runs, lambda: (normal(6), np.zeros(6), 6)), np.zeros(6)
    assert capsys.readouterr().out.split() == [*"012345"] * 2 * CALLS
    with pytest.raises(IndexError) as caught:
        rule.value_and_grad(normal(6), out, 7)
    assert caught.traceback[[x.name for x in caught.traceback].index("f")].lineno + 1 == line_of(
        f, "np.sin"
    )
    assert capsys.readouterr().out.split() == [*"0123456"]
    assert_trees_close(out, np.sin(normal(6)))


def test_a_function_whose_machine_code_always_stops_is_compiled_in_parts(runs):
    def f(x):
        total = 0.0
        for at in range(40):
            try:
                total = total + np.sin(total + x[at % 6]) * (1 / (at - 20))
            except ZeroDivisionError:
                total = total * 2
        return total

    rule = build_rrule(f, normal(6))
    for _ in range(CALLS):
        rule.value_and_grad(normal(6))
    settled(f, runs, served=2)


def test_a_nan_in_a_result_that_is_only_looked_at_stays_out_of_the_gradient(runs):
    def f(x, data):
        getpid()
        y, check = smooth(x), np.nansum(data @ x)
        return y.sum() + getpid() * 0 * (check > 0)

    data = normal(3, 6)
    rule = settled(f, runs, lambda: (normal(6), data))
    data[0, 0] = np.nan
    assert_trees_close(
        rule.value_and_grad(normal(6), data)[1], ad.grad(f, backend=GENERAL)(normal(6), data)
    )


def test_a_part_that_disagrees_with_the_general_tier_is_never_used(runs, monkeypatch):
    def f(x):
        getpid()
        return np.sum(np.sin(x) * np.cos(x) * x + x)

    backward = PartLauncher.backward
    monkeypatch.setattr(PartLauncher, "backward", lambda *args: [1.01 * x for x in backward(*args)])
    assert "the two tiers differ" in settled(f, runs, served=0).explain()


def test_a_part_uses_a_helper_that_has_been_rebound(runs):
    def f(x):
        getpid()
        return helper(x).sum()

    helper = smooth
    settled(f, runs)
    helper = np.cos
    settled(f, runs)


def test_parts_keep_no_data_alive(runs):
    def loss_for(data):
        def loss(x):
            getpid()
            return smooth(x * data).sum()

        return loss

    watched = []
    for _ in range(CALLS):
        ad.grad(loss_for(data := normal(6, seed=1)))(normal(6))
        watched.append(weakref.ref(data))
    del data
    gc.collect()
    assert runs
    assert [held() for held in watched] == [None] * CALLS


@pytest.mark.parametrize(
    "arrange", [lambda y: y, lambda y: y.T * 2, lambda y: (y * 2)[:, 1:], lambda y: (y * 2)[:, 0]]
)
def test_an_output_is_laid_out_as_numpy_lays_it_out(runs, arrange):
    def f(x):
        getpid()
        y = arrange(smooth(x, 2))
        y.ravel()[getpid() * 0] = 0  # It is a copy unless y is in C's order.
        return np.sum(y**2) + y.ravel("K")[1 + getpid() * 0]

    settled(f, runs, lambda: (normal(3, 4),))
    settled(f, runs, lambda: (normal(4, 3).T,))


@pytest.mark.parametrize("line", [getpid, lambda: None], ids=["parts", "whole"])
def test_ravel_copies_an_input_that_has_become_strided(runs, line):
    def f(x, data):
        line()
        flat = data.ravel()
        flat[0] = 3.0
        return np.sum(smooth(x, 2) * data)

    for step in [1] * CALLS + [2] * CALLS:
        ours, theirs = (normal(6 * step)[::step] for _ in range(2))
        assert np.isclose(ad.value_and_grad(f)(normal(6), ours)[0], f(normal(6), theirs))
        assert_trees_close(ours, theirs)


def test_a_file_that_is_mapped_for_reading_may_still_change(runs, tmp_path):
    def f(x):
        writer[getpid() * 0 :] = 2
        y = smooth(x * reader, 2) * reader
        writer[getpid() * 0 :] = 3
        return y.sum() + getpid() * 0

    writer = np.memmap(tmp_path / "data", float, "w+", shape=6)
    reader = np.memmap(tmp_path / "data", float, "r")
    settled(f, runs)


def test_a_finaliser_may_change_a_constant_of_the_last_part(runs):
    def lend(data):
        try:
            yield data
        finally:
            data[:] = 0

    def f(x, data):
        lender = lend(data)
        weights = next(lender)
        return smooth(x * weights, 2).sum()

    settled(f, runs, lambda: (normal(6), normal(6, seed=1)))


def test_a_constant_that_another_path_makes_active_may_still_go_where_there_is_no_rule(runs):
    def f(x, is_fitted):
        getpid()
        y, scale = smooth(x, 2), 0.5
        if is_fitted > 0:
            scale = y[0]
        return y.sum() * scipy.special.besselpoly(1, 1, scale + getpid() * 0)

    for _ in range(2 * CALLS):
        expected = ad.grad(f, backend=GENERAL)(normal(6), -1.0)
        assert_trees_close(ad.grad(f)(normal(6), -1.0), expected)


def test_what_stops_a_callback_is_not_raised_as_the_call_ends(runs):
    def f(x):
        getpid()
        values, vectors = np.linalg.eigh(np.diag(smooth(x, 2)))
        return np.sum((vectors * np.exp(values)) @ vectors.T * weights)

    weights = normal(3, 3)
    settled(f, runs, lambda: (normal(3),))
    assert_trees_close(ad.grad(f)(np.ones(3)), ad.grad(f, backend=GENERAL)(np.ones(3)))


@pytest.mark.parametrize("line", [getpid, lambda: None], ids=["parts", "whole"])
def test_a_pullback_does_not_ask_a_rule_again_whose_state_has_changed(runs, line):
    @rules.primitive
    def scaled(x, *, shift=0):
        return np.cumsum(x) * state["scale"] + shift

    @rules.rrule(scaled)
    def scaled_rule(x, *, shift=0):
        scale = state["scale"]
        return scaled(x, shift=shift), lambda dy: (np.cumsum(dy[::-1])[::-1] * scale,)

    def f(x):
        line()
        return scaled(smooth(scaled(x), 2), shift=1)

    state, x, seed = {"scale": 2.0}, normal(4), normal(4, seed=1)
    expected = ad.vjp(f, x, backend=GENERAL)[1](seed)
    pullbacks = [ad.vjp(f, x)[1] for _ in range(CALLS)]
    state["scale"] = 3.0
    for pullback in pullbacks * 2:
        assert_trees_close(pullback(seed), expected)


def test_a_part_may_take_derivatives_and_map(runs):
    def f(x):
        getpid()
        slope = ad.grad(lambda pair: np.sum(np.sin(pair[0]) * pair[1]))((x, x * x))[0]
        return np.sum(ad.vmap(lambda a, b: a * np.cos(b))(slope, smooth(x)))

    settled(f, runs)
