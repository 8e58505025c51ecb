"""A checkpoint loses no array of the model, whatever holds it."""

import logging

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from plait import nn, train


class Holder(nn.Module):
    trainable = ("weight",)

    def __init__(self, held, weight=0.0):
        self.weight, self.held = np.full(1, weight), held


class Scaler:
    """It is no node of a tree."""

    def __init__(self, mean, cache=None):
        self.moments, self._cache = {"mean": np.array(mean)}, cache
        self.itself, self.log = self, logging.getLogger("scaler")


def frame(size, flag, count, names=("a", "b")):
    columns = {"size": size, "flag": flag, "count": pd.array(count, "Int64"), "name": names}
    return pd.DataFrame(columns, index=["x", "y"])


FRAME = frame([1.5, np.nan], [True, False], [2**60 + 1, None])


@pytest.fixture
def reload(tmp_path):
    def reload(saved, fresh):
        train.save(tmp_path / "model", Holder(saved, 1.0))
        model = Holder(fresh)
        try:
            return train.load(tmp_path / "model", model).held
        except train.CheckpointError:
            assert model.weight == 0
            raise

    return reload


def test_a_frame_is_loaded_in_place(reload):
    fresh = frame([0.0, 0.0], [False, False], [None, 0])
    assert reload(FRAME, fresh) is fresh
    pd.testing.assert_frame_equal(fresh, FRAME, check_exact=True)


def test_a_series_is_loaded_in_place(reload):
    fresh = pd.Series([0.0, 0.0], ["x", "y"])
    assert reload(pd.Series([1.0, 2.0], ["x", "y"]), fresh) is fresh
    assert fresh.to_dict() == {"x": 1, "y": 2}


@pytest.mark.parametrize("mask", [np.ma.nomask, [False, True]])
@pytest.mark.parametrize("is_hard", [False, True])
def test_a_mask_is_kept(reload, mask, is_hard):
    fresh = np.ma.array([0.0, 0.0], mask=mask, hard_mask=is_hard)
    loaded = reload(np.ma.array([1.0, 2.0], mask=[True, False]), fresh)
    assert (loaded.tolist(), loaded.data.tolist()) == ([None, 2], [1, 2])
    assert loaded.hardmask == is_hard


@pytest.mark.parametrize("caches", [(None, None), (np.ones(3), None), (None, np.ones(3))])
def test_the_arrays_of_a_plain_object_are_kept_whatever_it_has_cached(reload, caches):
    loaded = reload(Scaler([1.0, 2.0], caches[0]), Scaler([0.0, 0.0], caches[1]))
    assert_array_equal(loaded.moments["mean"], [1, 2])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_the_values_of_a_sparse_matrix_are_kept(reload, layout):
    dense = np.array([[0, 1.0], [2, 3]])
    saved = scipy.sparse.csr_array(dense).asformat(layout)
    assert_array_equal(reload(saved, -saved).toarray(), dense)
    with pytest.raises(train.CheckpointError, match=r"held\.coords is not as it was saved"):
        reload(saved, scipy.sparse.eye_array(2, format=layout))


def test_a_numpy_float_that_does_not_train_is_kept(reload):
    assert_array_equal(reload(np.float32(2.5), np.float32(0)), np.float32(2.5), strict=True)


@pytest.mark.parametrize(
    ("saved", "fresh", "message"),
    [
        (FRAME, FRAME.iloc[::-1], "held.index is not as it was saved"),
        (FRAME, FRAME.rename(columns={"size": "mass"}), "held.columns is not as it was saved"),
        (FRAME, FRAME.assign(name=["a", "c"]), "held.3 is not as it was saved"),
        (FRAME, FRAME.assign(size=[0, 0]), "held.0 is int64"),
        (FRAME, None, "held.0 is not in the model"),
        (np.ma.array([1.0], mask=True), np.ones(1), "held.mask is not in the model"),
        (Scaler([1.0]), Scaler([1.0, 2.0]), r"held.moments.mean is float64\(2,\)"),
        (None, Scaler([1.0]), "held.moments.mean is missing"),
    ],
)
def test_what_does_not_fit_is_named_and_nothing_is_loaded(reload, saved, fresh, message):
    with pytest.raises(train.CheckpointError, match=message):
        reload(saved, fresh)
