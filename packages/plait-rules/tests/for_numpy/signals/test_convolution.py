import numpy as np

from ...cases import R, case, table

test_convolutions = table(
    *[
        case(f, R(n), R(m), mode)
        for f in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
        for n, m in [(5, 3), (5, 2), (2, 5), (3, 4), (4, 4), (1, 3)]
    ],
    case(np.convolve, R(4), [0.5, 0.25]),
    case(np.convolve, R(4), 2.0),
    case(np.correlate, R(4), R(2, real=True)),
)
