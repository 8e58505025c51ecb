"""The steps of fit are queued: the host neither waits for one, nor gives it a changing number."""

import copy
import gc
import itertools
import sys
import weakref

import numpy as np
import pytest

from plait import devices, nn, optimisers, train
from plait.gpu import _launch
from plait.optimisers import chain
from plait.optimisers.schedules import Cosine, Warmup

from ..simulation import array
from ..twins import assert_same, each_engine
from .siblings import module_of

interrupts = module_of("train", "test_interrupts")
ctrl_c = interrupts.ctrl_c

SCHEDULE = Warmup(Cosine(0.05, 50), 3)
SKIP, CLIP = optimisers.SkipNonFinite(), optimisers.ClipNorm(0.5)
RULES = {
    "adam": optimisers.Adam(SCHEDULE),
    "adamw": chain(SKIP, CLIP, optimisers.AdamW(SCHEDULE)),
    "momentum": chain(CLIP, optimisers.Momentum(SCHEDULE)),
    "everything": chain(
        SKIP,
        optimisers.Accumulate(3),
        CLIP,
        optimisers.Adam(SCHEDULE),
        optimisers.MasterWeights(),
        optimisers.MovingAverage(0.9),
    ),
}


def each_rule(*names):
    return pytest.mark.parametrize("rule", [RULES[name] for name in names], ids=names)


def network(p=0.0):
    first, last = nn.Dense(3, 4, bias=False, rng=0), nn.Dense(4, 3, rng=1)
    return nn.Chain(first, nn.BatchNorm(4, nn.tanh), nn.Dropout(p, rng=2), last)


def batches(count):
    """Each has its input, its labels, and a number whose root is added to the loss."""
    rng = np.random.default_rng(0)
    xs, labels = rng.standard_normal((count, 6, 3), np.float32), rng.integers(3, size=(count, 6))
    return list(zip(xs, labels, np.ones((count, 6), np.float32), strict=True))


def loss(model, x, labels, root):
    y = model(x)
    # With a root of 0 the loss is finite, and its gradient is not.
    return nn.losses.logit_cross_entropy(y, labels) + np.mean(np.sqrt(root * np.sum(y * y, axis=1)))


def fit(model, data, rule, loss=loss, **options):
    return train.fit(loss, model, data, rule, progress=False, **options)


def assert_identical(found, expected):
    np.testing.assert_equal(*devices.cpu((found, expected)))


def outcome(model, history):
    arrays = nn.state(model), history.state.arrays()
    return arrays, history.state.record(), model.layers[2].rng.bit_generator.state


@pytest.fixture
def log(monkeypatch, traffic):
    """Lists all that the device is asked to do, with the numbers that the host gives it."""
    entries = []

    def from_the_host(argument):
        if isinstance(argument, np.ndarray) and argument.dtype.names:
            is_addresses = argument["fields"].dtype == np.uint64  # The leaves of an optimiser.
            return None if is_addresses else argument["fields"].tolist()
        if array.is_strict(devices.unwrap(argument)):
            return argument.shape, argument.dtype
        return np.asarray(argument).tolist() if hasattr(argument, "tolist") else argument

    def spy(name, f):
        def noted(*args, **kwargs):
            entries.append((name, *map(from_the_host, array.leaves_in((args, kwargs)))))
            return f(*args, **kwargs)

        return noted

    for owner, name in [
        (array, "call"),
        (array.StrictArray, "__array_ufunc__"),
        (array.StrictArray, "__setitem__"),
        (array.StrictDevice, "from_host"),
    ]:
        monkeypatch.setattr(owner, name, spy(name, getattr(owner, name)))
    load = _launch.load
    monkeypatch.setattr(_launch, "load", lambda *key: spy(key[1], load(*key)))
    return entries


@each_engine
@each_rule(*RULES)
def test_every_step_asks_the_same_of_the_device_and_none_waits(rule, engine, log, traffic):
    columns = [np.concatenate(column) for column in zip(*batches(6), strict=True)]
    loader = train.DataLoader(devices.gpu(tuple(columns)), 6, shuffle=True, rng=0)
    starts = []

    def watched():
        for batch in loader:
            starts.append(len(log))
            yield batch
            assert not traffic["waits"]

    fit(devices.gpu(network(0.5)), watched(), rule, backend=engine)
    first, second, *rest = [log[start:stop] for start, stop in itertools.pairwise(starts)]
    assert all(step == second for step in rest)
    names = {entry[0] for entry in second}
    assert "dropout_mask" in names
    assert "from_host" in {entry[0] for entry in first} - names
    assert rule is RULES["everything"] or {"queued_adam_step", "queued_momentum_step"} & names


def test_an_adjusted_rate_is_used_and_changes_no_launch(log):
    def run(device):
        def halve(model, history):
            optimisers.adjust(history.state, lr=0.1 / 2**history.epochs)

        model, data = devices.to((network(), batches(2)), device)
        fit(model, data, optimisers.Momentum(0.1), epochs=3, callbacks=[halve])
        return model

    assert_same(run("gpu"), run("cpu"))
    launches = [entry for entry in log if entry[0] == "queued_momentum_step"]
    assert launches == launches[:1] * 6


@each_rule("adamw", "everything")
def test_the_device_skips_the_steps_that_the_host_does(rule):
    def run(device):
        data = batches(36)  # More than are read at once.
        for at in (0, 4, 5, 31):
            data[at][2][0] = 0
        model, data = devices.to((network(), data), device)
        with np.errstate(all="ignore"), devices.portable():  # Simulated warps are slow.
            history = fit(model, data, rule)
        return outcome(model, history), history

    ((arrays, record, _), found), ((on_host, host_record, _), expected) = run("gpu"), run("cpu")
    assert record == host_record
    assert record["steps"][:2] == [36, 32]
    assert_same(arrays, on_host)
    np.testing.assert_allclose(
        found.step_loss + found.loss, expected.step_loss + expected.loss, 1e-4
    )


@each_rule("adam", "momentum")
@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [(0, np.nan, train.NonFiniteError), (1, 3, IndexError), (2, 0, train.NonFiniteError)],
    ids=["loss", "label", "gradient"],
)
def test_a_bad_step_and_all_after_it_change_nothing(column, value, kind, at, rule):
    data = batches(5)
    data[at][column][1] = value
    data[4][1][0] = -1  # A later fault is not the one to report.
    messages = []
    for device in ("cpu", "gpu"):
        model = devices.to(network(0.5), device)
        state = optimisers.setup(rule, model)
        with pytest.raises(kind) as caught, np.errstate(all="ignore"):
            fit(model, devices.to(data, device), state)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    if kind is train.NonFiniteError:
        assert (caught.value.step, caught.value.history.steps) == (at + 1, at)

    unspoilt = devices.gpu(network(0.5))
    history = train.History(optimisers.setup(rule, unspoilt))
    if at:
        history = fit(unspoilt, devices.gpu(data[:at]), rule)
    assert_identical(outcome(model, train.History(state)), outcome(unspoilt, history))


@pytest.mark.parametrize("stage", ["data", "loss"])
@pytest.mark.parametrize("is_spoilt", [False, True])
def test_an_interrupt_leaves_whole_steps_and_hides_no_error(is_spoilt, stage):
    model, data, calls = devices.gpu(network(0.5)), batches(4), itertools.count()
    data[1][0][0] *= np.nan if is_spoilt else 1

    def interrupt(at):
        if at == stage and next(calls) == 3:
            raise KeyboardInterrupt

    def interrupted_loss(*arguments):
        value = loss(*arguments)
        interrupt("loss")
        return value

    source = (interrupt("data") or batch for batch in devices.gpu(data))
    with pytest.raises(train.NonFiniteError if is_spoilt else KeyboardInterrupt) as caught:
        fit(model, source, RULES["adam"], interrupted_loss)
    other = devices.gpu(network(0.5))
    history = fit(other, devices.gpu(data[: 1 if is_spoilt else 3]), RULES["adam"])
    assert caught.value.history.step_loss == history.step_loss
    assert_identical(outcome(model, caught.value.history), outcome(other, history))


def test_ctrl_c_at_any_line_leaves_whole_steps(ctrl_c, monkeypatch):
    def run(steps, on_start=lambda: None):
        def started(model, x):
            on_start()
            return np.sum(model(x) ** 3)

        model = devices.gpu(nn.Chain(nn.Scale(3), nn.BatchNorm(3), nn.Dropout(0.5, rng=0)))
        try:
            with devices.portable():  # Simulated warps are slow.
                history = fit(model, [x] * steps, RULES["adam"], started)
        except KeyboardInterrupt as interrupt:
            history = interrupt.history
        finally:
            sys.settrace(None)
        return history.step_loss, outcome(model, history)

    monkeypatch.setattr(interrupts, "WATCHED", {"plait.train._queuing", "plait.train._loop"})
    x = devices.gpu(batches(1)[0][0])
    expected = [run(steps) for steps in (1, 2)]
    for line in range(0, 120, 5):
        losses, found = run(2, interrupts.interrupter(line))
        if losses:
            assert_identical((losses, found), expected[len(losses) - 1])
        else:
            assert found[1]["steps"] == [0]
    assert len(losses) == 2


def test_callbacks_validation_and_extra_values_see_what_they_do_on_the_host():
    def with_extras(model, x, labels, root):
        extras = {"bias": model.layers[3].bias[0], "rows": len(x), "labels": labels}
        return loss(model, x, labels, root), extras

    def run(device):
        def look(model, history):
            seen.append([history.steps, history.state.record()["steps"][0], *history.step_loss])

        seen = []
        model, data = devices.to((network(), batches(7)), device)
        options = {"validation": data[:1], "validate_every": 2, "callbacks": [train.Every(3, look)]}
        history = fit(model, data, RULES["adam"], with_extras, has_aux=True, **options)
        assert_identical(history.aux["labels"], data[-1][1])
        curves = *history.curves.values(), *history.step_extras.values(), *seen
        return np.concatenate(curves), history.measured_at

    (found, times), (expected, host_times) = run("gpu"), run("cpu")
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    assert times == host_times


def test_a_large_extra_array_is_not_kept_for_many_steps(traffic):
    large = np.broadcast_to(0.0, 2**24)
    model, data = devices.gpu((network(), batches(3)))
    fit(model, data, RULES["adam"], lambda *run: (loss(*run), large), has_aux=True)
    assert traffic["waits"] == 2 * len(data)


@pytest.mark.parametrize(("is_shared", "reads"), [(True, 1), (False, 3)])
def test_an_extra_view_counts_as_all_that_it_keeps(is_shared, reads, traffic, monkeypatch):
    def with_view(model, x):
        return np.sum(model), (x if is_shared else x.copy())[:1]

    monkeypatch.setattr(train._unread, "_MOST_BYTES", 800)
    model, x = devices.gpu((np.ones(1), np.ones(100)))
    fit(model, [x] * 6, optimisers.Descent(), with_view, has_aux=True)
    assert traffic["waits"] == 2 * reads


def test_a_loss_that_reads_the_history_counts_the_unread_steps():
    def warming_up(model, x):
        counts.extend(history.steps for history in histories)
        return np.sum(model * x)

    histories, counts, (model, x) = [], [], devices.gpu((np.ones(1), np.ones(1)))
    keep = [lambda model, history: histories.append(history)]
    fit(model, [x] * 3, optimisers.Descent(), warming_up, epochs=2, callbacks=keep)
    assert counts == [3, 4, 5]


@each_engine
def test_an_unread_step_keeps_no_copy_of_the_parameters(engine):
    def looked_up(model, ids):
        tables.append(weakref.ref(devices.unwrap(model.layers[0].weight)))
        return np.sum(model(ids))

    def source():
        yield from devices.gpu([np.array([0, 1]), np.array([0, 5]), np.array([2, 1])])
        gc.collect()
        kept.extend(table() for table in tables[:-1])

    model, tables, kept = devices.gpu(nn.Chain(nn.Embedding(5, 3, rng=0))), [], []
    with pytest.raises(IndexError, match=r"layers\.0 \(Embedding\(5, 3\)\) needs .* got 5"):
        fit(model, source(), RULES["adam"], looked_up, backend=engine)
    assert kept == [None, None]


@each_rule("adamw", "everything")
def test_a_run_resumed_in_mid_epoch_gives_the_same_bits(rule, tmp_path):
    def run(stop=None, **options):
        def interrupt(model, history):
            if history.steps == stop:
                raise KeyboardInterrupt

        data = batches(6)
        data[1][2][0] = 0
        model, data = devices.gpu((network(0.5), data))
        if options:
            options["callbacks"] = [train.Every(5, interrupt)]
        history = fit(model, data, rule, epochs=2, **options)
        return outcome(model, history), history.step_loss, history.loss

    with pytest.raises(KeyboardInterrupt):
        run(5, checkpoint=tmp_path / "run", save_every=4)
    assert_identical(run(checkpoint=tmp_path / "run"), run())


def test_the_masks_are_those_of_plain_calls_even_if_the_loss_shares_the_generator():
    def noisy(model, x):
        model["dropout"].rng.random(draws.pop())
        masks.append(devices.unwrap(model["dropout"](x)))
        return np.sum(model["weight"])

    dropout = nn.trainmode(nn.Dropout(0.5, rng=0))
    model, x = devices.gpu(({"weight": np.ones(1), "dropout": dropout}, np.ones(64)))
    other, draws, masks = copy.deepcopy(model), [0, 0, 3, 0] * 2, []
    fit(model, [x] * 4, optimisers.Descent(), noisy)
    for _ in range(4):
        noisy(other, x)
    assert_identical(masks[:4], masks[4:])


def test_a_rule_of_the_users_and_a_number_as_a_parameter_still_train():
    class Halving(optimisers.Descent):
        def apply(self, memory, x, dx, t):
            return memory, [self.lr, self.lr / 2][t % 2] * dx

    def run(device, rule, scale):
        model = {"network": devices.to(network(), device), "scale": scale}
        data = devices.to(batches(3), device)
        fit(model, data, rule, lambda m, *batch: loss(m["network"], *batch) * (m["scale"] or 1))
        return model

    for case in [(Halving(), None), (optimisers.Adam(), 1.0)]:
        assert_same(run("gpu", *case), run("cpu", *case), tolerance=1e-5)
