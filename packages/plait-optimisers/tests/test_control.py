import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait import functors
from plait import optimisers as opt
from plait.optimisers import Adam, Descent, adjust, by_path, chain, freeze, setup, step, thaw


def make_model():
    return {"layers": [{"weight": np.zeros(1), "bias": np.zeros(1)} for _ in range(11)]}


def moves(state, model):
    """How far a gradient of ones moves each parameter, for those that it moves."""
    _, new = opt.update(state, model, functors.fmap(np.ones_like, model))
    pairs = zip(functors.fleaves_with_path(new), functors.fleaves(model), strict=True)
    return {str(path): (old - leaf).item() for (path, leaf), old in pairs if leaf != old}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("layers.1", ["layers.1.weight", "layers.1.bias"]),
        (functors.KeyPath("layers", 10, "bias"), ["layers.10.bias"]),
        ("layers.*.bias", [f"layers.{at}.bias" for at in range(11)]),
        ("**.weight", [f"layers.{at}.weight" for at in range(11)]),
    ],
)
def test_a_path_matches_whole_components(path, expected):
    model = make_model()
    assert list(moves(thaw(freeze(setup(Descent(), model)), path), model)) == expected


@pytest.mark.parametrize("path", ["layer", "layers.11", "bias", "layers.0.bias.x"])
def test_a_path_that_matches_nothing_is_an_error(path):
    model = make_model()
    state = setup(Descent(), model)
    for call in (
        lambda: freeze(state, path),
        lambda: thaw(state, path),
        lambda: adjust(state, path, lr=1),
        lambda: setup(by_path({path: Adam()}, default=Descent()), model),
    ):
        with pytest.raises(ValueError, match=f"'{path}' matches no parameter"):
            call()


def test_a_tied_parameter_is_reached_by_any_of_its_paths():
    weight = np.zeros(1)
    assert freeze(setup(Descent(), {"a": weight, "b": weight, "c": 1.0}), "b").frozen == [1, 0]


def test_the_longest_path_wins():
    model = make_model()
    rule = by_path({"layers.0": Descent(1), "layers.0.bias": Descent(2)}, default=Descent(0))
    assert moves(setup(rule, model), model) == {"layers.0.weight": 1, "layers.0.bias": 2}


def test_adjust_reaches_into_a_chain_and_keeps_the_memory():
    x = np.zeros(1)
    state = setup(chain(opt.ClipValue(10), opt.Momentum(1.0, 0.5)), x)
    step(state, x, np.array([4.0]))
    step(adjust(state, lr=0.5, limit=2), x, np.array([4.0]))
    assert x == -4 - 0.5 * (2 + 2)


def test_adjust_refuses_a_misspelt_or_impossible_setting_and_changes_nothing():
    model = {"w": np.zeros(1)}
    state = setup(chain(opt.WeightDecay(), opt.Momentum(1.0)), model)
    with pytest.raises(ValueError, match="Did you mean 'momentum'"):
        adjust(state, lr=2, momentun=0.5)
    with pytest.raises(ValueError, match="lr=-1"):
        adjust(state, strength=0.5, lr=-1)
    assert state.record() == setup(chain(opt.WeightDecay(), opt.Momentum(1.0)), model).record()


def test_controlling_an_updated_state_spares_the_old_one():
    model = {"w": np.zeros(1)}
    old = setup(Descent(1.0), model)
    freeze(adjust(opt.update(old, model, None)[0], lr=5.0))
    assert moves(old, model) == {"w": 1.0}


def test_a_thawed_parameter_starts_its_own_moments_but_joins_the_schedule():
    model = {"early": np.zeros(1), "late": np.zeros(1)}
    state = freeze(setup(Adam(lambda step: step + 1.0), model), "late")
    for _ in range(3):
        step(state, model, {"early": np.ones(1), "late": np.ones(1)})
    assert_allclose(list(moves(thaw(state), model).values()), [4, 4])


def test_a_schedule_counts_only_the_steps_that_reach_its_rule():
    seen, x = [], np.zeros(1)
    state = setup(chain(opt.Accumulate(3), Descent(lambda step: seen.append(step) or 1.0)), x)
    for _ in range(9):
        step(state, x, np.ones(1))
    assert seen == [0, 1, 2]


def test_restore_refuses_the_record_of_another_optimiser():
    with pytest.raises(ValueError, match=r"is \['Adam'\], and this one is \['Descent'\]"):
        setup(Descent(), 1.0).restore(setup(Adam(), 1.0).record(), {})
    scheduled = adjust(setup(Adam(), 1.0), lr=lambda step: 0.1)
    with pytest.raises(ValueError, match="adjusted to a schedule"):
        setup(Adam(), 1.0).restore(scheduled.record(), scheduled.arrays())
