"""A loader's sampler, collate function and workers."""

import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from plait.train import DataLoader

X = np.arange(10)


def listed(loader, epochs=1):
    return [batch.tolist() for _ in range(epochs) for batch in loader]


class Made:
    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return self.make(index)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2, "sampler": [4, 4, 1]}, [[4, 4], [1]]),
        ({"batch_size": 2, "sampler": range(9, 6, -1), "drop_last": True}, [[9, 8]]),
        ({"batch_size": 2, "sampler": []}, []),
        ({"sampler": [[3], np.array([0, 1, 2])]}, [[3], [0, 1, 2]]),
        ({"sampler": lambda rng: rng.integers(9, size=(2, 2))}, [[7, 5], [4, 2]]),
    ],
)
def test_a_sampler_chooses_the_samples_or_the_batches(options, expected):
    loader = DataLoader(X, rng=0, **options)
    assert (len(loader), listed(loader)) == (len(expected), expected)


def test_collate_is_given_samples_of_every_kind_of_data():
    ragged = [np.ones(n) for n in (1, 2, 3)]
    frame = pd.DataFrame({"a": [5, 6, 7]}, index=[2, 1, 0])
    data = ragged, frame, scipy.sparse.csr_array(np.eye(3)), None
    ((first, second),) = DataLoader(data, 2, sampler=[2, 0], collate=list)
    assert (len(first[0]), first[1].tolist(), second[1].tolist(), first[3]) == (3, [7], [5], None)
    assert first[2].toarray().tolist() == [[0, 0, 1]]


def test_the_batches_are_the_same_for_any_number_of_workers():
    def noisy(samples, rng):
        return np.array(samples) + rng.random()

    options = {"shuffle": True, "collate": noisy, "rng": 0}
    alone, *others = (listed(DataLoader(X, 1, workers=n, **options), 2) for n in (0, 1, 3))
    assert others == [alone, alone]
    assert len({round(x % 1, 9) for (x,) in alone}) == 20


def test_workers_read_at_the_same_time_and_an_error_comes_in_its_turn():
    def read(index):
        if index in (1, 2):
            both.wait(timeout=60)
        return 6 // (4 - index)

    both, seen = threading.Barrier(2), []
    with pytest.raises(ZeroDivisionError):
        seen.extend(batch.item() for batch in DataLoader(Made(read), 1, workers=2))
    assert seen == [1, 2, 3, 6]


def test_a_data_set_that_draws_is_read_in_order():
    def loader(workers):
        rng = np.random.default_rng(0)
        return DataLoader(Made(lambda index: rng.random()), 2, workers=workers)

    with pytest.warns(UserWarning, match="shared random generator"):
        assert listed(loader(3)) == listed(loader(0))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sampler": [1], "shuffle": True}, ValueError, "leave out shuffle"),
        ({"sampler": iter([1])}, TypeError, "for every epoch"),
        ({"sampler": [10]}, IndexError, "index 10, and there are 10"),
        ({"sampler": [-1]}, IndexError, "index -1"),
        ({"sampler": X > 3}, TypeError, "integers"),
        ({"sampler": [[1], [2, 3]]}, TypeError, "single indices"),
        ({"sampler": [1], "batch_size": None}, TypeError, "for each batch"),
        ({"batch_size": None}, ValueError, "batch_size"),
        ({"workers": -1}, ValueError, "workers"),
        ({"collate": 3}, TypeError, "collate"),
    ],
)
def test_a_mistake_is_named(options, error, message):
    with pytest.raises(error, match=message):
        list(DataLoader(X, **{"batch_size": 2} | options))
