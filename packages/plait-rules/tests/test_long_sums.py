"""In float32, the gradient of an element that is used very many times counts every use."""

import numpy as np
import pytest

from plait import ad

USES = 100_003
IDS = np.zeros(USES, int)
COPIES = {
    "repeat": lambda w: np.repeat(w[:1], USES, axis=0),
    "repeat by counts": lambda w: np.repeat(w[:1], [USES], axis=0),
    "tile": lambda w: np.tile(w[:1], (USES, 1)),
    "rows": lambda w: w[IDS],
    "a list": lambda w: w[IDS.tolist(), :],
    "from the end": lambda w: w[IDS - len(w)],
    "elements": lambda w: w[IDS[:, None], [0, 1]],
    "take_along_axis": lambda w: np.take_along_axis(w, np.zeros((USES, 2), np.int8), axis=0),
}


@pytest.mark.parametrize("rows", [2, 2 * USES])
@pytest.mark.parametrize("way", COPIES)
def test_every_copy_counts(way, rows):
    def total(w):
        return np.sum(w) + np.sum(COPIES[way](w) * np.float32(0.1)) + np.sum(w)

    expected = np.full((rows, 2), 2, np.float32)
    expected[0] += USES / 10
    gradient = ad.grad(total, backend="tracker")(np.ones((rows, 2), np.float32))
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, strict=True)
