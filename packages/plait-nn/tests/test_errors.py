import numpy as np
import pytest

from plait import ad, nn

X = np.ones((32, 4), np.float32)


class Stack(nn.Module):
    def __init__(self, *blocks):
        self.blocks = blocks

    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def test_a_shape_error_names_the_layer_by_path_with_or_without_a_gradient(backend):
    model = nn.Chain(nn.Dense(4, 256), nn.relu, nn.Dense(128, 10))
    for run in lambda m: m(X), ad.grad(lambda m: np.sum(m(X)), backend=backend):
        with pytest.raises(nn.ShapeError) as caught:
            run(model)
        assert str(caught.value) == (
            "layers.2 (Dense(128, 10)) needs 128 features on the last axis, "
            "and got shape (32, 256)."
        )


def test_the_path_runs_through_a_users_modules(backend):
    model = nn.Chain(body=Stack(nn.Dense(4, 4), nn.Chain(nn.LayerNorm(5))))
    with pytest.raises(
        nn.ShapeError, match=r"^layers\.body\.blocks\.1\.layers\.0 \(LayerNorm\(5\)\)"
    ):
        ad.grad(lambda m: np.sum(m(X)), backend=backend)(model)


def test_a_lone_layer_has_no_path():
    with pytest.raises(ValueError, match=r"^Dense\(3, 1\) needs 3 features.* shape \(\)"):
        nn.Dense(3, 1)(np.float32(1))


@pytest.mark.parametrize("call", [nn.testmode, nn.state, lambda model: nn.load_state(model, {})])
def test_a_model_that_is_not_a_tree_is_refused_rather_than_skipped(call):
    class Unmarked:
        def __init__(self):
            self.layers = [nn.Dropout(0.5), nn.Dense(2, 2)]

    with pytest.raises(TypeError, match=r"Unmarked, holds layers .* nn\.Module"):
        call(Unmarked())
    call(nn.relu)
