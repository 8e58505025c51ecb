"""A table with a sparse rule is differentiated through the rows that are read."""

import copy

import numpy as np
import pytest

from plait import ad, functors, nn, optimisers, train
from plait.optimisers import Rows

IDS = np.array([[3, 700, 3], [999, 0, 700]])


def embedding(m, ids):
    return np.sum(np.sin(m["layer"](ids)) * m["scale"])


def by_hand(m, ids):
    table = m["layer"].weight
    return np.sum(table[ids] ** 2) + table[-1] @ table[[3, -997]].sum(0) + table[np.int8(5)][0]


def recomputed(m, ids):
    return ad.checkpoint(embedding)(m, ids)


def tied(m, ids):
    return np.sum(np.sin(m["layer"].attend(m["layer"](ids))))


def penalised(m, ids):
    return embedding(m, ids) + sum(np.sum(x**2) for x in functors.trainables(m))


def penalised_by_type(m, ids):
    arrays = [x for x in functors.fleaves(m) if isinstance(x, np.ndarray)]
    return embedding(m, ids) + sum(np.sum(x**2) for x in arrays)


def penalised_by_attribute(m, ids):
    table = m["layer"].weight
    return embedding(m, ids) + (np.sum(table**2) if hasattr(table, "nbytes") else 0)


def copied(m, ids):
    return embedding(copy.deepcopy(m), ids // 2) + embedding(m, ids)


def sliced(m, ids):
    return np.sum(m["layer"].weight[2:5] ** 2)


def forgiving(m, ids):
    try:
        return m["layer"].weight.sum()
    except TypeError:
        return embedding(m, ids)


NEED_WHOLE = tied, penalised, sliced, forgiving, recomputed, copied
NEED_WHOLE += penalised_by_type, penalised_by_attribute


def make(layer=nn.Embedding):
    model = {"layer": layer(1000, 4, rng=0, dtype=np.float64), "scale": 2.0}
    return model, optimisers.setup(optimisers.SparseAdam(0.1), model)


@pytest.mark.parametrize(
    ("loss", "layer", "cls"),
    [
        *[(loss, nn.Embedding, Rows) for loss in (embedding, by_hand)],
        (embedding, nn.EmbeddingBag, Rows),
        *[(loss, nn.Embedding, np.ndarray) for loss in NEED_WHOLE],
    ],
)
def test_the_gradient_is_that_of_the_whole_table(loss, layer, cls, backend):
    model, state = make(layer)
    evaluate = train.value_and_grad(loss, state, backend=backend)
    for ids in (IDS, IDS[:1], np.arange(900).reshape(3, -1)):  # The last outgrows the room.
        value, gradient = evaluate(model, ids)
        expected, whole = ad.value_and_grad(loss)(model, ids)
        assert isinstance(gradient["layer"].weight, cls)
        found = np.asarray(gradient["layer"].weight)
        np.testing.assert_allclose(found, whole["layer"].weight, atol=1e-10)
        np.testing.assert_allclose([value, gradient["scale"]], [expected, whole["scale"]])


def test_a_second_run_leaves_no_trace_in_the_model():
    def run(differentiate):
        layers = nn.Embedding(1000, 4, rng=0), nn.Dropout(0.5, rng=0), nn.BatchNorm(4)
        model = nn.Chain(*layers)
        state = optimisers.setup(optimisers.SparseDescent(), model)
        evaluate = differentiate(lambda m, ids: np.sum(np.sin(m(ids))), state)
        return model, [evaluate(model, np.arange(count))[0] for count in (5, 900, 5)]

    ours, theirs = run(train.value_and_grad), run(lambda loss, _: ad.value_and_grad(loss))
    for a, b in zip(functors.fleaves(ours), functors.fleaves(theirs), strict=True):
        if isinstance(a, np.ndarray | np.floating):
            np.testing.assert_allclose(a, b, rtol=1e-6)


def test_a_fault_in_the_loss_is_raised_and_the_table_stays_sparse():
    model, state = make()
    evaluate = train.value_and_grad(embedding, state)
    with pytest.raises(Exception, match="from 0 to 999"):
        evaluate(model, IDS + 1)
    assert type(evaluate(model, IDS)[1]["layer"].weight) is Rows


def test_fit_resumes_to_the_steps_of_a_plain_loop(tmp_path, backend):
    rule = optimisers.chain(optimisers.ClipNorm(1.0), optimisers.SparseAdam(0.1))
    batches = [IDS, IDS // 2, IDS // 3]
    for epochs in (1, 2):
        model = make()[0]
        options = {"checkpoint": tmp_path / "run", "progress": False, "backend": backend}
        train.fit(embedding, model, batches, rule, epochs=epochs, **options)
    expected = make()[0]
    state = optimisers.setup(rule, expected)
    for ids in batches * 2:
        optimisers.step(state, expected, ad.grad(embedding)(expected, ids))
    np.testing.assert_allclose(model["layer"].weight, expected["layer"].weight, rtol=1e-10)
