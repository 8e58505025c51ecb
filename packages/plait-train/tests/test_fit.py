import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import ad, nn, optimisers, rules, tracker
from plait.cached import Cached
from plait.optimisers import Adam, Descent
from plait.tracker import Tracker
from plait.train import DataLoader, EarlyStopping, NonFiniteError, evaluate, fit, load

X = np.random.default_rng(0).normal(size=(22, 3)).astype(np.float32)
Y = X[:, :2] * X[:, 2:]


def make_model():
    layers = nn.Dense(3, 4, rng=0), nn.BatchNorm(4, nn.relu), nn.Dropout(0.2, rng=1)
    return nn.Chain(*layers, nn.Dense(4, 2, bias=False, rng=2))


def loss(model, x, y):
    return nn.losses.mse(model(x), y)


def loader():
    return DataLoader((X, Y), 8, shuffle=True, rng=3)


def assert_same(model, other):
    for (name, ours), theirs in zip(nn.state(model).items(), nn.state(other).values(), strict=True):
        assert_array_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize("frozen", [[], ["layers.0", "layers.1.bias"]])
@pytest.mark.parametrize("backend", [Tracker(), Cached(native=False)], ids=["Tracker", "Cached"])
def test_fit_is_the_hand_written_loop(backend, frozen):
    """The tier is fixed: a hand-written loop is compiled when hot, which changes its last bits."""
    model, twin = make_model(), make_model()
    states = [optimisers.setup(Adam(0.01), each) for each in (model, twin)]
    for path in frozen:
        states = [optimisers.freeze(state, path) for state in states]
    history = fit(loss, model, loader(), states[0], epochs=2, backend=backend)

    batches, values = loader(), []
    for x, y in [*batches, *batches]:
        value, grads = ad.value_and_grad(loss, backend=backend)(twin, x, y)
        optimisers.step(states[1], twin, grads)
        values.append(float(value))
    assert_same(model, twin)
    assert history.state is states[0]
    assert_allclose(history.step_loss, values)
    assert_allclose(history.loss, np.average(np.reshape(values, (2, 3)), 1, weights=[8, 8, 6]))


def test_a_batch_that_is_not_a_tuple_is_one_argument_and_rng_is_passed(backend):
    draws = []

    def noisy(model, batch, *, rng):
        draws.append(rng.random())
        return loss(model, batch["x"], batch["y"])

    fit(noisy, make_model(), DataLoader({"x": X, "y": Y}, 11), Adam(), rng=5, backend=backend)
    assert draws == np.random.default_rng(5).random(2).tolist()


def test_a_frozen_parameter_costs_no_backward_work(backend):
    pulled = []

    @rules.primitive
    def watched(x):
        return 1 * x

    @rules.rrule(watched)
    def watched_rule(x):
        return 1 * x, lambda dy: (pulled.append(len(dy)) or dy,)

    def size(model, x):
        return np.sum(watched(model["body"])) * np.sum(watched(model["head"]))

    model = {"body": np.ones(2), "head": np.ones(3)}
    state = optimisers.freeze(optimisers.setup(Descent(1.0), model), "body")
    fit(size, model, [X], state, backend=backend)
    assert pulled == [3]
    assert_array_equal(model["head"], -1)


def test_a_frozen_part_is_in_training_mode_and_a_teacher_is_not(backend):
    def distil(model, x):
        return nn.losses.mse(model["head"](model["body"](x)), teacher(x))

    model, teacher = {"body": make_model(), "head": nn.Dense(2, 2, rng=0)}, make_model()
    twin = copy.deepcopy(model)
    state = optimisers.freeze(optimisers.setup(Adam(), model), "body")
    history = fit(distil, model, [X], state, backend=backend)
    assert_allclose(history.loss, ad.value_and_grad(distil, backend=backend)(twin, X)[0])
    assert model["body"][1].running_mean.all()
    assert_same(model["body"], twin["body"])
    assert_same(teacher, make_model())


def test_a_tracked_model_trains_as_a_plain_one_does():
    tracked, plain = tracker.track(make_model()), make_model()
    for model in (tracked, plain):
        fit(loss, model, loader(), Adam(), validation=loader())
    assert_same(tracked, plain)


def test_fit_respects_test_mode(backend):
    model = make_model()
    nn.testmode(model[1])
    fit(loss, model, loader(), Adam(), backend=backend)
    assert_array_equal(model[1].running_mean, 0)


def test_a_non_finite_loss_leaves_everything_as_before_that_step(backend):
    good, bad = (X[:8], Y[:8]), (np.full((8, 3), np.nan, np.float32), Y[:8])
    model, twin = make_model(), make_model()
    with pytest.raises(NonFiniteError, match=r"loss is nan at step 3 \(batch 3 of epoch 1") as info:
        fit(loss, model, [good, good, bad, good], Adam(), backend=backend)
    expected = fit(loss, twin, [good, good], Adam(), backend=backend)
    assert_same(model, twin)
    assert model[2].rng.random() == twin[2].rng.random()
    assert info.value.step == 3
    assert info.value.history.state.record() == expected.state.record()


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_non_finite_gradient_stops_the_run_unless_the_optimiser_deals_with_it(backend):
    def root(model, x):
        return np.sum(np.sqrt(model["w"]))

    model = {"w": np.zeros(1)}
    with pytest.raises(NonFiniteError, match="gradient for w is not, at step 1"):
        fit(root, model, [X], Adam(), backend=backend)
    skipping = optimisers.chain(optimisers.SkipNonFinite(), Adam())
    assert fit(root, model, [X], skipping, epochs=2, backend=backend).loss == [0, 0]
    assert model["w"] == 0


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
def test_clipping_deals_with_an_infinite_gradient_but_not_with_nan(backend):
    def root(model, x):
        return np.sum(np.sqrt(model["w"]))

    clipping = optimisers.chain(optimisers.ClipValue(2.0), Descent(1.0))
    model = {"w": np.zeros(1)}
    with pytest.raises(NonFiniteError, match="gradient for w is not, at step 1"):
        fit(lambda m, x: root(m, x) - root(m, x), model, [X], clipping, backend=backend)
    assert model["w"] == 0
    fit(root, model, [X], clipping, backend=backend)
    assert model["w"] == -2


def test_an_error_in_the_loss_undoes_its_forward_pass(backend):
    model = make_model()
    with pytest.raises(ValueError, match="shape"):
        fit(loss, model, [(X, X)], Adam(), backend=backend)
    assert_same(model, make_model())


def test_validation_is_a_mean_over_samples_in_test_mode_and_does_not_disturb_training():
    def noisy(model, x, y, rng):
        return loss(model, x, y) * (1 + 1e-9 * rng.random())

    model, twin = make_model(), make_model()
    options = {"validation": DataLoader((X, Y), 5), "metrics": {"size": lambda m, x, y: y.mean()}}
    generators = [np.random.default_rng(0) for _ in range(2)]
    history = fit(noisy, model, loader(), Adam(), epochs=2, rng=generators[0], **options)
    fit(noisy, twin, loader(), Adam(), epochs=2, rng=generators[1])
    assert_same(model, twin)
    assert generators[0].random() == generators[1].random()
    assert_allclose(history["validation_loss"][-1], loss(model, X, Y), rtol=1e-5)
    assert_allclose(history["size"], Y.mean(), rtol=1e-5)


def test_a_callback_can_adjust_freeze_and_stop():
    def callback(model, history):
        optimisers.adjust(history.state, lr=2.0)
        optimisers.freeze(history.state, "a")
        if history.epochs == 2:
            history.stop()

    model = {"a": 0.0, "b": 0.0}
    fit(lambda m, x: m["a"] + m["b"], model, [X], Descent(1.0), epochs=9, callbacks=[callback])
    assert model == {"a": -1.0, "b": -3.0}


@pytest.mark.parametrize("first_run", [0, 4])
def test_early_stopping_restores_the_best_epoch_even_across_a_restart(tmp_path, first_run):
    """The weight rises by 1 in each epoch, and is best at 3."""
    for epochs in (first_run, 20):
        model = {"w": np.zeros(1)}
        history = fit(
            lambda model, x: -model["w"].sum(),
            model,
            [X],
            Descent(1.0),
            epochs=epochs,
            checkpoint=tmp_path / "run",
            validation=[X],
            metrics={"score": lambda model, x: -abs(model["w"].sum() - 3)},
            callbacks=[EarlyStopping(2, "score", maximise=True, restore_best=True)],
        )
    assert (history.epochs, history.stopped, model["w"]) == (5, True, 3)


def climb(epochs, *callbacks, **options):
    """The weight rises by 1 in each epoch, and is best at 3."""
    model = {"w": np.zeros(1)}
    options |= {"validation": [X], "metrics": {"score": lambda m, x: -abs(m["w"].sum() - 3)}}
    arguments = lambda m, x: -m["w"].sum(), model, [X], Descent(1.0)
    return model, fit(*arguments, epochs=epochs, callbacks=callbacks, **options)


BEST = EarlyStopping(9, "score", maximise=True, restore_best=True)


@pytest.mark.parametrize(
    ("epochs", "callbacks"),
    [
        (5, [BEST]),
        (5, [lambda model, history: BEST(model, history)]),
        (9, [BEST, lambda model, history: history.epochs == 5 and history.stop()]),
    ],
)
def test_the_best_epoch_is_restored_however_the_run_ends(epochs, callbacks):
    model, history = climb(epochs, *callbacks)
    assert (history.epochs, model["w"]) == (5, 3)


def test_a_checkpoint_gives_the_best_epoch_and_goes_on_from_the_last(tmp_path):
    climb(5, BEST, checkpoint=tmp_path / "run")
    assert load(tmp_path / "run", {"w": np.zeros(1)})["w"] == 3
    assert climb(5, BEST, checkpoint=tmp_path / "run")[0]["w"] == 3
    model, history = climb(7, BEST, checkpoint=tmp_path / "run")
    assert (model["w"], history.curves) == (3, climb(7)[1].curves)


def test_progress_can_be_turned_off(capsys):
    fit(loss, make_model(), loader(), Adam(), progress=False)
    assert capsys.readouterr() == ("", "")
    fit(loss, make_model(), loader(), Adam())
    assert "3/3" in capsys.readouterr().err


def test_a_history_plots_its_curves_and_can_be_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    options = {"validation": loader(), "metrics": {"again": loss}}
    history = fit(loss, make_model(), loader(), Adam(), epochs=2, **options)
    figure = pickle.loads(pickle.dumps(copy.deepcopy(history))).plot(tmp_path / "curves.png")
    lines = [line for panel in figure.axes for line in panel.lines]
    assert {line.get_label(): list(line.get_ydata()) for line in lines} == history.curves
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"data": (X, Y)}, TypeError, "Wrap it in DataLoader"),
        ({"data": iter([(X, Y)]), "epochs": 2}, TypeError, "one epoch would use up"),
        ({"data": DataLoader((X, Y), 99, drop_last=True)}, ValueError, "no samples"),
        ({"data": loader}, TypeError, "when it is iterated, and is a function"),
        ({"validation": loader(), "metrics": [loss]}, TypeError, "functions by name"),
        ({"resume": True}, ValueError, "resume must be one of"),
        ({"epochs": -1}, ValueError, "epochs"),
        ({"metrics": {"again": loss}}, ValueError, "validation="),
        ({"optimiser": Adam}, TypeError, "the class Adam"),
        ({"optimiser": optimisers.setup(Adam(), 1.0)}, ValueError, "another model"),
        ({"loss": lambda model, x, y: model(x)}, TypeError, "real scalar"),
        ({"checkpoint": "no/such/folder/run"}, FileNotFoundError, "no/such/folder"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(changes, error, message):
    model = make_model()
    arguments = {"loss": loss, "model": model, "data": loader(), "optimiser": Adam()}
    with pytest.raises(error, match=message):
        fit(**arguments | changes)
    assert_same(model, make_model())


def test_a_metric_must_give_one_number():
    with pytest.raises(TypeError, match=r"'errors' must give one number.*\(22, 2\)"):
        evaluate({"errors": lambda model, x, y: model(x) - y}, make_model(), [(X, Y)])


def test_a_lone_callback_is_refused_before_training():
    model = {"weight": 1.0}
    with pytest.raises(TypeError, match="callbacks must be a list"):
        fit(lambda model, x: model["weight"], model, [1], Descent(), callbacks=EarlyStopping())
    assert model == {"weight": 1.0}


def test_a_frozen_part_is_no_teacher_to_a_loss_that_has_no_source():
    text = "lambda m, x: np.mean(m.layers[1](m.layers[0](x)) ** 2)"
    x, losses = np.ones((8, 3), np.float32), []
    for backend in (None, "tracker"):
        model = nn.Chain(
            nn.Chain(nn.Dense(3, 9, rng=0), nn.Dropout(0.5, rng=1)), nn.Dense(9, 1, rng=2)
        )
        state = optimisers.setup(optimisers.Adam(), model)
        optimisers.freeze(state, "layers.0")
        history = fit(eval(text), model, [x] * 3, state, backend=backend, progress=False)
        losses.append(history.step_loss)
    np.testing.assert_allclose(*losses, 1e-5)
