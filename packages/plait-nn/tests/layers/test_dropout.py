import numpy as np
import pytest

from plait import ad, nn


@pytest.mark.parametrize("kind", [nn.Dropout, nn.AlphaDropout])
def test_outside_training_nothing_is_drawn(kind, rng):
    x, before = np.ones(4), rng.bit_generator.state
    assert kind(0.5, rng=rng)(x) is x
    assert rng.bit_generator.state == before


def test_a_share_p_is_dropped_and_the_mean_kept():
    y = nn.trainmode(nn.Dropout(0.25, rng=0))(np.ones(100_000))
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3])
    assert y.mean() == pytest.approx(1, abs=0.01)


def test_alpha_dropout_keeps_the_mean_and_variance(rng):
    y = nn.trainmode(nn.AlphaDropout(0.3, rng=1))(rng.standard_normal(100_000))
    np.testing.assert_allclose([y.mean(), y.var()], [0, 1], atol=0.02)


@pytest.mark.parametrize("wrap", [lambda f: f, ad.checkpoint], ids=["plain", "checkpointed"])
def test_each_gradient_call_draws_one_new_mask_and_follows_it(backend, wrap):
    layer, twin = nn.Dropout(0.5, rng=0), nn.trainmode(nn.Dropout(0.5, rng=0))
    gradient = ad.grad(wrap(lambda x: np.sum(layer(x))), backend=backend)
    first, second = gradient(np.ones(50)), gradient(np.ones(50))
    np.testing.assert_array_equal([first, second], [twin(np.ones(50)), twin(np.ones(50))])
    assert (first != second).any()


def test_one_shared_axis_needs_no_tuple():
    assert nn.Dropout(0.5, shared_axes=1).shared_axes == (1,)


def test_shared_axes_drop_whole_channels():
    y = nn.trainmode(nn.Dropout(0.5, shared_axes=(1, 2), rng=0))(np.ones((4, 3, 3, 8)))
    np.testing.assert_array_equal(y, np.broadcast_to(y[:, :1, :1], y.shape))
    assert set(np.unique(y)) == {0, 2}


@pytest.mark.parametrize("kind", [nn.Dropout, nn.AlphaDropout])
def test_the_extreme_probabilities_keep_all_and_nothing(kind):
    np.testing.assert_array_equal(nn.trainmode(kind(0))(np.ones(9)), 1)
    np.testing.assert_array_equal(nn.trainmode(kind(1))(np.ones(9)), 0)


@pytest.mark.parametrize("p", [-0.1, 1.5, np.nan, "0.5"])
def test_what_is_no_probability_is_refused(p):
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.Dropout(p)


def test_each_example_under_vmap_has_its_own_draws():
    layer = nn.Dropout(0.5)
    masks = ad.vmap(ad.grad(lambda x: layer(x).sum()))(np.ones((2, 64)))
    assert set(masks.flat) == {0, 2} and not np.array_equal(*masks)
