from collections import UserDict, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from plait.train import DataLoader


@given(st.integers(0, 30), st.integers(1, 12), st.booleans(), st.booleans())
def test_an_epoch_gives_each_sample_once_with_its_label(count, size, shuffle, drop_last):
    x = np.arange(count)
    loader = DataLoader((x, -x), size, shuffle=shuffle, drop_last=drop_last, rng=0)
    batches = list(loader)
    seen = [int(sample) for inputs, _ in batches for sample in inputs]
    assert len(batches) == len(loader)
    assert len(seen) == len(set(seen)) == (count - count % size if drop_last else count)
    assert all(len(inputs) == size for inputs, _ in batches[:-1])
    assert all(np.array_equal(inputs, -labels) for inputs, labels in batches)
    assert shuffle or seen == sorted(seen)


def test_a_batch_is_a_tree_of_views():
    pair = namedtuple("Pair", "x y")
    x = np.ones((4, 2))
    batch = next(iter(DataLoader({"pair": pair(x, [x, np.arange(4)]), "mask": None}, 3)))
    assert type(batch["pair"]) is pair
    assert batch["mask"] is None
    assert batch["pair"].x.base is x
    assert_array_equal(batch["pair"].y[1], [0, 1, 2])


def test_shuffling_differs_between_epochs_and_repeats_with_the_seed():
    loaders = [DataLoader(np.arange(20), 20, shuffle=True, rng=7) for _ in range(2)]
    first, second = ([next(iter(loader)).tolist() for _ in range(2)] for loader in loaders)
    assert first == second
    assert first[0] != first[1]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_memory_mapped_array_gives_plain_batches(tmp_path, shuffle):
    np.save(tmp_path / "x.npy", np.arange(10.0))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    x, index = next(iter(DataLoader((mapped, np.arange(10)), 4, shuffle=shuffle)))
    assert type(x) is np.ndarray
    assert np.shares_memory(x, mapped) != shuffle
    assert_array_equal(x, index)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_sparse_matrix_gives_sparse_batches(shuffle):
    dense = np.diag(np.arange(1.0, 6.0))
    x, index = next(iter(DataLoader((scipy.sparse.csr_array(dense), range(5)), 3, shuffle=shuffle)))
    assert_array_equal(x.toarray(), dense[index])


@dataclass
class Squares:
    reads: list = field(default_factory=list)

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        self.reads.append(index)
        return np.full(2, index, np.float32), {"square": index**2}


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_data_set_is_read_one_batch_at_a_time(shuffle):
    squares = Squares()
    x, rest = next(iter(DataLoader(squares, 3, shuffle=shuffle)))
    assert len(squares.reads) == 3
    assert (x.shape, x.dtype) == ((3, 2), np.float32)
    assert_array_equal(rest["square"], x[:, 0] ** 2)


@pytest.mark.parametrize("record", [lambda x, y: (x, y), lambda x, y: {0: x, 1: y}])
def test_a_list_of_pairs_of_arrays_is_batched_by_sample_and_not_by_feature(record):
    x = np.arange(12).reshape(3, 4)
    batch = next(iter(DataLoader([record(row, -row) for row in x], 2)))
    assert (batch[0].tolist(), batch[1].tolist()) == (x[:2].tolist(), (-x[:2]).tolist())


def test_a_list_of_samples_is_a_data_set():
    samples = [(np.full(2, at), at, [at, 0]) for at in range(5)]
    (x, y, rows), names = list(DataLoader((samples, list("abcde")), 3))[1]
    assert_array_equal(x, [[3, 3], [4, 4]])
    assert_array_equal(rows, [[3, 0], [4, 0]])
    assert (y.tolist(), names.tolist()) == ([3, 4], ["d", "e"])


def test_samples_of_different_shapes_are_named():
    with pytest.raises(ValueError, match=r"Samples 0 and 1 .* at 0 .* \(1,\) and \(2,\)"):
        list(DataLoader([(np.ones(1), 0), (np.ones(2), 1)], 2))


@pytest.mark.parametrize(
    ("data", "size", "error", "message"),
    [
        ({"x": np.ones(4), "y": np.ones(3)}, 2, ValueError, "x has 4 samples, and y has 3"),
        ({"x": np.ones(4), "y": 1.0}, 2, TypeError, "at y, of type float, has no rows"),
        ({"x": np.ones(())}, 2, TypeError, "at x"),
        (UserDict(x=np.ones(4)), 2, TypeError, "indexed by name and not by sample"),
        ((), 2, ValueError, "no arrays"),
        (np.ones(4), 0, ValueError, "batch_size"),
        (np.ones(4), 2.0, ValueError, "batch_size"),
    ],
)
def test_bad_data_is_refused_at_once(data, size, error, message):
    with pytest.raises(error, match=message):
        DataLoader(data, size)
