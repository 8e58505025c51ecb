"""Data that comes from pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from plait import nn, optimisers, train

NAN = np.nan
SIZE = np.float32([0.5, 1.5, 2.5, 3.5])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("column", "values", "dtype"),
    [
        ([True, False, True, True], [1, 0, 1, 1], np.float32),
        (pd.array([True, False, True, None], "boolean"), [1, 0, 1, NAN], np.float32),
        (pd.array([1, 2, 3, 4], "Int8"), [1, 2, 3, 4], np.float32),
        (pd.array([1, 2, 3, None], "Int64"), [1, 2, 3, NAN], np.float64),
        (pd.array([1.5, 2, 3, None], "Float32"), [1.5, 2, 3, NAN], np.float32),
        (np.array([True, False, True, NAN], object), [1, 0, 1, NAN], np.float32),
        (pd.Categorical([7, 8, 7, None]), [7, 8, 7, NAN], np.float64),
        (pd.arrays.SparseArray([False, True, False, False]), [0, 1, 0, 0], np.float32),
    ],
)
def test_a_frame_gives_batches_of_numbers_of_one_dtype(column, values, dtype, shuffle):
    frame = pd.DataFrame({"size": SIZE, "other": column}, index=[9, 3, 3, 0])
    expected = np.column_stack([SIZE, values]).astype(dtype)
    for x, rows in train.DataLoader((frame, np.arange(4)), 2, shuffle=shuffle, rng=0):
        assert_array_equal(x, expected[rows], strict=True)


@pytest.mark.parametrize("wrap", [pd.Series, pd.Index, lambda array: array])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([2, 0, 1], "Int64"), np.int64([2, 0, 1])),
        (pd.array([2, 0, None], "Int64"), np.array([2, 0, NAN])),
        (pd.array([True, False, True], "boolean"), np.array([True, False, True])),
        (pd.array([True, False, None], "boolean"), np.array([1, 0, NAN])),
        (pd.array(["a", "b", "c"], "string"), np.array(["a", "b", "c"], object)),
    ],
)
def test_a_column_of_targets_keeps_its_kind_unless_a_value_is_missing(wrap, column, expected):
    first, last = train.DataLoader(wrap(column), 2)
    assert_array_equal(first, expected[:2], strict=True)
    assert_array_equal(last, expected[2:], strict=True)


def test_the_rows_that_a_data_set_takes_from_a_frame_are_numbers():
    frame = pd.DataFrame({"size": SIZE, "flag": SIZE > 1})
    (batch,) = train.DataLoader([(frame.iloc[at], at) for at in range(4)], 4)
    assert_array_equal(batch[0], np.column_stack([SIZE, SIZE > 1]))
    assert batch[0].dtype.kind == "f"


def test_fit_on_a_frame_is_fit_on_its_numbers():
    def run(x, y):
        def loss(model, x, y):
            return nn.losses.logit_cross_entropy(model(x), y)

        batches = train.DataLoader((x, y), 3)
        return train.fit(loss, nn.Dense(2, 2, rng=0), batches, optimisers.Adam()).step_loss

    frame = pd.DataFrame({"size": SIZE, "flag": SIZE > 1, "label": [0, 1, 1, 0]}).convert_dtypes()
    expected = run(np.column_stack([SIZE, SIZE > 1]), np.array([0, 1, 1, 0]))
    assert run(frame[["size", "flag"]], frame["label"]) == expected


def test_a_frame_that_is_a_batch_counts_for_its_rows():
    frame = pd.DataFrame({"size": SIZE})
    metrics = {"size": lambda model, batch: batch["size"].mean()}
    assert train.evaluate(metrics, None, [frame[:3], frame[3:]]) == {"size": 2.0}
    with pytest.raises(TypeError, match="Wrap it in DataLoader"):
        train.evaluate(metrics, None, frame)
