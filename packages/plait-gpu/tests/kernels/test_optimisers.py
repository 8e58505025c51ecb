import numpy as np
import pytest

from plait import devices
from plait.gpu._kernels import _optimisers

from ..twins import KERNELS, assert_same, check_kernel

SHAPES = [(), (0, 3), (1,), (2048,), (2049,), (70, 100), *[(3, 2)] * 150]


def leaves(rng, count, shapes=SHAPES):
    dtypes = np.resize([np.float32, np.float64], len(shapes))
    pairs = list(zip(shapes, dtypes, strict=True))
    return [[np.array(rng.random(shape), dtype) for shape, dtype in pairs] for _ in range(count)]


@pytest.mark.parametrize(("decay", "t"), [(0.0, 1), (0.3, 40)])
def test_adam(decay, t, rng):
    check_kernel("adam_step", *leaves(rng, 4), 0.1, 0.9, 0.999, 1e-2, decay, t)


@pytest.mark.parametrize("nesterov", [True, False])
def test_momentum(nesterov, rng):
    check_kernel("momentum_step", *leaves(rng, 3), 0.1, 0.8, nesterov)


def test_many_leaves_take_one_launch(rng, monkeypatch):
    launches = []
    monkeypatch.setattr(_optimisers, "launch", lambda *arguments: launches.append(arguments))
    arrays = devices.gpu(devices.f32(leaves(rng, 3, [(5, 1000)] * 64)))
    KERNELS["momentum_step"](*arrays, 0.1, 0.8, False)
    assert len(launches) == 1


@pytest.mark.parametrize("transposed", range(3))
def test_a_leaf_in_another_layout_is_updated_once_like_the_rest(transposed, rng):
    arrays = leaves(rng, 3, [(4,), (3, 3)])
    moved = devices.gpu(arrays)
    for tree in (arrays, moved):
        tree[transposed][1] = tree[transposed][1].T
        KERNELS["momentum_step"](*tree, 0.1, 0.8, False)
    assert_same(moved, arrays)
